#include "tenon/buffer.h"

#include "common/core/device.h"
#include "common/core/text.h"

namespace tenon {

Buffer::Buffer(const Handle& handle, size_t size) : handle_(handle), size_(size) {
  if (size == 0) return;
  data_ = {handle.device_->allocate(size),
           [device = handle.device_](void* pointer) { device->release(pointer); }};
}

TensorND Buffer::tensor(const TensorLayout& layout) const {
  require_room(layout.span_bytes());
  return {static_cast<std::byte*>(data()) + layout.bytes_before_origin(), layout};
}

void Buffer::upload(const void* host, size_t bytes) const {
  require_room(bytes);
  if (bytes > 0) handle_.device_->transfer(data(), host, bytes);
}

void Buffer::download(void* host, size_t bytes) const {
  require_room(bytes);
  if (bytes > 0) handle_.device_->transfer(host, data(), bytes);
}

void Buffer::require_room(size_t bytes) const {
  detail::require(bytes <= size(), "Buffer: {} bytes do not fit in its {}", bytes, size());
}

}  // namespace tenon
