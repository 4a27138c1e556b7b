#include "drivers/spec.h"

namespace tenon::test::cond_take {
namespace {

const HintsOf<CondTake> kWithIndex{.index = LayoutHint{}};

Case<CondTake> take(const CondTake& param, const Shape& src, const Shape& mask, double density,
                    bool with_index, const std::vector<DType>& dtypes = {}) {
  const Input flags([=](DType dtype, Generator& random) {
    return sparse(density).make(mask, random.chance(0.7) ? DType::boolean : dtype, random);
  });
  return {to_string(param) + " of " + to_string(src) + " by " + to_string(mask) + " at " +
              std::to_string(density),
          param,
          {data(src), flags},
          dtypes,
          {},
          with_index ? kWithIndex : HintsOf<CondTake>{}};
}

Case<CondTake> generate(Generator& random) {
  const Shape src = random_shape(random, 0, 4);
  Shape mask(src.from(random.chance(0.3) ? static_cast<int>(random.between(0, src.size())) : 0));
  for (int64_t& extent : mask) extent = random.chance(0.2) ? 1 : extent;
  CondTake param{.fill_value = random.between(-3, 3)};
  if (random.chance(0.5)) param.capacity = random.between(0, 100);
  return take(param, src, mask, random.unit(), random.chance(0.5));
}

void agrees_with_nonzero(const Handle& handle, Generator& random) {
  const Shape shape{random.between(0, 500)};
  const HostTensor src = any_bits().make(shape, DType::i16, random);
  const HostTensor mask = sparse(random.unit()).make(shape, DType::f32, random);
  const auto taken = run(handle, CondTake{}, {src, mask}, kWithIndex);
  const HostTensor index = run(handle, NonZero{.order = CoordinateOrder::by_element}, {mask}).index;
  expect_same("values", taken.values, run(handle, GatherND{}, {src, index}).dst);
  expect_same("values", taken.values, run(handle, Gather{}, {src, taken.index.value_or(src)}).dst);
}

const HostTensor kValues = f32({2, 3}, {10, 11, 12, 13, 14, 15});
const HostTensor kBytes = HostTensor::of<uint8_t>({2, 3}, {0, 2, 255, 0, 128, 1}, DType::boolean);

const bool kRegistered = register_spec<CondTake>({
    .cases = {take({}, {}, {}, 1, true), take({}, {2, 0}, {1}, 1, true),
              take({0}, {70}, {70}, 0.5, true), take({}, {9, 131}, {9, 1}, 0.5, true),
              take({}, {20001}, {20001}, 0.9, true, kEachSize),
              take({9000}, {20001}, {20001}, 0.5, false, kEachSize),
              take({}, {kPastGridLimit, 1}, {1}, 1, true, {DType::u8}),
              take({3000}, {600001}, {600001}, 0.004, true, {DType::u8})},
    .generate = generate,
    .answers =
        {{"mask bytes", {}, {kValues, kBytes}, {f32({4}, {11, 12, 14, 15}), {}, i64({}, {4})}},
         {"overflowing",
          {2},
          {kValues, kBytes},
          {f32({2}, {11, 12}), i64({2}, {1, 2}), i64({}, {4})},
          kWithIndex},
         {"padded and broadcast",
          {3, -7},
          {kValues, f32({3}, {-0.0, kNaN, 0})},
          {f32({3}, {11, 14, 0}), i64({3}, {1, 4, -7}), i64({}, {2})},
          kWithIndex}},
    .layout_errors = {{{}, {kValues, zeros({2})}, "mask f32[2] does not broadcast to src f32[2,3]"},
                      {{},
                       {kValues, zeros({1, 2, 3})},
                       "mask f32[1,2,3] does not broadcast to src f32[2,3]"},
                      {{-1}, {kValues, kBytes}, "capacity = -1 is negative"}},
    .laws = {{"agrees with NonZero", agrees_with_nonzero}},
});

}  // namespace
}  // namespace tenon::test::cond_take
