# tenon_tests runs everything, with the CUDA backend on the emulator. In a CUDA build,
# tenon_gpu_tests is the same tests with the real backend, and tenon_cudnn_tests has the real cuDNN
# plan for a GPU that is not there.

option(TENON_TEST_EMULATOR "Build tenon_tests, with the CUDA emulator (needs Boost.Context)" ON)

find_package(GTest REQUIRED)
include(GoogleTest)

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

tenon_find_sources(specs specs)
set(of_x86)
if(TENON_WITH_X86)
  set(of_x86 x86/onednn_faults_test.cpp x86/slices_test.cpp x86/winograd_test.cpp)
endif()
tenon_unite(sources ${CMAKE_CURRENT_SOURCE_DIR} ${specs} ${of_x86}
  checker/broken_kernels_test.cpp
  checker/checker_test.cpp
  contract/accuracy_test.cpp
  contract/arguments_test.cpp
  contract/environment_test.cpp
  contract/exhaustion_test.cpp
  contract/large_test.cpp
  contract/numerics_test.cpp
  contract/planning_test.cpp
  contract/scatter_test.cpp
  contract/selection_test.cpp
  core/dtype_test.cpp
  core/fields_test.cpp
  core/fuzz_test.cpp
  core/layout_test.cpp
  core/mapping_test.cpp
  core/operator_test.cpp
  core/overlap_test.cpp
  cuda/cudnn_faults_test.cpp
  cuda/dense_test.cpp
  dispatch/any_operator_test.cpp
  dispatch/extension_test.cpp
  dispatch/guidance_test.cpp
  dispatch/handle_test.cpp
  drivers/bad_memory.cpp
  drivers/disturb.cpp
  drivers/drivers.cpp
  drivers/hostile.cpp
  drivers/inputs.cpp
  fuzz/c_calls.cpp
  fuzz/layouts.cpp
  support/backends.cpp)
add_library(tenon_test_objects OBJECT ${sources})
configure_test_target(tenon_test_objects)
target_link_libraries(tenon_test_objects PRIVATE ${common})

# The linker keeps the first copy of an inline function, so the optimised objects come first.
function(add_test_program target)
  cmake_parse_arguments(PARSE_ARGV 1 own "" "" "SOURCES;BACKEND")
  add_library(${target}_own OBJECT cuda/flash_test.cpp cuda/limits_test.cpp cuda/streams_test.cpp
    cuda/tiles_test.cpp support/graph.cpp ${own_SOURCES})
  configure_test_target(${target}_own)
  target_link_libraries(${target}_own PRIVATE ${common} ${own_BACKEND})
  add_executable(${target})
  configure_test_target(${target})
  target_link_libraries(${target} PRIVATE tenon_checker_objects ${common} ${cpu_parts} ${own_BACKEND}
    ${target}_own tenon_test_objects GTest::gtest_main)
endfunction()

