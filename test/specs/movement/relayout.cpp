#include "drivers/floats.h"

namespace tenon::test::relayout {
namespace {

Case<Relayout> copy(const Shape& shape, const DTypes& dtypes = {}) {
  return {"a copy of " + to_string(shape), {}, {data(shape)}, dtypes};
}

Case<Relayout> cast(const std::string& what, const Input& src, DType to, const DTypes& from = {}) {
  return {what + " to " + to_string(to), {}, {src}, from, kEqual, {LayoutHint{to}}};
}

std::vector<Case<Relayout>> cases() {
  std::vector<Case<Relayout>> all = {
      copy({}),
      copy({3, 0}),
      copy({67, 131}, kEachSize),
      copy({2, 19, 9, 11}),
      copy({37, 5, 7}, kEachSize),
      copy({9, 3, 33, 32}, {DType::f32}),
      copy({2, 2, 3, 2, 2, 3, 2, 2}),
      copy({70001}, {DType::f32}),
      cast("nothing", data({0, 3}), DType::f16),
      cast("images", data({2, 19, 9, 11}), DType::bf16, {DType::u8, DType::f32}),
      cast("several tasks", data({70001}), DType::bf16, {DType::f32}),
      cast("several tasks", data({257, 264}), DType::f32, {DType::f16}),
  };
  for (const DType to : kAllDTypes) {
    all.push_back(cast("any bits", data({3, 347}), to));
    all.push_back(cast("small numbers", data({8, 40}, quarters(-300, 300)), to));
    all.push_back(cast("specials", specials({4 * kSpecials}), to));
  }
  return all;
}

Case<Relayout> generate(Generator& random) {
  const Shape shape = random_shape(random, 0, 5);
  Case<Relayout> made =
      random.chance(0.3) ? copy(shape) : cast("", data(shape), kAllDTypes[random.bits() % 10]);
  made.param.row_major = random.chance(0.5);
  return made;
}

Answer<Relayout> converts(const std::string& name, const HostTensor& src, const HostTensor& dst) {
  return {name, {}, {src}, {dst}, {LayoutHint{dst.dtype()}}};
}

std::vector<Answer<Relayout>> answers() {
  const HostTensor wild = f32({7}, {kNaN, kInf, -kInf, 3e9, -3e9, 2.9, -2.9});
  const HostTensor payloads = HostTensor::of<uint16_t>({3}, {0x7c01, 0xfe55, 0x8000}, DType::f16);
  constexpr int64_t kBig = int64_t{1} << 60;
  return {
      converts("bits are kept", payloads, payloads),
      converts("saturation to u8", wild, {{7}, DType::u8, {0, 255, 0, 255, 0, 2, 0}}),
      converts("saturation to i8", wild, {{7}, DType::i8, {0, 127, -128, 127, -128, 2, -2}}),
      converts("saturation to i32", wild,
               i32({7}, {0, INT32_MAX, INT32_MIN, INT32_MAX, INT32_MIN, 2, -2})),
      converts("saturation to i64", f32({4}, {kNaN, 0x1p63, -0x1p64, 0x1p62}),
               i64({4}, {0, INT64_MAX, INT64_MIN, 4 * kBig})),
      converts("wrapping", i32({3}, {257, -1, 128}), {{3}, DType::i8, {1, -1, -128}}),
      converts("truth", f32({4}, {0, -0.0, kNaN, 0x1p-149}), {{4}, DType::boolean, {0, 0, 1, 1}}),
      converts("truth of high bits", i64({2}, {kBig, 0}), {{2}, DType::boolean, {1, 0}}),
      converts("any byte is one", HostTensor::of<uint8_t>({3}, {2, 0, 255}, DType::boolean),
               f32({3}, {1, 0, 1})),
      converts("ties to even in f16", f32({5}, {2049, 2051, 65519, 65520, 0x1p-25}),
               {{5}, DType::f16, {2048, 2052, 65504, kInf, 0}}),
      converts("ties to even in bf16", f32({2}, {257, 259}), {{2}, DType::bf16, {256, 260}}),
      // Each of these lies just above a tie, and would fall on it on its way through a wider float.
      converts("f64 rounds once to f16", precisely({1}, {2049 + 0x1p-30}),
               filled({1}, 2050, DType::f16)),
      converts("f64 rounds once to bf16", precisely({1}, {257 + 0x1p-30}),
               filled({1}, 258, DType::bf16)),
      converts("i32 rounds once to bf16", i32({1}, {(257 << 22) + 1}),
               filled({1}, 258 << 22, DType::bf16)),
      converts("i64 rounds once to bf16", i64({1}, {kBig + (kBig >> 8) + 1}),
               filled({1}, 0x1p60 + 0x1p53, DType::bf16)),
      converts("i64 rounds once to f32", i64({1}, {kBig + (kBig >> 24) + 1}),
               f32({1}, {0x1p60 + 0x1p37}))};
}

void keeps_the_order(const Handle& handle, Generator& /*random*/) {
  const TensorLayout src = TensorLayout({2, 3}, DType::f32).permute({1, 0});
  expect_that(handle.create_operator<Relayout>({}).deduce_layout({src}).dst == src,
              "dst has the order of src");
  expect_that(handle.create_operator<Relayout>({true}).deduce_layout({src}).dst.is_contiguous(),
              "row_major gives a contiguous dst");
}

const bool kRegistered = register_spec<Relayout>({
    .cases = cases(),
    .generate = generate,
    .answers = answers(),
    .layout_errors = {},
    .laws = {{"the order of the axes", keeps_the_order}},
    .refuses = false,
});

Case<Concat> join(int axis, const Shape& shape, const std::vector<int64_t>& extents,
                  const DTypes& dtypes = {}) {
  Case<Concat> made{std::to_string(extents.size()) + " parts like " + to_string(shape) + " along " +
                        std::to_string(axis),
                    {axis},
                    {},
                    dtypes};
  for (const int64_t extent : extents) {
    made.inputs.src.push_back(data(shape.with(axis < 0 ? axis + shape.size() : axis, extent)));
  }
  return made;
}

Case<Concat> generate_join(Generator& random) {
  const Shape shape = random_shape(random, 1, 4);
  std::vector<int64_t> extents(random.between(1, 4));
  for (int64_t& extent : extents) extent = random.between(0, 9);
  return join(random_axis(random, shape), shape, extents);
}

void slices_are_the_gradient(const Handle& handle, Generator& random) {
  InputsOf<Concat, HostTensor> in{{sample({2, 2}, random), sample({2, 3}, random)}};
  check_gradient_by(
      in.src[1], [&] { return run(handle, Concat{1}, in).dst; },
      [](const HostTensor& grad) { return HostTensor(grad.view().slice(1, 2, 5)); }, random);
}

const bool kConcatRegistered = register_spec<Concat>({
    .cases = {join(0, {1}, {5}), join(0, {1, 3}, {0, 0}), join(1, {0, 1}, {2, 3}),
              join(-1, {37, 1}, {1, 0, 16, 3}), join(1, {2, 1, 5, 7}, {8, 16, 3}),
              join(1, {3, 1}, std::vector<int64_t>(70, 2), kEachSize),
              join(1, {130, 1}, {256, 301}, {DType::f32})},
    .generate = generate_join,
    .answers = {{"rows", {0}, {{iota({1, 2}), iota({2, 2})}}, {f32({3, 2}, {0, 1, 0, 1, 2, 3})}},
                {"columns",
                 {-1},
                 {{iota({2, 1}), zeros({2, 0}), iota({2, 2})}},
                 {f32({2, 3}, {0, 0, 1, 1, 2, 3})}}},
    .layout_errors = {{{}, {List<HostTensor>()}, "src must hold at least one tensor"},
                      {{2}, {{zeros({2, 3})}}, "axis 2 is out of range for src[0] f32[2,3]"},
                      {{},
                       {{zeros({2, 3}), zeros({2, 4})}},
                       "src[1] f32[2,4] may differ from src[0] f32[2,3] only along axis 0"},
                      {{},
                       {{zeros({2}), zeros({2}, DType::i32)}},
                       "src[1] i32[2] may differ from src[0] f32[2] only along axis 0"}},
    .gradients = {{"slices are the gradient", slices_are_the_gradient}},
});

}  // namespace
}  // namespace tenon::test::relayout
