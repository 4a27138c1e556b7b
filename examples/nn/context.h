#pragma once

#include <tenon/tenon.h>

#include <chrono>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

// All that a framework needs between its layers and Tenon: tensors that own their memory, and a way
// to call an operator.

namespace nn {

using namespace tenon;

/// Copies share the memory. When the last one goes, the Context can give it to another tensor.
struct Tensor : TensorND {
  std::shared_ptr<Buffer> memory;

  Tensor view(const TensorND& part) const { return {part, memory}; }
  const Shape& shape() const { return layout.shape(); }
  explicit operator bool() const { return memory != nullptr; }
};

inline std::optional<ConstTensorND> if_any(const Tensor& tensor) {
  return tensor ? std::optional<ConstTensorND>(tensor) : std::nullopt;
}

class Context {
 public:
  Context(const Handle& its_handle, DType its_dtype)
      : handle(its_handle), dtype(its_dtype), workspace_(handle, 0) {}

  /// Memory is kept by size and never freed, so a step that repeats allocates only the first time,
  /// and gets the same addresses each time. That lets it be captured.
  Tensor empty(const TensorLayout& layout);
  Tensor empty(const Shape& shape) { return empty(TensorLayout(shape, dtype)); }
  Tensor like(const TensorND& other) {
    return empty(other.layout.dense_like(other.layout.shape(), other.layout.dtype()));
  }
  Tensor filled(const TensorLayout& layout, Scalar value);

  template <class Op>
  void run(const Op& param, const InputsOf<Op>& in, const OutputsOf<Op>& out) {
    const Operator<Op> op = handle.create_operator(param);
    const Workspace workspace =
        reserve(op.get_workspace_in_bytes(input_layouts<Op>(in), output_layouts<Op>(out)));
    const auto start = std::chrono::steady_clock::now();
    op.exec(in, out, workspace);
    if (profile) note_time(Op::signature.name, start);
  }

  /// For an operator whose one output is `dst`.
  template <class Op>
  Tensor apply(const Op& param, const InputsOf<Op>& in, const LayoutHint& hint = {}) {
    Tensor dst =
        empty(handle.create_operator(param).deduce_layout(input_layouts<Op>(in), {hint}).dst);
    run(param, in, {dst});
    return dst;
  }

  /// The elements in row-major order. It waits for the device.
  std::vector<float> read(const Tensor& tensor);

  const Handle handle;
  const DType dtype;  ///< Of activations and gradients.
  int64_t allocations = 0;
  size_t bytes = 0;
  std::optional<std::map<std::string, double>> profile;  ///< If set, the seconds in each operator.

 private:
  Workspace reserve(size_t size);
  void note_time(const char* name, std::chrono::steady_clock::time_point start);

  std::multimap<size_t, std::shared_ptr<Buffer>> pool_;
  Buffer workspace_;
};

/// Fills a tensor that is no view from the host. It waits for the device.
template <class T>
void upload(const Tensor& tensor, const std::vector<T>& values) {
  tensor.memory->upload(values.data(), values.size() * sizeof(T));
}

}  // namespace nn