if(TENON_TEST_EMULATOR)
  find_package(Boost REQUIRED COMPONENTS context CONFIG)
  add_library(tenon_emulator STATIC
    emulator/gpu.cpp emulator/grid.cpp emulator/ptx.cpp emulator/runtime.cpp)
  tenon_configure(tenon_emulator)
  target_include_directories(tenon_emulator PUBLIC emulator/include)
  target_link_libraries(tenon_emulator PRIVATE Boost::context)

  # As an archive, it gives a program only the stand-ins for the libraries that it lacks.
  add_library(tenon_emulated_vendors STATIC emulator/cublaslt.cpp emulator/cudnn.cpp)
  tenon_configure(tenon_emulated_vendors)
  target_include_directories(tenon_emulated_vendors PRIVATE
    ${PROJECT_SOURCE_DIR}/dnn/include ${PROJECT_SOURCE_DIR}/dnn/src)
  target_link_libraries(tenon_emulated_vendors PUBLIC tenon_emulator)

  # A source's language is set for each directory, so here the .cu files can be C++.
  set_source_files_properties(${cuda_sources} PROPERTIES LANGUAGE CXX)
  tenon_add_part(tenon_cuda_emulated ${cuda_sources})
  target_link_libraries(tenon_cuda_emulated PUBLIC tenon_emulated_vendors)
  # The pragmas are meant for nvcc.
  target_compile_options(tenon_cuda_emulated PUBLIC -Wno-unknown-pragmas -fno-strict-aliasing
    $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)
  # Kernels load and then use an array under one condition, which GCC cannot follow.
  target_compile_options(tenon_cuda_emulated PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>
    $<$<CONFIG:Release>:-O2>)
  set_property(GLOBAL PROPERTY TENON_EMULATED_PARTS
    ${common} ${cpu_parts} tenon_cuda_emulated ${cpu_libraries})

  if(TENON_BUILD_EXAMPLES)
    foreach(name byte_gpt fashion_resnet moe_decoder)
      add_example(${name}_emulated ${name} ${common} ${cpu_parts} tenon_cuda_emulated ${cpu_libraries})
      set_target_properties(${name}_emulated PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
    endforeach()
  endif()

  add_test_program(tenon_tests BACKEND tenon_cuda_emulated
    SOURCES api/record_test.cpp dispatch/c_api_test.cpp emulator/emulator_test.cpp
            emulator/ptx_test.cpp manual/header.cpp manual/page.cpp manual/reference_test.cpp)
  target_compile_definitions(tenon_tests_own PRIVATE TENON_SOURCE="${PROJECT_SOURCE_DIR}")
  gtest_discover_tests(tenon_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120
                       NO_PRETTY_VALUES)
  # The same small cases again, down the paths that large outputs take.
  gtest_discover_tests(tenon_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120 NO_PRETTY_VALUES
                       TEST_PREFIX streaming. TEST_FILTER "*.contract/x86"
                       PROPERTIES ENVIRONMENT TENON_STREAM_BYTES=0)
  # The CUDA kernels again, with the grids and the shared memory of real GPUs.
  foreach(gpu h100 t4)
    add_test(NAME on_${gpu} COMMAND tenon_tests --gtest_brief=1
      "--gtest_filter=*.check/cuda:*.answers/cuda:CudaDense.*:CudaFlash.*:CudaLimits.*")
    set_tests_properties(on_${gpu} PROPERTIES ENVIRONMENT TENON_EMULATED_GPU=${gpu})
  endforeach()
  add_test(NAME thread_limit COMMAND tenon_tests --gtest_filter=*Environment*/x86)
  set_tests_properties(thread_limit PROPERTIES ENVIRONMENT OMP_THREAD_LIMIT=1)
endif()

if(TENON_WITH_CUDA)
  add_test_program(tenon_gpu_tests BACKEND tenon_cuda tenon_cuda_vendors CUDA::cudart_static
    SOURCES cuda/no_driver_test.cpp cuda/vendors_test.cpp)
  # One process runs them all, since opening a GPU takes longer than most of these tests do.
  add_test(NAME on_this_gpu COMMAND tenon_gpu_tests --gtest_brief=1 "--gtest_filter=*cuda*:Cuda*")
  set_tests_properties(on_this_gpu PROPERTIES TIMEOUT 7200)
endif()

if(TENON_WITH_X86)
  add_subdirectory(differential)
endif()

if(TENON_TEST_EMULATOR AND TENON_WITH_CUDA AND TENON_WITH_CUDNN)
  add_library(tenon_stub_driver SHARED cuda/deviceless/driver.cpp)
  tenon_configure(tenon_stub_driver)
  target_include_directories(tenon_stub_driver PRIVATE ${PROJECT_SOURCE_DIR}/dnn/include)
  set_target_properties(tenon_stub_driver PROPERTIES
    OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY stub_driver)

  add_executable(tenon_cudnn_tests cuda/deviceless/attention_test.cpp
    cuda/deviceless/convolution_test.cpp
    "$<FILTER:$<TARGET_OBJECTS:tenon_cuda_vendors>,EXCLUDE,cublaslt[^/]*$>")
  configure_test_target(tenon_cudnn_tests)
  add_dependencies(tenon_cudnn_tests tenon_stub_driver)
  target_compile_definitions(tenon_cudnn_tests PRIVATE
    TENON_STUB_DRIVER="$<TARGET_FILE:tenon_stub_driver>"
    TENON_NVRTC="libnvrtc.so.${CUDAToolkit_VERSION_MAJOR}")
  target_link_libraries(tenon_cudnn_tests PRIVATE tenon_checker_objects ${common} ${cpu_parts}
    tenon_cuda_emulated GTest::gtest_main ${CMAKE_DL_LIBS})
  gtest_discover_tests(tenon_cudnn_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120)
endif()

if(TENON_SANITIZE MATCHES fuzzer)
  add_executable(tenon_fuzz fuzz/c_calls.cpp fuzz/layouts.cpp fuzz/main.cpp)
  tenon_configure(tenon_fuzz)
  target_include_directories(tenon_fuzz PRIVATE . ${PROJECT_SOURCE_DIR}/dnn/src)
  target_link_libraries(tenon_fuzz PRIVATE Tenon::checker)
  target_link_options(tenon_fuzz PRIVATE -fsanitize=fuzzer)
endif()
