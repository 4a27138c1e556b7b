#pragma once

// The emulator's versions of the PTX instructions for tensor cores, under the names that the PTX
// manual gives them. Each fails the launch on a GPU that lacks it.

#include <cstdint>

#include "../gpu.h"
#include "cuda_runtime_api.h"

namespace emulator {

enum class MmaType : uint8_t { f16, bf16, tf32 };

/// mma.sync.aligned.row.col with f32 sums, of shape m16n8k16, or m16n8k8 for TF32.
void mma(MmaType type, float (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]);

uint32_t cvt_rn_tf32(float value);

void ldmatrix_x4(bool trans, uint32_t (&d)[4], const void* row);

/// The target holds NaNs from now until the wait that covers the copy. So a missing wait shows, and
/// so does a copy into memory that another thread has yet to read.
void cp_async(void* dst, const void* src, int src_size);
void cp_async_commit_group();
void cp_async_wait_group(int pending);

/// What has run so far. With it, a test can tell which path a kernel took.
struct PtxCounts {
  int64_t multiplications = 0;  ///< Of whole warps.
  int64_t copies = 0;
  int64_t bank_conflicts = 0;  ///< Matrices that ldmatrix could not have read in one pass.
};
const PtxCounts& ptx_counts();

}  // namespace emulator

struct cudaFuncAttributes {
  int ptxVersion;
};

/// Kernels count as built for the very GPU that is emulated.
template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, Kernel* /*kernel*/) {
  attributes->ptxVersion = emulator::gpu().capability;
  return cudaSuccess;
}
