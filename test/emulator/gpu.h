#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace emulator {

/// The limits in which GPUs differ. Kernels choose their grids and their paths by them.
struct Gpu {
  std::string_view name;
  int capability;  ///< The compute capability, such as 90 for 9.0.
  int multiprocessors;
  size_t shared_bytes;  ///< For a block that asks for it, static and dynamic together.
  size_t memory_bytes;
};

/// On the small one, the grid-stride loops of small tests loop.
inline constexpr std::array<Gpu, 3> kGpus = {{{"small", 90, 4, 64 << 10, size_t{16} << 30},
                                              {"t4", 75, 40, 64 << 10, size_t{15} << 30},
                                              {"h100", 90, 132, 227 << 10, size_t{80} << 30}}};

// The limits that all of them share.

inline constexpr unsigned kWarp = 32;
inline constexpr unsigned kMostThreads = 1024;
inline constexpr unsigned kMostBlocks = 0x7fffffff;
inline constexpr size_t kDefaultSharedBytes = 48 << 10;  ///< For a block that does not ask.
inline constexpr size_t kParameterBytes = 4096;          ///< Before CUDA 12.1, which raised it.

/// The one that TENON_EMULATED_GPU names, or else the small one. An unknown name throws.
const Gpu& gpu();

/// Changes it. Handles keep the limits that they were made with.
void select_gpu(std::string_view name);

}  // namespace emulator
