#include "workload.h"

// One row for each other family, for TENON_BENCH_SCALE to show how time and workspace grow.
// scripts/compare is what measures and checks these operators in earnest.

namespace tenon::bench {
namespace {

/// Its first extent grows with the machine's scale.
HostTensor batch(const Machine& machine, const Shape& shape, const Rng& rng = uniform(-1, 1)) {
  Generator random(1);
  return rng.make(shape.with(0, shape[0] * machine.scale), rng.dtype, random);
}

HostTensor fixed(const Shape& shape) {
  Generator random(2);
  return uniform(-1, 1).make(shape, DType::f32, random);
}

template <class Op>
Workload row(const Op& param, InputsOf<Op, HostTensor> (*inputs)(const Machine&)) {
  return {std::string("growth/") + Op::signature.name,
          [=](const Machine& machine) { return stage(machine, param, inputs(machine)).call; }};
}

}  // namespace

std::vector<Workload> growth_workloads() {
  const auto matrix = []<class Op>(const Op& param) {
    return row(param, [](const Machine& m) {
      return InputsOf<Op, HostTensor>{batch(m, {8192, 1024})};
    });
  };
  const auto images = []<class Op>(const Op& param) {
    return row(param, [](const Machine& m) {
      return InputsOf<Op, HostTensor>{batch(m, {32, 64, 56, 56})};
    });
  };
  return {
      row(Scatter{.reduction = Reduction::add},
          [](const Machine& m) -> Scatter::Inputs<HostTensor> {
            return {batch(m, {1 << 18, 32}),
                    batch(m, {1 << 18}, uniform_int(0, (m.scale << 18) - 1)),
                    batch(m, {1 << 18, 32})};
          }),
      matrix(Sort{}),
      matrix(Unique{}),
      matrix(DenseToCsr{}),
      matrix(Elemwise{Elemwise::Mode::gelu}),
      matrix(Reduce{.axes = {0}}),
      matrix(Softmax{}),
      matrix(LayerNorm{}),
      images(BatchNorm{}),
      images(Pooling{.window = {2}}),
      row(MatrixMul{},
          [](const Machine& m) -> MatrixMul::Inputs<HostTensor> {
            return {batch(m, {2048, 768}), fixed({768, 768})};
          }),
      row(Convolution{.padding = {1}},
          [](const Machine& m) -> Convolution::Inputs<HostTensor> {
            return {batch(m, {16, 64, 56, 56}), fixed({64, 64, 3, 3})};
          }),
      row(Attention{.causal = true},
          [](const Machine& m) -> Attention::Inputs<HostTensor> {
            const HostTensor heads = batch(m, {2, 12, 1024, 64});
            return {heads, heads, heads};
          }),
  };
}

}  // namespace tenon::bench
