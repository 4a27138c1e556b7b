#pragma once

#include "cuda/device/divider.cuh"
#include "cuda/engines/tiles/job.cuh"

// The job (see job.cuh) of a batch of matrices, grouped or not.

namespace tenon::detail::cuda::tiles {

inline OffsetMap<uint64_t> matrix_offsets(const TensorLayout& layout) {
  const Strided batches = Product::batches_of(layout);
  return OffsetMap<uint64_t>(batches.size == 0 ? Strided() : batches);
}

struct MatrixOperand : UnpaddedOperand {
  ConstArray array;
  int64_t line_stride, step_stride;
  bool along_depth;
  OffsetMap<uint64_t> origin;

  /// The rows of `first`, the tensor's first matrix, are the lines.
  MatrixOperand(const ConstTensorND& tensor, const ConstMatrix& first)
      : array(tensor),
        line_stride(first.row_stride),
        step_stride(first.column_stride),
        along_depth(step_stride == 1 || line_stride != 1),
        origin(matrix_offsets(tensor.layout)) {}

  __device__ Offset line(int64_t i) const { return {static_cast<uint64_t>(i * line_stride)}; }
  __device__ Offset step(int64_t k) const { return {static_cast<uint64_t>(k * step_stride)}; }
};

struct ProductJob {
  MatrixOperand left, right;
  Epilogue first;
  OffsetMap<uint64_t> of_addend, of_dst;
  int64_t bias_stride = 0;  ///< From one product to the next.

  /// A bias is one row for all products, or a matrix with a row for each.
  explicit ProductJob(const Contraction& tensors)
      : left(tensors.left, first_matrix(tensors.left)),
        right(tensors.right, first_matrix(tensors.right).transposed()),
        first{.dst = first_matrix(tensors.output), .activation = tensors.activation},
        of_addend(matrix_offsets(tensors.addend ? tensors.addend->layout : TensorLayout())),
        of_dst(matrix_offsets(tensors.output.layout)) {
    if (tensors.addend) first.addend = first_matrix(*tensors.addend);
    if (!tensors.bias) return;
    const Strides& strides = tensors.bias->layout.strides();
    first.bias = {*tensors.bias, 0, strides.back()};
    if (strides.size() == 2) bias_stride = strides[0];
  }

  __device__ Epilogue epilogue(int64_t batch) const {
    Epilogue own = first;
    own.bias.origin = batch * bias_stride;
    own.addend.origin = of_addend(batch);
    own.dst.origin = of_dst(batch);
    return own;
  }

  __device__ static Epilogue at_row(Epilogue epilogue, int64_t i) {
    epilogue.addend = epilogue.addend.from(i);
    epilogue.dst = epilogue.dst.from(i);
    return epilogue;
  }
};

}  // namespace tenon::detail::cuda::tiles
