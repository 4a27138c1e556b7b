# The switches of a Tenon build, with defaults that suit this machine.

if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests" ON)
  option(BUILD_SHARED_LIBS "Build shared libraries" OFF)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
  endif()
endif()

set(on_x86 OFF)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  set(on_x86 ON)
endif()
option(TENON_WITH_X86 "Build the x86 backend (needs Highway and OpenMP)" ${on_x86})
set(TENON_MAX_ISA avx512 CACHE STRING "The best x86 kernels to build: sse4, avx2 or avx512")

# The kernels are C++20, which nvcc has from CUDA 12.
if(NOT DEFINED TENON_WITH_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    find_package(CUDAToolkit 12 QUIET)
  endif()
endif()
option(TENON_WITH_CUDA "Build the CUDA backend (needs CUDA 12 or later)" ${CUDAToolkit_FOUND})

option(TENON_BUILD_EXAMPLES "Build the examples (needs zlib)" OFF)
option(TENON_BUILD_BENCHMARKS "Build the benchmarks (needs Google Benchmark)" OFF)
option(TENON_BUILD_PYTHON "Build the Python extension (needs nanobind); pip sets it" OFF)
option(TENON_INSTALL "Generate the install rules" ${PROJECT_IS_TOP_LEVEL})
option(TENON_UNITY "Compile the sources of each directory together: quicker, except to edit one" ON)
option(TENON_WERROR "Treat compiler warnings as errors" OFF)
set(TENON_SANITIZE "" CACHE STRING "Sanitizers for host code, such as address,undefined")

if(TENON_WITH_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    # Turing to Hopper, and PTX for what follows. "native" would need a GPU to build.
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
  endif()
  enable_language(CUDA)
  find_package(CUDAToolkit 12 REQUIRED)
endif()

message(STATUS "Tenon backends: naive ON, x86 ${TENON_WITH_X86}, CUDA ${TENON_WITH_CUDA}")
