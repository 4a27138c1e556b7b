# An operator of your own, in a project of your own. It needs only an installed Tenon.
# docs/own-operator.md walks through it.

cmake_minimum_required(VERSION 3.24)
project(OwnOperator CXX)
enable_testing()

find_package(Tenon REQUIRED)

add_library(cosine cosine.cpp)
target_link_libraries(cosine PUBLIC Tenon::tenon)

add_executable(check_cosine check_cosine.cpp)
target_link_libraries(check_cosine PRIVATE cosine Tenon::checker)
add_test(NAME check_cosine COMMAND check_cosine)

add_executable(use_cosine use_cosine.cpp)
target_link_libraries(use_cosine PRIVATE cosine)
add_test(NAME use_cosine COMMAND use_cosine)
