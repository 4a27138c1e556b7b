find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_build_library(nanobind-static AS_SYSINCLUDE)
tenon_find_sources(sources src)
add_library(tenon_binding OBJECT ${sources})
tenon_configure(tenon_binding)
tenon_copy_by_vectors(tenon_binding)
target_include_directories(tenon_binding PRIVATE ${PROJECT_SOURCE_DIR}/dnn/include)
target_compile_definitions(tenon_binding PRIVATE NB_DOMAIN=tenon)
target_link_libraries(tenon_binding PRIVATE nanobind-static Python::NumPy)

function(add_extension target)
  nanobind_add_module(${target} NB_SUPPRESS_WARNINGS $<TARGET_OBJECTS:tenon_binding> ${ARGN})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME _core LINKER_LANGUAGE CXX)
  # Keep the libraries inside private, so that they can live beside a framework's own copies. Only
  # Tenon's C++ API is exported, for the routes of tenon.torch, which find it by the soname.
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  target_link_options(${target} PRIVATE LINKER:--version-script,${exports} LINKER:-Bsymbolic
                      LINKER:-soname,libtenon_python.so)
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${exports})
endfunction()

add_extension(tenon_python)
target_link_libraries(tenon_python PRIVATE Tenon::tenon)
install(TARGETS tenon_python LIBRARY DESTINATION tenon)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/dnn/include DESTINATION tenon)

# For tests: the same extension, with the CUDA backend on the emulator.
if(TARGET tenon_cuda_emulated)
  get_property(parts GLOBAL PROPERTY TENON_EMULATED_PARTS)
  add_extension(tenon_python_emulated tests/fake_gpu/exports.cpp)
  target_link_libraries(tenon_python_emulated PRIVATE ${parts})
  set_target_properties(tenon_python_emulated PROPERTIES LIBRARY_OUTPUT_DIRECTORY emulated)
endif()
