# The target tenon_other_architectures shows that the kernels compile for those architectures of the
# default build that this build leaves out. It makes only device code, which nothing uses, and
# optimises as little as it can. That needs nvcc 12.9 or later.

get_property(sources GLOBAL PROPERTY TENON_CUDA_SOURCES)
list(FILTER sources INCLUDE REGEX "\\.cu$")
list(TRANSFORM TENON_DEFAULT_ARCHITECTURES REPLACE "-.*" "" OUTPUT_VARIABLE others)
list(TRANSFORM CMAKE_CUDA_ARCHITECTURES REPLACE "-.*" "" OUTPUT_VARIABLE built)
list(REMOVE_ITEM others ${built})

set(cubins)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/architectures)
foreach(architecture IN LISTS others)
  foreach(source IN LISTS sources)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE name)
    string(MAKE_C_IDENTIFIER ${name} name)
    set(cubin ${PROJECT_BINARY_DIR}/architectures/${name}.sm_${architecture}.cubin)
    add_custom_command(OUTPUT ${cubin} DEPENDS ${source} DEPFILE ${cubin}.d VERBATIM
      COMMAND ${CMAKE_CUDA_COMPILER} -cubin -arch=sm_${architecture} --Ofast-compile=max
              -std=c++20 --expt-relaxed-constexpr -DNDEBUG -Werror all-warnings
              -I${PROJECT_SOURCE_DIR}/dnn/include -I${PROJECT_SOURCE_DIR}/dnn/src
              -MD -MF ${cubin}.d ${source} -o ${cubin})
    list(APPEND cubins ${cubin})
  endforeach()
endforeach()
add_custom_target(tenon_other_architectures DEPENDS ${cubins})
