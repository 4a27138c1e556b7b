find_package(fmt 8 QUIET GLOBAL)
if(NOT fmt_FOUND)
  message(FATAL_ERROR "Tenon needs fmt 8 or later (on Debian: apt install libfmt-dev)")
endif()
set(build_info "{\"Compiler\",\"${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}\"}"
               "{\"fmt\",\"${fmt_VERSION}\"}")

# part_sources(RESULT FOLDER... [EXCEPT REGEX]) gives what to compile for folders under src.
function(part_sources result)
  cmake_parse_arguments(PARSE_ARGV 1 part "" EXCEPT "")
  list(TRANSFORM part_UNPARSED_ARGUMENTS PREPEND src/ OUTPUT_VARIABLE folders)
  tenon_find_sources(sources ${folders})
  if(part_EXCEPT)
    list(FILTER sources EXCLUDE REGEX "/(${part_EXCEPT})\\.cpp$")
  endif()
  tenon_unite(units ${CMAKE_CURRENT_SOURCE_DIR}/src ${sources})
  set(${result} ${units} PARENT_SCOPE)
endfunction()

# The files that are left out here have targets of their own below.
part_sources(common_sources common EXCEPT version|registry)
part_sources(naive_sources naive)
part_sources(simd_sources x86/simd x86/engines x86/ops EXCEPT taps)
part_sources(cuda_sources cuda EXCEPT cublaslt|cudnn|no_cudnn)
part_sources(checker_sources checker)

# These refer to every operator. As objects of their own, only a program that uses them links them.
tenon_generate_registry(builtin_operators.cpp ${CMAKE_CURRENT_SOURCE_DIR}/src)
list(APPEND common_sources ${CMAKE_CURRENT_BINARY_DIR}/builtin_operators.cpp
  ${CMAKE_CURRENT_SOURCE_DIR}/src/common/dispatch/registry.cpp)

# The tests compile these two again, for the CUDA emulator.
set_property(GLOBAL PROPERTY TENON_COMMON_SOURCES ${common_sources})
set_property(GLOBAL PROPERTY TENON_CUDA_SOURCES ${cuda_sources})

tenon_add_common(tenon_common ${TENON_WITH_CUDA})
tenon_add_part(tenon_naive ${naive_sources})
tenon_add_part(tenon_version src/common/core/version.cpp)
set(cpu_parts tenon_naive tenon_version)
set(cpu_libraries)

if(TENON_WITH_X86)
  find_package(OpenMP REQUIRED COMPONENTS CXX GLOBAL)
  find_package(hwy CONFIG QUIET)
  if(NOT hwy_FOUND OR hwy_VERSION VERSION_LESS 1.0.3)
    message(FATAL_ERROR "Tenon's x86 backend needs Highway 1.0.3 or later "
                        "(on Debian: apt install libhwy-dev), or set TENON_WITH_X86=OFF")
  endif()
  find_package(OneDNN 2.6 QUIET)
  if(NOT OneDNN_FOUND)
    message(FATAL_ERROR "Tenon's x86 backend needs oneDNN 2.6 or later, built for OpenMP "
                        "(on Debian: apt install libdnnl-dev), or set TENON_WITH_X86=OFF")
  endif()
  list(APPEND build_info "{\"Highway\",\"${hwy_VERSION}\"}" "{\"OpenMP\",\"${OpenMP_CXX_VERSION}\"}"
                         "{\"oneDNN\",\"${OneDNN_VERSION}\"}")
  tenon_find_sources(scalar_sources src/x86/runtime src/x86/vendor)
  tenon_add_part(tenon_x86 ${scalar_sources} src/x86/engines/windows/taps.cpp)
  list(APPEND cpu_libraries OpenMP::OpenMP_CXX OneDNN::dnnl)
  target_link_libraries(tenon_x86 PRIVATE ${cpu_libraries})
  list(APPEND cpu_parts tenon_x86)

  # See src/x86/simd/simd.h. Highway's assertions are off, so its headers are all that is needed.
  set(isa_names sse4 avx2 avx512)
  set(highway_targets SSE4 AVX2 AVX3)
  list(FIND isa_names "${TENON_MIN_ISA}" least)
  list(FIND isa_names "${TENON_MAX_ISA}" best)
  if(least LESS 0 OR best LESS least)
    message(FATAL_ERROR "TENON_MIN_ISA is '${TENON_MIN_ISA}' and TENON_MAX_ISA is '${TENON_MAX_ISA}'; "
                        "they must be in this order: sse4, avx2, avx512")
  endif()
  foreach(position RANGE ${least} ${best})
    list(GET highway_targets ${position} isa)
    tenon_add_part(tenon_x86_${isa} ${simd_sources})
    target_include_directories(tenon_x86_${isa} SYSTEM PRIVATE
      $<TARGET_PROPERTY:hwy::hwy,INTERFACE_INCLUDE_DIRECTORIES>)
    target_compile_definitions(tenon_x86_${isa} PRIVATE HWY_BASELINE_TARGETS=HWY_${isa}
      HWY_COMPILE_ONLY_STATIC HWY_DISABLE_PCLMUL_AES HWY_IS_DEBUG_BUILD=0)
    # Kernels handle every dtype as unsigned integers of its size.
    target_compile_options(tenon_x86_${isa} PRIVATE -fno-strict-aliasing)
    list(APPEND cpu_parts tenon_x86_${isa})
  endforeach()
