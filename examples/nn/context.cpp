#include "nn/context.h"

namespace nn {

Tensor Context::empty(const TensorLayout& layout) {
  const auto size = static_cast<size_t>(layout.span_bytes());
  auto [block, end] = pool_.equal_range(size);
  while (block != end && block->second.use_count() > 1) ++block;
  if (block == end) {
    block = pool_.emplace(size, std::make_shared<Buffer>(handle, size));
    ++allocations;
    bytes += size;
  }
  return {block->second->tensor(layout), block->second};
}

Tensor Context::filled(const TensorLayout& layout, Scalar value) {
  Tensor tensor = empty(layout);
  run(Fill{value}, {}, {tensor});
  return tensor;
}

std::vector<float> Context::read(const Tensor& tensor) {
  const Buffer copy(handle, tensor.layout.numel() * sizeof(float));
  run(Relayout{}, {tensor}, {copy.tensor({tensor.shape(), DType::f32})});
  std::vector<float> values(tensor.layout.numel());
  copy.download(values.data(), copy.size());
  handle.sync();
  return values;
}

Workspace Context::reserve(size_t size) {
  if (size > workspace_.size()) {
    handle.sync();  // Earlier calls may still be using the old one.
    bytes += size - workspace_.size();
    ++allocations;
    workspace_ = Buffer(handle, size);
  }
  return workspace_.workspace();
}

void Context::note_time(const char* name, std::chrono::steady_clock::time_point start) {
  handle.sync();
  (*profile)[name] +=
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace nn
