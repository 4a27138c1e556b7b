if(NOT TENON_WITH_X86)
  message(STATUS "Tenon's benchmarks need the x86 backend, and are left out")
  return()
endif()
find_package(benchmark REQUIRED)

add_executable(tenon_bench
  cpu.cpp dense.cpp growth.cpp indexing.cpp main.cpp scene.cpp tiny.cpp training.cpp)
tenon_configure(tenon_bench)
target_link_libraries(tenon_bench PRIVATE Tenon::checker benchmark::benchmark OpenMP::OpenMP_CXX)
if(TENON_WITH_CUDA)
  target_sources(tenon_bench PRIVATE gpu.cpp)
  target_compile_definitions(tenon_bench PRIVATE TENON_BENCH_GPU)
  target_link_libraries(tenon_bench PRIVATE CUDA::cudart_static)

  # For scripts/gpu-bundle. Elsewhere, scripts/compare builds these itself when it needs them.
  add_library(cub_peers MODULE EXCLUDE_FROM_ALL peers/cub_peers.cu)
  set_target_properties(cub_peers PROPERTIES PREFIX "" EXPORT_COMPILE_COMMANDS OFF)
endif()
