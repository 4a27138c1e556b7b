#pragma once

#include "common/dispatch/inner_calls.h"
#include "common/ops/convolution/deformable_convolution.h"
#include "common/plans/mapping.h"
#include "tenon/ops/matrix_mul.h"
#include "tenon/ops/reduce.h"

// DeformableConvolution and its gradients on any backend, as jobs of the sampler engine and calls
// of MatrixMul. The columns are what the windows see: for each pixel of dst and each tap, the
// channels of src at that tap's place. dst is their product with the weight. They are as many times
// larger than src as a window has taps, so they are made for one chunk of dst at a time: a few
// images, or a few rows of one.
//
// The backward samples the same columns for the weight's gradient. Then it replaces them with their
// own gradient, a second product, from which the sampler gives those for src, offset and mask.
//
// All of this is channels-last, where a tap reads whole vectors, and in the wide dtype, so that a
// 16-bit result is rounded once. Tensors that are otherwise are staged: copied through the
// workspace.

namespace tenon::detail {

class DeformedColumns {
 public:
  /// What differs between backends.
  struct Setting {
    MapEngine map;
    SamplerEngine sampler;
    int64_t chunk_elements;  ///< About the most that a chunk's columns have.
    std::string_view product_kernel{};
  };

  DeformedColumns(const Deforming& problem, const Device& device, Arena& arena,
                  const Setting& setting);
  void run() const;

 private:
  struct Chunk {
    int64_t first_image, images, first_row, rows;
  };

  /// The work on one chunk, in order. What is not needed is absent.
  struct Steps {
    TensorND columns, grouped;  ///< Both [groups, pixels, taps, channels of a group].
    std::optional<Sampling> sampling{};
    std::optional<InnerCalls::Call<MatrixMul>> product{};  ///< For dst or for grad_weight.
    std::optional<InnerCalls::Call<MatrixMul>> grad_columns{};
    std::optional<Sampling> spreading{};
  };

  void take_buffers(Arena& arena);
  void plan(Arena& arena);
  Steps steps_of(const Chunk& chunk, bool is_first) const;
  Sampling sampling_of(const Chunk& chunk) const;
  InnerCalls::Call<MatrixMul> forward_product(const Chunk& chunk, const TensorND& columns) const;
  InnerCalls::Call<Reduce> bias_sum() const;
  void run_chunk(const Chunk& chunk, bool is_first) const;
  void run_sampler(const Sampling& job) const;
  void copy(const ConstTensorND& src, const TensorND& dst) const;

  /// A chunk of a tensor that has dst's pixels.
  template <class Tensor>
  static Tensor part_of(const Tensor& tensor, const Chunk& chunk);
  /// The same for dst or its gradient, as [groups, pixels, filters of a group].
  TensorND by_groups(const TensorND& staged, const Chunk& chunk) const;
  /// The same for offset, mask or their gradients, with the axes in the order of the points.
  template <class Tensor>
  Tensor points_of(const Tensor& tensor, const Chunk& chunk) const;
  /// The start of a buffer as a contiguous tensor like that.
  TensorND buffer_for(void* buffer, const ConstTensorND& tensor, const Chunk& chunk) const;

  const Deforming& problem_;
  const Device& device_;
  Setting setting_;
  InnerCalls calls_;
  Workspace sampler_workspace_;
  Chunk largest_;
  // These are staged whole, or else are the caller's own.
  TensorND src_, weight_, bias_, dst_, grad_dst_, grad_src_, grad_weight_;
  // These hold one chunk.
  void *columns_ = nullptr, *grouped_ = nullptr;
  void *offset_ = nullptr, *mask_ = nullptr, *grad_offset_ = nullptr, *grad_mask_ = nullptr;
};

/// A row of a kernel table, for either direction. `kDeclines` is that of the backend's sampler.
template <class Op, DeformedColumns::Setting (*kSetting)(const Device&), auto kDeclines>
struct DeformedKernel : DeformedColumns {
  DeformedKernel(const Deforming& problem, const Device& device, Arena& arena)
      : DeformedColumns(problem, device, arena, kSetting(device)) {}

  static constexpr Kernel<Op> named(std::string_view name) {
    return {name,
            {},
            [](const Problem<Op>& problem, const Device& /*device*/) {
              // A chunk has more than one row only if rows are short.
              return kDeclines(problem.sampling(std::min<int64_t>(problem.images, 1), 0, 1));
            },
            reserve<DeformedKernel>,
            [](const Call<Op>& call) { call.template scratch<DeformedKernel>().run(); }};
  }
};

}  // namespace tenon::detail
