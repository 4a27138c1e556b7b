#include "tenon/checker/host_tensor.h"

#include <cmath>
#include <limits>

#include "common/core/text.h"
#include "common/math/arithmetic.h"
#include "common/plans/strided.h"

namespace tenon {

using detail::require;

namespace {

void copy_on_host(const ConstTensorND& src, const TensorND& dst) {
  if (dst.layout.empty()) return;
  const auto space = detail::StridedPair::for_copy(src.layout, dst.layout);
  detail::visit_size(dst.layout.element_size(), [&]<class T>(T) {
    detail::Cursor from(space.src, 0);
    detail::Cursor to(space.dst, 0);
    const int64_t run = space.dst.inner_extent();
    const int64_t from_step = space.src.inner_stride();
    const int64_t to_step = space.dst.inner_stride();
    for (int64_t done = 0; done < space.dst.size; done += run, from.advance(run), to.advance(run)) {
      const T* const in = src.as<T>() + from.offset();
      T* const out = dst.as<T>() + to.offset();
      if (from_step == 1 && to_step == 1) {
        std::memcpy(out, in, run * sizeof(T));
      } else {
        for (int64_t i = 0; i < run; ++i)
          std::memcpy(out + i * to_step, in + i * from_step, sizeof(T));
      }
    }
  });
}

template <class T>
T convert(double value) {
  if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    using Limits = std::numeric_limits<T>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<double>(Limits::min())) return Limits::min();
    if (value >= static_cast<double>(Limits::max())) return Limits::max();
  }
  return static_cast<T>(value);
}

}  // namespace

HostTensor::HostTensor(const Shape& shape, DType dtype)
    : layout_(shape, dtype), bytes_(layout_.span_bytes()) {}

HostTensor::HostTensor(const Shape& shape, DType dtype, const std::vector<double>& values)
    : HostTensor(shape, dtype) {
  require(std::ssize(values) == numel(), "HostTensor: {} values do not fill {}", values.size(),
          layout_);
  for (int64_t i = 0; i < numel(); ++i) set(i, values[i]);
}

HostTensor::HostTensor(const ConstTensorND& tensor)
    : HostTensor(tensor.layout.shape(), tensor.layout.dtype()) {
  copy_on_host(tensor, view());
}

void HostTensor::assign(const void* values, size_t count, size_t size) {
  require(static_cast<int64_t>(count) == numel() && count * size == bytes_.size(),
          "HostTensor: {} values of {} bytes do not fill {}", count, size, layout_);
  copy_on_host({values, layout_}, view());
}

size_t HostTensor::byte_of(int64_t position) const {
  require<IndexError>(position >= 0 && position < numel(), "HostTensor: {} has no element {}",
                      layout_, position);
  return position * layout_.element_size();
}

double HostTensor::get(int64_t position) const {
  return visit_dtype(dtype(), [&]<class T>(T value) -> double {
    if constexpr (std::is_same_v<T, bool>) {
      return bits(position) != 0;
    } else {
      std::memcpy(static_cast<void*>(&value), &bytes_[byte_of(position)], sizeof(T));
      if constexpr (std::is_class_v<T>) {
        return static_cast<float>(value);
      } else {
        return static_cast<double>(value);
      }
    }
  });
}

void HostTensor::set(int64_t position, double value) {
  visit_dtype(dtype(), [&]<class T>(T) {
    const T converted = convert<T>(value);
    std::memcpy(&bytes_[byte_of(position)], &converted, sizeof(T));
  });
}

uint64_t HostTensor::bits(int64_t position) const {
  return detail::visit_size(layout_.element_size(), [&]<class T>(T value) -> uint64_t {
    std::memcpy(&value, &bytes_[byte_of(position)], sizeof(T));
    return value;
  });
}

void HostTensor::set_bits(int64_t position, uint64_t bits) {
  detail::visit_size(layout_.element_size(), [&]<class T>(T) {
    const auto value = static_cast<T>(bits);
    std::memcpy(&bytes_[byte_of(position)], &value, sizeof(T));
  });
}

HostTensor HostTensor::cast(DType dtype) const {
  if (dtype == this->dtype()) return *this;
  HostTensor result(shape(), dtype);
  for (int64_t i = 0; i < numel(); ++i) result.set(i, get(i));
  return result;
}

void HostTensor::copy_to(const TensorND& tensor) const {
  require(tensor.layout.shape() == shape() && tensor.layout.dtype() == dtype(),
          "HostTensor: cannot copy {} to {}", layout_, tensor.layout);
  copy_on_host(view(), tensor);
}

std::string to_string(const HostTensor& tensor) {
  constexpr int64_t kShown = 16;
  std::string values;
  for (int64_t i = 0; i < std::min(tensor.numel(), kShown); ++i) {
    values += detail::text("{}{}", i == 0 ? "" : ", ", tensor.get(i));
  }
  return detail::text("{} ({}{})", tensor.layout(), values, tensor.numel() > kShown ? ", ..." : "");
}

}  // namespace tenon
