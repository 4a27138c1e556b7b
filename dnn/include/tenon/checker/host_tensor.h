#pragma once

#include <cstddef>
#include <cstring>
#include <string>
#include <vector>

#include "tenon/tensor.h"

namespace tenon {

/// A contiguous tensor in host memory that owns its elements, which are addressed by their
/// row-major position.
class TENON_API HostTensor {
 public:
  HostTensor() : HostTensor({}, DType::f32) {}
  /// All zeros.
  HostTensor(const Shape& shape, DType dtype);
  /// Converts `values`, of which there must be one for each element.
  HostTensor(const Shape& shape, DType dtype, const std::vector<double>& values);
  /// Copies a tensor of any layout from host memory.
  explicit HostTensor(const ConstTensorND& tensor);

  /// Takes the bits of `values` as they are, as elements of a dtype of their size.
  template <class T>
  static HostTensor of(const Shape& shape, const std::vector<T>& values,
                       DType dtype = dtype_of<T>) {
    HostTensor tensor(shape, dtype);
    tensor.assign(values.data(), values.size(), sizeof(T));
    return tensor;
  }

  const TensorLayout& layout() const { return layout_; }
  const Shape& shape() const { return layout_.shape(); }
  DType dtype() const { return layout_.dtype(); }
  int64_t numel() const { return layout_.numel(); }
  ConstTensorND view() const { return {bytes_.data(), layout_}; }
  TensorND view() { return {bytes_.data(), layout_}; }

  /// An i64 beyond 2^53 rounds; `bits` is exact.
  double get(int64_t position) const;
  /// Floats round to nearest even. Integers saturate, and NaN gives 0.
  void set(int64_t position, double value);
  uint64_t bits(int64_t position) const;
  /// Keeps the low bits that fit.
  void set_bits(int64_t position, uint64_t bits);

  HostTensor cast(DType dtype) const;
  /// Writes the elements to a tensor of this shape and dtype, and any strides, in host memory.
  void copy_to(const TensorND& tensor) const;

  /// The same shape, dtype and bits.
  friend bool operator==(const HostTensor& a, const HostTensor& b) {
    return a.layout_ == b.layout_ &&
           (a.bytes_.empty() ||
            std::memcmp(a.bytes_.data(), b.bytes_.data(), a.bytes_.size()) == 0);
  }

 private:
  void assign(const void* values, size_t count, size_t size);
  size_t byte_of(int64_t position) const;

  TensorLayout layout_;
  std::vector<std::byte> bytes_;
};

/// The layout and the first few values.
TENON_API std::string to_string(const HostTensor& tensor);

}  // namespace tenon
