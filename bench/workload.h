#pragma once

#include <functional>
#include <string>
#include <vector>

#include "machine.h"
#include "tenon/checker.h"

namespace tenon::bench {

/// A call that is ready to repeat.
struct Prepared {
  std::function<void()> run;
  int64_t floor_bytes = 0;  ///< Each input read once, and each output written once.
  size_t workspace_bytes = 0;
  std::string_view kernel{};
  int64_t flops = 0;  ///< Not 0 if arithmetic bounds the call, and not memory.
};

struct Workload {
  std::string name;
  std::function<Prepared(const Machine&)> prepare;
};

std::vector<Workload> training_workloads();
std::vector<Workload> dense_workloads();
std::vector<Workload> indexing_workloads();
std::vector<Workload> growth_workloads();

/// Tensors on a device, and the buffers that keep them alive.
class Storage {
 public:
  explicit Storage(const Handle& handle) : handle_(handle) {}

  TensorND allocate(const TensorLayout& layout) {
    return buffers_.emplace_back(handle_, layout.span_bytes()).tensor(layout);
  }
  TensorND upload(const HostTensor& values) {
    TensorND tensor = allocate(values.layout());
    buffers_.back().upload(values.view().data, buffers_.back().size());
    return tensor;
  }
  HostTensor download(const TensorND& tensor) const {
    HostTensor values(tensor.layout.shape(), tensor.layout.dtype());
    for (const Buffer& buffer : buffers_) {
      if (buffer.data() == tensor.data) buffer.download(values.view().data, buffer.size());
    }
    return values;
  }
  int64_t bytes() const {
    size_t total = 0;
    for (const Buffer& buffer : buffers_) total += buffer.size();
    return static_cast<int64_t>(total);
  }

 private:
  Handle handle_;
  std::vector<Buffer> buffers_;
};

struct Staged {
  Prepared call;
  Storage storage;
  detail::OwnedFields<ConstTensorND> inputs;
  detail::OwnedFields<TensorND> outputs;
};

/// Puts a call on the machine and runs it once. Its floor counts every tensor whole.
/// With `in_place`, the first output replaces the first input.
template <class Op>
Staged stage(const Machine& machine, const Op& param, const InputsOf<Op, HostTensor>& inputs,
             bool in_place = false) {
  using detail::map_items;
  const auto op = machine.handle.create_operator(param);
  const AnyOperator any = op;
  const auto host = detail::input_fields<Op>(inputs);
  const auto layouts = map_items(host, [](const HostTensor& x) { return x.layout(); });
  const auto deduced = any.deduce_layout(layouts);
  const Plan plan = any.prepare(layouts, deduced);

  Storage storage(machine.handle);
  const auto uploaded = map_items(host, [&](const HostTensor& x) { return storage.upload(x); });
  const auto in = map_items(uploaded, [](const TensorND& x) { return ConstTensorND(x); });
  auto out = map_items(deduced, [&](const TensorLayout& x) { return storage.allocate(x); });
  if (in_place) out[0] = uploaded[0];
  const Buffer scratch(machine.handle, plan.workspace_bytes());
  const auto run = [op, storage, scratch, outputs = detail::make_outputs<Op>(out),
                    tensors = detail::make_inputs<Op>(in)] {
    op.exec(tensors, outputs, scratch.workspace());
  };
  run();
  return {{run, storage.bytes(), scratch.size(), plan.kernel()}, storage, in, out};
}

/// The same with a floor of its own, and with its result checked against another backend.
template <class Op>
Prepared prepare(const Machine& machine, const Op& param, const InputsOf<Op, HostTensor>& inputs,
                 int64_t floor_bytes, bool in_place = false) {
  Staged staged = stage(machine, param, inputs, in_place);
  // Naive is too slow for the GPU's sizes.
  const bool on_gpu = machine.handle.info().backend == Backend::cuda;
  const auto want =
      Checker<Op>(on_gpu ? Handle::x86() : Handle::naive()).set_param(param).run(inputs);
  const auto wanted = detail::output_fields<Op>(want);
  for (size_t i = 0; i < wanted.size(); ++i) {
    expect_same(Op::signature.outputs[i], staged.storage.download(staged.outputs[i].at(0)),
                wanted[i][0]);
  }
  staged.call.floor_bytes = floor_bytes;
  return staged.call;
}

}  // namespace tenon::bench
