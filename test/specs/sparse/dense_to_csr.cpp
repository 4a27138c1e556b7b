#include "drivers/spec.h"

namespace tenon::test::dense_to_csr {
namespace {

Case<DenseToCsr> compress(const DenseToCsr& param, const Shape& shape, double density,
                          const std::vector<DType>& dtypes = {}) {
  return {to_string(param) + " of " + to_string(shape) + " at " + std::to_string(density),
          param,
          {data(shape, sparse(density))},
          dtypes};
}

Case<DenseToCsr> generate(Generator& random) {
  DenseToCsr param{random.chance(0.5) ? DType::i32 : DType::i64};
  if (random.chance(0.5)) param.capacity = random.between(0, 60);
  return compress(param, random_shape(random, 2, 2), random.unit());
}

void round_trip(const Handle& handle, Generator& random) {
  const HostTensor src = uniform_int(-1, 1).make(random_shape(random, 2, 2), DType::f16, random);
  const auto [starts, columns, values, count] =
      run(handle, DenseToCsr{.capacity = src.numel()}, {src});
  expect_same("dst", run(handle, CsrToDense{src.shape()[1]}, {starts, columns, values}).dst, src);
}

const HostTensor kMatrix = f32({3, 3}, {0, 5, 6, -0.0, 0, 0, 7, 0, 0});

const bool kRegistered = register_spec<DenseToCsr>({
    .cases = {compress({}, {0, 4}, 1), compress({DType::i32, 2}, {4, 0}, 1),
              compress({}, {9, 70}, 0.3), compress({}, {3, 8192}, 0.5, kEachSize),
              compress({DType::i32, 5000}, {2, 20001}, 0.2, {DType::f32}),
              compress({}, {kPastGridLimit, 1}, 0.3, {DType::u8}),
              compress({DType::i32, 50}, {701, 199}, 0.00005, {DType::f64})},  // Empty blocks.
    .generate = generate,
    .answers = {{"an empty row",
                 {},
                 {kMatrix},
                 {i64({4}, {0, 2, 2, 3}), i64({3}, {1, 2, 0}), f32({3}, {5, 6, 7}), i64({}, {3})}},
                {"overflowing",
                 {DType::i32, 1},
                 {kMatrix},
                 {i32({4}, {0, 1, 1, 1}), i32({1}, {1}), f32({1}, {5}), i64({}, {3})}},
                {"padded",
                 {DType::i32, 4},
                 {kMatrix},
                 {i32({4}, {0, 2, 2, 3}), i32({4}, {1, 2, 0, -1}), f32({4}, {5, 6, 7, 0}),
                  i64({}, {3})}}},
    .layout_errors = {{{}, {zeros({3})}, "src f32[3] must have rank 2"},
                      {{DType::u8}, {kMatrix}, "index_dtype = u8 must be i32 or i64"},
                      {{DType::i32, int64_t{1} << 31},
                       {kMatrix},
                       "2147483648 entries do not fit index_dtype i32"},
                      {{DType::i32},
                       {zeros({0, int64_t{1} << 31})},
                       "the columns of src f32[0,2147483648] do not fit index_dtype i32"}},
    .laws = {{"CsrToDense undoes it", round_trip}},
});

}  // namespace
}  // namespace tenon::test::dense_to_csr
