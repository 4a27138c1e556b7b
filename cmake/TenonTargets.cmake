# How Tenon's own targets are compiled.

function(tenon_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES
    CXX_EXTENSIONS OFF
    CXX_SCAN_FOR_MODULES OFF
    POSITION_INDEPENDENT_CODE ON
    CXX_VISIBILITY_PRESET hidden
    CUDA_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    COMPILE_WARNING_AS_ERROR ${TENON_WERROR})
  # A switch that forgets a value of its enum is an error in every build.
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wpedantic;-Wshadow;-Werror=switch>")
  if(TENON_SANITIZE)
    set(flags -fsanitize=${TENON_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${flags}>")
    target_link_options(${target} PUBLIC -fsanitize=${TENON_SANITIZE})
  endif()
endfunction()

# A call copies and clears many layouts. GCC would do that with `rep` instructions, each of which
# takes longer to start than the whole copy should.
function(tenon_copy_by_vectors target)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
    set(strategy vector_loop:1024:noalign,libcall:-1:noalign)
    target_compile_options(${target} PRIVATE
      "$<$<COMPILE_LANGUAGE:CXX>:-mmemset-strategy=${strategy};-mmemcpy-strategy=${strategy}>")
  endif()
endfunction()

# One part of the library, as objects, which see the private headers.
function(tenon_add_part target)
  add_library(${target} OBJECT ${ARGN})
  tenon_configure(${target})
  target_include_directories(${target} PUBLIC
    ${Tenon_SOURCE_DIR}/dnn/include ${Tenon_SOURCE_DIR}/dnn/src)
  tenon_copy_by_vectors(${target})
  target_compile_definitions(${target} PUBLIC
    TENON_MIN_ISA=${TENON_MIN_ISA} TENON_MAX_ISA=${TENON_MAX_ISA})
endfunction()

# The common part, which is told the backends that it will be linked with.
function(tenon_add_common target with_cuda)
  get_property(sources GLOBAL PROPERTY TENON_COMMON_SOURCES)
  tenon_add_part(${target} ${sources})
  target_compile_definitions(${target}
    PUBLIC TENON_WITH_X86=$<BOOL:${TENON_WITH_X86}> TENON_WITH_CUDA=$<BOOL:${with_cuda}>)
  target_link_libraries(${target} PRIVATE fmt::fmt-header-only)
  # It has no loops that -O3 would help.
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O2>)
endfunction()
