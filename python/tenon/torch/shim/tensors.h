#pragma once

#include <ATen/core/Tensor.h>
#include <tenon/parameters.h>
#include <tenon/tensor.h>

#include <optional>
#include <vector>

// PyTorch's tensors and numbers as Tenon's. An undefined tensor stands for an absent argument.

namespace tenon::shim {

using at::IntArrayRef;
using at::ScalarType;
using at::Tensor;
using TwoTensors = std::tuple<Tensor, Tensor>;
using ThreeTensors = std::tuple<Tensor, Tensor, Tensor>;

/// Nothing for a dtype that Tenon lacks, such as a complex one.
std::optional<DType> dtype_for(ScalarType dtype);

/// Whether Tenon can address the elements of a tensor, whatever their dtype. That excludes sparse,
/// nested and lazily negated tensors, subclasses that dispatch, and odd addresses.
bool is_ordinary(const Tensor& x);

Dims dims(IntArrayRef values);
ConstTensorND input(const Tensor& x);
TensorND output(const Tensor& x);
std::optional<ConstTensorND> optional_input(const Tensor& x);
std::optional<TensorND> optional_output(const Tensor& x);
std::vector<ConstTensorND> inputs(at::TensorList list);
std::vector<TensorND> outputs(at::TensorList list);

/// A number that is not complex.
Scalar constant(const at::Scalar& value);
/// The number as an element of `dtype` would hold it. Nothing if it is complex or does not fit, for
/// which PyTorch has its own errors and conversions.
std::optional<Scalar> constant_in(ScalarType dtype, const at::Scalar& value);

/// The dtype that statistics and sums of `dtype` are kept in.
inline ScalarType wide(ScalarType dtype) { return dtype == at::kDouble ? at::kDouble : at::kFloat; }

/// Whether all that are defined have the dtype of the first. Tenon accepts some mixtures that
/// PyTorch refuses, so routes ask this.
template <class... Others>
bool have_one_dtype(const Tensor& first, const Others&... others) {
  return ((!others.defined() || others.scalar_type() == first.scalar_type()) && ...);
}

/// An axis counted from the first. Nothing if `x` has no such axis.
std::optional<int> axis_of(const Tensor& x, int64_t dim);
/// The shape of `x` with another extent on one axis, or without that axis.
at::DimVector resized(const Tensor& x, int axis, std::optional<int64_t> extent);

}  // namespace tenon::shim
