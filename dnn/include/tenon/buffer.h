#pragma once

#include <cstddef>
#include <memory>

#include "tenon/handle.h"
#include "tenon/tensor.h"

namespace tenon {

/// Uninitialised memory on a handle's device, for programs that have no allocator of their own.
/// Operators never allocate one. Copies share the memory.
class TENON_API Buffer {
 public:
  /// Throws std::bad_alloc on the CPU, and DeviceError on a GPU, if the memory is not there.
  Buffer(const Handle& handle, size_t size);

  void* data() const { return data_.get(); }
  size_t size() const { return data_ ? size_ : 0; }
  Workspace workspace() const { return {data(), size()}; }
  /// A tensor whose lowest element starts the buffer. Throws LayoutError if it does not fit.
  TensorND tensor(const TensorLayout& layout) const;

  /// Copy to or from the start of the buffer, after the work already on the stream, and wait.
  void upload(const void* host, size_t bytes) const;
  void download(void* host, size_t bytes) const;

 private:
  void require_room(size_t bytes) const;

  Handle handle_;
  std::shared_ptr<void> data_;
  size_t size_;
};

}  // namespace tenon