endif()
set_property(GLOBAL PROPERTY TENON_CPU_PARTS ${cpu_parts})
set_property(GLOBAL PROPERTY TENON_CPU_LIBRARIES ${cpu_libraries})

set(parts tenon_common ${cpu_parts})
set(libraries ${cpu_libraries})
if(TENON_WITH_CUDA)
  tenon_add_part(tenon_cuda ${cuda_sources})
  # The standard is a plain flag because CMake 3.25.1 does not know that nvcc has it.
  target_compile_options(tenon_cuda PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:-std=c++20;--expt-relaxed-constexpr>")
  # The static runtime looks for the driver only when it is first used.
  target_link_libraries(tenon_cuda PRIVATE CUDA::cudart_static)

  # cuBLASLt and cuDNN are loaded on first use, so only their headers are needed.
  tenon_add_part(tenon_cuda_vendors src/cuda/vendor/cublaslt.cpp)
  target_link_libraries(tenon_cuda_vendors PRIVATE CUDA::cudart_static)
  if(TENON_WITH_CUDNN)
    target_sources(tenon_cuda_vendors PRIVATE src/cuda/vendor/cudnn.cpp)
    target_include_directories(tenon_cuda_vendors SYSTEM PRIVATE ${CudnnHeaders_INCLUDE_DIRS})
    target_compile_definitions(tenon_cuda_vendors PRIVATE
      NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING CUDNN_FRONTEND_SKIP_JSON_LIB)
    # The frontend is large, and runs mostly once for each plan.
    set_source_files_properties(src/cuda/vendor/cudnn.cpp PROPERTIES COMPILE_OPTIONS -Og)
    list(APPEND build_info "{\"cuDNN headers\",\"${CudnnHeaders_VERSION}\"}")
  else()
    target_sources(tenon_cuda_vendors PRIVATE src/cuda/vendor/no_cudnn.cpp)
  endif()
  list(APPEND parts tenon_cuda tenon_cuda_vendors)
  list(APPEND libraries CUDA::cudart_static ${CMAKE_DL_LIBS})
  list(JOIN CMAKE_CUDA_ARCHITECTURES " " architectures)
  list(APPEND build_info "{\"CUDA\",\"${CUDAToolkit_VERSION} for ${architectures}\"}")
endif()

list(JOIN build_info "," build_info)
set_source_files_properties(src/common/core/version.cpp PROPERTIES COMPILE_DEFINITIONS
  "TENON_VERSION=\"${Tenon_VERSION}\";TENON_BUILD_INFO=${build_info}")

list(TRANSFORM parts REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
add_library(tenon ${objects})
add_library(Tenon::tenon ALIAS tenon)
tenon_configure(tenon)
target_include_directories(tenon PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(tenon PRIVATE ${libraries})

tenon_add_part(tenon_checker_objects ${checker_sources})
add_library(tenon_checker $<TARGET_OBJECTS:tenon_checker_objects>)
add_library(Tenon::checker ALIAS tenon_checker)
tenon_configure(tenon_checker)
target_link_libraries(tenon_checker PUBLIC tenon)

set_target_properties(tenon tenon_checker PROPERTIES
  LINKER_LANGUAGE CXX VERSION ${Tenon_VERSION} SOVERSION ${Tenon_VERSION_MAJOR}.${Tenon_VERSION_MINOR})
set_target_properties(tenon_checker PROPERTIES EXPORT_NAME checker INSTALL_RPATH "$ORIGIN")
if(BUILD_SHARED_LIBS AND LINUX)
  set_property(TARGET tenon tenon_checker APPEND PROPERTY
    LINK_OPTIONS LINKER:--version-script=${Tenon_SOURCE_DIR}/cmake/exports.map)
endif()
if(NOT PROJECT_IS_TOP_LEVEL)
  set_target_properties(tenon_checker tenon_checker_objects PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
