#include "tensors.h"

#include <cmath>
#include <limits>

namespace tenon::shim {
namespace {

TensorLayout layout_of(const Tensor& x) {
  const std::optional<DType> dtype = dtype_for(x.scalar_type());
  if (!dtype) throw UnsupportedError("Tenon has no such dtype");
  return {dims(x.sizes()), dims(x.strides()), *dtype};
}

template <class Float>
std::optional<Scalar> rounded_to(double value) {
  if (std::isfinite(value) && std::abs(value) > std::numeric_limits<Float>::max()) return {};
  return static_cast<double>(static_cast<Float>(value));
}

}  // namespace

std::optional<DType> dtype_for(ScalarType dtype) {
  switch (dtype) {
    case at::kBool: return DType::boolean;
    case at::kByte: return DType::u8;
    case at::kChar: return DType::i8;
    case at::kShort: return DType::i16;
    case at::kInt: return DType::i32;
    case at::kLong: return DType::i64;
    case at::kHalf: return DType::f16;
    case at::kBFloat16: return DType::bf16;
    case at::kFloat: return DType::f32;
    case at::kDouble: return DType::f64;
    default: return {};
  }
}

bool is_ordinary(const Tensor& x) {
  using enum c10::DispatchKey;
  constexpr c10::DispatchKeySet kUsual(
      {CPU, CUDA, AutogradCPU, AutogradCUDA, ADInplaceOrView, AutocastCPU, AutocastCUDA});
  return (x.key_set() | kUsual) == kUsual && x.dim() <= kMaxRank &&
         (reinterpret_cast<uintptr_t>(x.const_data_ptr()) & (x.element_size() - 1)) == 0;
}

Dims dims(IntArrayRef values) { return Dims(std::span(values.data(), values.size())); }
ConstTensorND input(const Tensor& x) { return {x.const_data_ptr(), layout_of(x)}; }
TensorND output(const Tensor& x) { return {x.mutable_data_ptr(), layout_of(x)}; }

std::optional<ConstTensorND> optional_input(const Tensor& x) {
  return x.defined() ? std::optional(input(x)) : std::nullopt;
}

std::optional<TensorND> optional_output(const Tensor& x) {
  return x.defined() ? std::optional(output(x)) : std::nullopt;
}

std::vector<ConstTensorND> inputs(at::TensorList list) {
  std::vector<ConstTensorND> views(list.size());
  std::ranges::transform(list, views.begin(), input);
  return views;
}

std::vector<TensorND> outputs(at::TensorList list) {
  std::vector<TensorND> views(list.size());
  std::ranges::transform(list, views.begin(), output);
  return views;
}

Scalar constant(const at::Scalar& value) {
  return value.isFloatingPoint() ? Scalar(value.toDouble()) : Scalar(value.toLong());
}

std::optional<Scalar> constant_in(ScalarType dtype, const at::Scalar& value) {
  if (value.isComplex()) return {};
  switch (dtype) {
    case at::kHalf: return rounded_to<at::Half>(value.toDouble());
    case at::kBFloat16: return rounded_to<at::BFloat16>(value.toDouble());
    case at::kFloat: return rounded_to<float>(value.toDouble());
    case at::kDouble: return value.toDouble();
    case at::kBool: return value.toBool();
    default: break;
  }
  const double real = value.toDouble();
  const double count = std::ldexp(1, 8 * static_cast<int>(c10::elementSize(dtype)));
  const double lowest = c10::isSignedType(dtype) ? -count / 2 : 0;
  if (real != std::trunc(real) || real < lowest || real >= lowest + count) return {};
  return value.toLong();
}

std::optional<int> axis_of(const Tensor& x, int64_t dim) {
  if (dim < -x.dim() || dim >= x.dim()) return {};
  return static_cast<int>(dim < 0 ? dim + x.dim() : dim);
}

at::DimVector resized(const Tensor& x, int axis, std::optional<int64_t> extent) {
  at::DimVector shape(x.sizes());
  if (extent) {
    shape[axis] = *extent;
  } else {
    shape.erase(shape.begin() + axis);
  }
  return shape;
}

}  // namespace tenon::shim
