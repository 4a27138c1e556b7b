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

const HostTensor kData({4, 4}, DType::f32, {0, 1, 2, 3, 1, 0, 2, 3, 1, 2, 0, 3, 1, 2, 3, 0});
const HostTensor kIndex = make({4}, DType::i64);

BENCHMARK_CAPTURE(tiny, NonZero, NonZero{.capacity = 12}, {kData});
BENCHMARK_CAPTURE(tiny, CountNonZero, CountNonZero{}, {kData});
BENCHMARK_CAPTURE(tiny, CsrNnz, (CsrNnz{0, 4}),
                  {HostTensor({3}, DType::i64, {0, 9, 16}), make({16}, DType::i64)});
BENCHMARK_CAPTURE(tiny, GatherND, GatherND{}, {kData, make({16, 2}, DType::i64)});
BENCHMARK_CAPTURE(tiny, IndexingOneHot, IndexingOneHot{}, {kData, kIndex});
BENCHMARK_CAPTURE(tiny, IndexingSetOneHot, IndexingSetOneHot{},
                  {kData, kIndex, make({4, 1}, DType::f32)});

}  // namespace
}  // namespace tenon::bench
