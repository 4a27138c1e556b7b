# The differential test of the operators that call oneDNN. main.cpp describes it.

tenon_unite(sources ${PROJECT_SOURCE_DIR}/test batches.cpp cases.cpp known.cpp main.cpp trial.cpp)
add_executable(tenon_differential ${sources})
tenon_configure(tenon_differential)
target_include_directories(tenon_differential PRIVATE .. ${PROJECT_SOURCE_DIR}/dnn/src)
target_link_libraries(tenon_differential PRIVATE Tenon::checker Tenon::tenon)

add_test(NAME differential COMMAND tenon_differential --cases 1500 --jobs 1)
