#include <benchmark/benchmark.h>

#include "workload.h"

// What a call on 16 elements costs on the CPU, which is mostly validation and selection.

namespace tenon::bench {
namespace {

HostTensor make(const Shape& shape, DType dtype) {
  Generator random(1);
  return uniform_int(0, 3).make(shape, dtype, random);
}

template <class Op>
void tiny(benchmark::State& state, const Op& param, const InputsOf<Op, HostTensor>& inputs) {
  static const std::unique_ptr<Machine> cpu = make_cpu();
  const Prepared call = prepare(*cpu, param, inputs, 0);
  while (state.KeepRunning()) call.run();
}

/// The same through a Plan, as a graph would hold it.
template <class Op>
void tiny_plan(benchmark::State& state, const Op& param, const InputsOf<Op, HostTensor>& inputs) {
  static const std::unique_ptr<Machine> cpu = make_cpu();
  const Staged staged = stage(*cpu, param, inputs);
  const auto layout_of = [](const auto& tensor) { return tensor.layout; };
  const AnyOperator op = cpu->handle.create_operator(param);
  const Plan plan = op.prepare(detail::map_items(staged.inputs, layout_of),
                               detail::map_items(staged.outputs, layout_of));
  const Buffer scratch(cpu->handle, plan.workspace_bytes());
  while (state.KeepRunning()) plan.run(staged.inputs, staged.outputs, scratch.workspace());
}

const HostTensor kData({4, 4}, DType::f32, {0, 1, 2, 3, 1, 0, 2, 3, 1, 2, 0, 3, 1, 2, 3, 0});
const HostTensor kIndex = make({4}, DType::i64);

template <class Op>
bool add_rows(const Op& param, const InputsOf<Op, HostTensor>& inputs) {
  const std::string name = Op::signature.name;
  benchmark::RegisterBenchmark(("tiny/" + name).c_str(), tiny<Op>, param, inputs);
  benchmark::RegisterBenchmark(("tiny/" + name + "/plan").c_str(), tiny_plan<Op>, param, inputs);
  return true;
}

[[maybe_unused]] const bool kAdded[] = {
    add_rows(NonZero{.capacity = 12}, {kData}),
    add_rows(CountNonZero{}, {kData}),
    add_rows(CsrNnz{0, 4}, {HostTensor({3}, DType::i64, {0, 9, 16}), make({16}, DType::i64)}),
    add_rows(GatherND{}, {kData, make({16, 2}, DType::i64)}),
    add_rows(IndexingOneHot{}, {kData, kIndex}),
    add_rows(IndexingSetOneHot{}, {kData, kIndex, make({4, 1}, DType::f32)}),
    add_rows(Elemwise{Elemwise::Mode::add}, {kData, kData})};

}  // namespace
}  // namespace tenon::bench
