#include "support/backends.h"

#include <cstdlib>

namespace tenon::test {

void WithHandle::open(Backend backend) {
  try {
    if (backend == Backend::naive) handle_ = Handle::naive();
    if (backend == Backend::x86) handle_ = Handle::x86({.threads = 2});
    if (backend == Backend::cuda) handle_ = Handle::cuda();
  } catch (const UnsupportedError& error) {
    if (backend == Backend::cuda && std::getenv("TENON_REQUIRE_GPU") != nullptr) throw;
    GTEST_SKIP() << error.what();
  }
  if (backend == Backend::x86 && handle_.info().isa == Isa::baseline) {
    GTEST_SKIP() << "this processor lacks SSE4.2";
  }
}

DeviceTensor::DeviceTensor(const Handle& handle, const HostTensor& values)
    : layout_(values.layout()), buffer_(handle, layout_.span_bytes()) {
  write(values);
}

void DeviceTensor::write(const HostTensor& values) const {
  buffer_.upload(values.view().data, values.layout().span_bytes());
}

HostTensor DeviceTensor::read() const {
  HostTensor values(layout_.shape(), layout_.dtype());
  buffer_.download(values.view().data, buffer_.size());
  return values;
}

}  // namespace tenon::test
