# tenon_tests runs everything, with the CUDA backend on the emulator. In a CUDA build,
# tenon_gpu_tests is the same tests with the real backend.

option(TENON_TEST_EMULATOR "Build tenon_tests, with the CUDA emulator (needs Boost.Context)" ON)

find_package(GTest REQUIRED)
include(GoogleTest)

get_property(operators GLOBAL PROPERTY TENON_OPERATORS)
get_property(cuda_sources GLOBAL PROPERTY TENON_CUDA_SOURCES)
get_property(cpu_parts GLOBAL PROPERTY TENON_CPU_PARTS)
get_property(cpu_libraries GLOBAL PROPERTY TENON_CPU_LIBRARIES)

function(configure_test_target target)
  tenon_configure(${target})
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${target} PRIVATE GTest::gmock GTest::gtest ${cpu_libraries})
  # Tests spend their time in the library, and optimising them would only slow the build.
  target_compile_options(${target} PRIVATE -O0)
endfunction()

set(common tenon_common)
if(NOT TENON_WITH_CUDA)
  set(common tenon_common_emulated)
  tenon_add_common(${common} ON)
endif()

list(TRANSFORM operators REPLACE ".+" "specs/\\0.cpp" OUTPUT_VARIABLE specs)
tenon_unite(sources ${CMAKE_CURRENT_SOURCE_DIR} ${specs}
  checker/broken_kernels_test.cpp
  checker/checker_test.cpp
  contract/accuracy_test.cpp
  contract/arguments_test.cpp
  contract/environment_test.cpp
  contract/exhaustion_test.cpp
  contract/large_test.cpp
  contract/scatter_test.cpp
  contract/selection_test.cpp
  core/dtype_test.cpp
  core/fuzz_test.cpp
  core/layout_test.cpp
  core/operator_test.cpp
  core/overlap_test.cpp
  drivers/bad_memory.cpp
  drivers/disturb.cpp
  drivers/drivers.cpp
  drivers/hostile.cpp
  drivers/inputs.cpp
  fuzz/layouts.cpp
  support/backends.cpp)
# fields_test.cpp includes the members of Operator, which the others must not instantiate.
add_library(tenon_test_objects OBJECT ${sources} core/fields_test.cpp)
configure_test_target(tenon_test_objects)
target_link_libraries(tenon_test_objects PRIVATE ${common})

# The linker keeps the first copy of an inline function, so the optimised objects come first.
function(add_test_program target)
  cmake_parse_arguments(PARSE_ARGV 1 own "" "" "SOURCES;BACKEND")
  add_library(${target}_own OBJECT cuda/streams_test.cpp support/graph.cpp ${own_SOURCES})
  configure_test_target(${target}_own)
  target_link_libraries(${target}_own PRIVATE ${common} ${own_BACKEND})
  add_executable(${target})
  configure_test_target(${target})
  target_link_libraries(${target} PRIVATE tenon_checker_objects ${common} ${cpu_parts} ${own_BACKEND}
    ${target}_own tenon_test_objects GTest::gtest_main)
endfunction()

if(TENON_TEST_EMULATOR)
  find_package(Boost REQUIRED COMPONENTS context CONFIG)
  add_library(tenon_emulator STATIC emulator/grid.cpp emulator/runtime.cpp)
  tenon_configure(tenon_emulator)
  target_include_directories(tenon_emulator PUBLIC emulator/include)
  target_link_libraries(tenon_emulator PRIVATE Boost::context)

  # A source's language is set for each directory, so here the .cu files can be C++.
  set_source_files_properties(${cuda_sources} PROPERTIES LANGUAGE CXX)
  tenon_add_part(tenon_cuda_emulated ${cuda_sources} emulator/vendors.cpp)
  target_link_libraries(tenon_cuda_emulated PUBLIC tenon_emulator)
  # The pragmas are meant for nvcc.
  target_compile_options(tenon_cuda_emulated PUBLIC -Wno-unknown-pragmas -fno-strict-aliasing
    $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)
  # Kernels load and then use an array under one condition, which GCC cannot follow.
  target_compile_options(tenon_cuda_emulated PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>
    $<$<CONFIG:Release>:-O2>)
  set_property(GLOBAL PROPERTY TENON_EMULATED_PARTS
    ${common} ${cpu_parts} tenon_cuda_emulated ${cpu_libraries})

  if(TENON_BUILD_EXAMPLES)
    foreach(name byte_gpt fashion_resnet)
      add_example(${name}_emulated ${name} ${common} ${cpu_parts} tenon_cuda_emulated ${cpu_libraries})
      set_target_properties(${name}_emulated PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
    endforeach()
  endif()

  add_test_program(tenon_tests BACKEND tenon_cuda_emulated
    SOURCES api/record_test.cpp drivers/support_table_test.cpp emulator/emulator_test.cpp)
  target_compile_definitions(tenon_tests_own PRIVATE TENON_SOURCE="${PROJECT_SOURCE_DIR}")
  gtest_discover_tests(tenon_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120
                       NO_PRETTY_VALUES)
  # The same small cases again, down the paths that large outputs take.
  gtest_discover_tests(tenon_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120 NO_PRETTY_VALUES
                       TEST_PREFIX streaming. TEST_FILTER "*.contract/x86"
                       PROPERTIES ENVIRONMENT TENON_STREAM_BYTES=0)
  add_test(NAME thread_limit COMMAND tenon_tests --gtest_filter=*Environment*/x86)
  set_tests_properties(thread_limit PROPERTIES ENVIRONMENT OMP_THREAD_LIMIT=1)
endif()

if(TENON_WITH_CUDA)
  add_test_program(tenon_gpu_tests BACKEND tenon_cuda tenon_cuda_vendors CUDA::cudart_static
    SOURCES cuda/no_driver_test.cpp cuda/vendors_test.cpp)
  gtest_discover_tests(tenon_gpu_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120 NO_PRETTY_VALUES
                       TEST_PREFIX gpu. TEST_FILTER "*cuda*:Cuda*")
endif()

if(TENON_WITH_X86)
  add_subdirectory(differential)
endif()

if(TENON_SANITIZE MATCHES fuzzer)
  add_executable(tenon_fuzz fuzz/layouts.cpp fuzz/main.cpp)
  tenon_configure(tenon_fuzz)
  target_include_directories(tenon_fuzz PRIVATE . ${PROJECT_SOURCE_DIR}/dnn/src)
  target_link_libraries(tenon_fuzz PRIVATE Tenon::checker)
  target_link_options(tenon_fuzz PRIVATE -fsanitize=fuzzer)
endif()
