find_package(ZLIB REQUIRED)

add_library(tenon_example_parts OBJECT idx_file.cpp
  nn/context.cpp nn/decoder.cpp nn/experts.cpp nn/gpt.cpp nn/layers.cpp nn/options.cpp nn/resnet.cpp
  nn/text.cpp nn/trainer.cpp)
set(programs byte_gpt fashion_indexing fashion_resnet moe_decoder)
foreach(name IN LISTS programs)
  add_library(${name}_main OBJECT ${name}.cpp)
endforeach()
list(TRANSFORM programs APPEND _main OUTPUT_VARIABLE mains)
foreach(target tenon_example_parts ${mains})
  tenon_configure(${target})
  target_include_directories(${target} PRIVATE . ${PROJECT_SOURCE_DIR}/dnn/include)
  # Their time goes into the library.
  target_compile_options(${target} PRIVATE -O1)
endforeach()
target_link_libraries(tenon_example_parts PUBLIC ZLIB::ZLIB)

# add_example(TARGET PROGRAM LIBRARY...). Only nn/stream.cpp knows of the CUDA runtime.
function(add_example target program)
  add_executable(${target} ${Tenon_SOURCE_DIR}/examples/nn/stream.cpp)
  tenon_configure(${target})
  target_include_directories(${target} PRIVATE ${Tenon_SOURCE_DIR}/examples)
  target_link_libraries(${target} PRIVATE ${program}_main tenon_example_parts ${ARGN})
endfunction()

foreach(name IN LISTS programs)
  add_example(${name} ${name} Tenon::tenon $<$<BOOL:${TENON_WITH_CUDA}>:CUDA::cudart_static>)
  target_compile_definitions(${name} PRIVATE TENON_WITH_CUDA=$<BOOL:${TENON_WITH_CUDA}>)
endforeach()
