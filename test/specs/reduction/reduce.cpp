#include "drivers/floats.h"

namespace tenon::test::reduce {
namespace {

using Mode = Reduce::Mode;

constexpr std::array kDifferentiable = {Mode::sum,        Mode::mean, Mode::product,
                                        Mode::max,        Mode::min,  Mode::sum_of_squares,
                                        Mode::log_sum_exp};

struct Folded {
  Shape dst;
  int64_t terms = 1;

  Folded(const Reduce& param, const Shape& src) {
    for (int axis = 0; axis < src.size(); ++axis) {
      bool reduced = param.axes.is_all();
      for (const int64_t given : param.axes.list())
        reduced |= (given + src.size()) % src.size() == axis;
      if (reduced) terms *= src[axis];
      if (!reduced || param.keepdims) dst.push_back(reduced ? 1 : src[axis]);
    }
  }
};

/// The data gives the same result in any order, except for the mean and log_sum_exp.
Case<Reduce> fold(const Reduce& param, const Shape& shape, const DTypes& dtypes = {}) {
  const int64_t terms = Folded(param, shape).terms;
  const double rarely = 0.7 / static_cast<double>(terms + 1);
  Case<Reduce> made{
      to_string(param) + " of " + to_string(shape), param, {exact_terms(shape)}, dtypes};
  switch (param.mode) {
    case Mode::product: made.inputs.src = exact_terms(shape, Reduction::mul); break;
    case Mode::max: made.inputs.src = numbers(shape, -9, 1); break;
    case Mode::min: made.inputs.src = numbers(shape, -1, 9); break;
    case Mode::any: made.inputs.src = data(shape, sparse(rarely)); break;
    case Mode::all: made.inputs.src = data(shape, sparse(1 - rarely)); break;
    case Mode::mean:
    case Mode::log_sum_exp:
      made.inputs.src = data(shape, uniform(1, 8));
      made.tolerance = rounded_once(1, terms + 4);
      if (dtypes.empty()) made.dtypes = kFloats;
      break;
    default: break;
  }
  return made;
}

/// With a result of the dtype `wider`, or else that of src.
Case<Reduce> accumulate(const Reduce& param, const Shape& shape, const DTypes& dtypes,
                        std::optional<DType> wider = {}) {
  Case<Reduce> made = fold(param, shape, dtypes);
  const Input addend = data(Folded(param, shape).dst, uniform_int(1, 9));
  made.name += wider ? " onto " + to_string(*wider) : " onto an addend";
  made.inputs.addend = wider ? in_dtype(*wider, addend) : addend;
  return made;
}

Case<Reduce> widen(const Reduce& param, const Shape& shape, const DTypes& dtypes, DType wider) {
  Case<Reduce> made = fold(param, shape, dtypes);
  made.name += " to " + to_string(wider);
  made.hints = {LayoutHint{wider}};
  return made;
}

void add_cases_of(Mode mode, std::vector<Case<Reduce>>& all) {
  all.push_back(fold({mode}, {}));
  all.push_back(fold({mode, {}}, {3, 5}));
  all.push_back(fold({mode, {1}}, {0, 3}));
  all.push_back(fold({mode, {1}}, {9, 131}));
  all.push_back(fold({mode, {0}, true}, {37, 40}));
  all.push_back(fold({mode, {0, 2}}, {3, 5, 7, 4}));
  all.push_back(fold({mode, {0}}, {2100, 3}, {DType::f32}));
  all.push_back(fold({mode}, {20001}, {DType::bf16}));
  if (mode != Mode::mean && mode != Mode::log_sum_exp) {  // Bytes, in several parts.
    all.push_back(fold({mode}, {20001}, {DType::i8}));
    all.push_back(fold({mode, {0}}, {2100, 19}, {DType::u8}));
  }
  if (mode != Mode::max && mode != Mode::min) all.push_back(fold({mode, {0}}, {0, 3}));
  if (mode == Mode::max || mode == Mode::min || mode == Mode::any || mode == Mode::all) {
    for (const int64_t axis : {0, 1}) {
      all.push_back({to_string(mode) + " of specials along " + std::to_string(axis),
                     {mode, {axis}},
                     {tied(Shape{40, 40}.with(static_cast<int>(axis), 3))}});
    }
  }
}

std::vector<Case<Reduce>> cases() {
  const DTypes integers = {DType::u8, DType::i8, DType::i16, DType::i32};
  const DTypes two = {DType::f16, DType::f32};
  std::vector<Case<Reduce>> all = {
      fold({Mode::sum}, {70001}, {DType::f32, DType::i64}),
      fold({Mode::sum, {1}}, {2, 40000}, {DType::bf16}),
      fold({Mode::sum, {0}}, {90, 768}, two),
      fold({Mode::sum, {0}}, {3, 20001}, {DType::f32}),
      fold({Mode::max, {1}}, {kPastGridLimit, 2}, {DType::u8}),
      fold({Mode::sum, {1}}, {3, 1100, 17}, two),
      fold({Mode::sum, {0, 2, 3}}, {8, 5, 14, 14}, two),
      // The checker also slices these, which leaves gaps between long rows.
      fold({Mode::mean, {1}}, {150, 70}, two),
      fold({Mode::max, {0}}, {150, 70}, two),
      fold({Mode::sum}, {9, 5, 70}, two),
      fold({Mode::log_sum_exp, {0, 2}}, {40, 3, 130}, {DType::f32}),
      fold({Mode::sum, {0, 2, 4, 6}}, {2, 3, 2, 3, 2, 3, 2, 3}),
      widen({Mode::sum, {0}}, {300, 24}, kHalves, DType::f32),
      widen({Mode::max, {1}}, {9, 131}, kHalves, DType::f32),
      widen({Mode::sum, {1}}, {9, 131}, integers, DType::i64),
      widen({Mode::sum}, {70001}, {DType::u8, DType::i8}, DType::i64),
      widen({Mode::sum_of_squares, {0}}, {37, 40}, integers, DType::i64),
      widen({Mode::product, {1}}, {9, 31}, integers, DType::i64),
      accumulate({Mode::sum, {0}}, {37, 40}, {DType::i8, DType::i64, DType::bf16, DType::f32}),
      accumulate({Mode::sum, {0}}, {0, 5}, two),
      accumulate({Mode::sum, {1}}, {9, 131}, integers, DType::i64),
      accumulate({Mode::mean, {0}}, {2100, 3}, kHalves, DType::f32),
      accumulate({Mode::sum_of_squares}, {20001}, two),
      accumulate({Mode::sum, {1}, true}, {3, 4, 5}, kFloats),
      {"sums that round", {}, {data({70001}, uniform(0, 1))}, {DType::f32}, rounded_once(1, 4096)},
      {"log_sum_exp of specials",
       {Mode::log_sum_exp, {1}},
       {sprinkled(data({20, 19}, uniform(1, 1000)), {kNaN, kInf, kInf, -kInf, -kInf})},
       kFloats,
       rounded_once(2)},
  };
  for (const int64_t width : {1, 2, 3, 4, 8, 15, 16, 17, 32, 33, 40, 64, 768, 1025, 5000}) {
    const int64_t height = 2 + 3000 / width;
    all.push_back(fold({Mode::sum, {1}}, {height, width}, two));
    all.push_back(fold({Mode::max, {0}}, {height, width}, two));
  }
  for (int mode = 0; mode <= static_cast<int>(Mode::all); ++mode) {
    add_cases_of(static_cast<Mode>(mode), all);
  }
  return all;
}

Reduce random_fold(Mode mode, const Shape& shape, Generator& random) {
  Dims axes;
  for (int axis = 0; axis < shape.size(); ++axis) {
    const bool has_no_result = shape[axis] == 0 && (mode == Mode::max || mode == Mode::min);
    if (random.chance(0.5) && !has_no_result)
      axes.push_back(random.chance(0.5) ? axis : axis - shape.size());
  }
  return {mode, Axes(axes), random.chance(0.5)};
}

Case<Reduce> generate(Generator& random) {
  const Shape shape = random_shape(random, 0, 5);
  return fold(random_fold(static_cast<Mode>(random.between(0, 8)), shape, random), shape);
}

std::vector<Answer<Reduce>> answers() {
  const HostTensor x = f32({2, 3}, {1, -2, 3, 0, 5, 4});
  const HostTensor flags = HostTensor::of<uint8_t>({3}, {2, 0, 255}, DType::boolean);
  const HostTensor ones = filled({5000, 2}, 1, DType::f16);
  HostTensor diagonal({19, 19}, DType::f32);
  for (int64_t i = 0; i < 19; ++i) diagonal.set(20 * i, kNaN);
  return {
      {"sum", {}, {x}, {f32({}, {11})}},
      {"no axes", {Mode::sum, {}}, {x}, {x}},
      {"mean", {Mode::mean, {0}, true}, {x}, {f32({1, 3}, {0.5, 1.5, 3.5})}, {}, rounded_once(1)},
      {"product", {Mode::product, {-1}}, {x}, {f32({2}, {-6, 0})}},
      {"max", {Mode::max, {1}}, {x}, {f32({2}, {3, 5})}},
      {"min", {Mode::min, {1}}, {x}, {f32({2}, {-2, 0})}},
      {"squares and an addend",
       {Mode::sum_of_squares, {1}},
       {x, f32({2}, {100, 200})},
       {f32({2}, {114, 241})}},
      {"any",
       {Mode::any, {1}},
       {f32({3, 2}, {0, -0.0, 0, kNaN, 0x1p-149, 0})},
       {HostTensor({3}, DType::boolean, {0, 1, 1})}},
      {"all", {Mode::all, {1}}, {x}, {HostTensor({2}, DType::boolean, {1, 0})}},
      {"log_sum_exp",
       {Mode::log_sum_exp, {1}},
       {f32({5, 2}, {100, 100, -kInf, 3, -kInf, -kInf, kInf, kInf, kNaN, kInf})},
       {precisely({5}, {100.69314718056, 3, -kInf, kInf, kNaN})},
       {},
       rounded_once(1)},
      {"16-bit accumulation", {Mode::sum, {0}}, {ones}, {filled({2}, 5000)}},
      {"16-bit accumulation in a row", {}, {ones}, {f32({}, {10000})}},
      {"a mean whose sum overflows f16",
       {Mode::mean},
       {filled({64}, 60000, DType::f16)},
       {f32({}, {60000})}},
      {"the sum of nothing", {Mode::sum, {1}}, {zeros({2, 0})}, {zeros({2})}},
      {"the mean of nothing", {Mode::mean}, {zeros({0})}, {f32({}, {kNaN})}},
      {"the product of nothing", {Mode::product}, {zeros({0})}, {f32({}, {1})}},
      {"NaN at each place of a row", {Mode::max, {1}}, {diagonal}, {filled({19}, kNaN)}},
      {"NaN at each place of a column", {Mode::max, {0}}, {diagonal}, {filled({19}, kNaN)}},
      {"NaN in a minimum", {Mode::min, {1}}, {diagonal}, {filled({19}, kNaN)}},
      {"no initial value escapes", {Mode::max}, {filled({19}, -kInf)}, {f32({}, {-kInf})}},
      {"booleans count", {}, {flags}, {i64({}, {2})}},
      {"wrapping", {}, {i32({2}, {INT32_MAX, 1})}, {i32({}, {INT32_MIN})}},
      {"widened",
       {},
       {i32({2}, {INT32_MAX, 1})},
       {i64({}, {int64_t{1} << 31})},
       {LayoutHint{DType::i64}}}};
}

const bool kRegistered = register_spec<Reduce>({
    .tolerance = kEqual,
    .cases = cases(),
    .generate = generate,
    .answers = answers(),
    .layout_errors =
        {{{Mode::sum, {2}}, {zeros({2, 3})}, "axis 2 is out of range for src f32[2,3]"},
         {{Mode::sum, {1, -1}}, {zeros({2, 3})}, "axes [1,-1] name axis 1 of src f32[2,3] twice"},
         {{Mode::max}, {zeros({2, 0})}, "axis 1 of src f32[2,0] is empty, and so has no max"},
         {{Mode::mean}, {zeros({2}, DType::i32)}, "mode mean takes floats, not src i32[2]"},
         {{Mode::max}, {zeros({2}), zeros({})}, "mode max takes no addend"},
         {{}, {zeros({2}), zeros({2})}, "addend f32[2] must be f32[]"}},
});

Case<ReduceBackward> unfold(const Reduce& param, const Shape& shape, bool wide = false,
                            const DTypes& dtypes = {}) {
  const Folded folded(param, shape);
  const Input grad = data(folded.dst, uniform(0.5, 2));
  Input src = data(shape, quarters(-2, 2));  // With ties.
  if (param.mode == Mode::product) {
    src = exact_terms(shape, Reduction::mul);
    if (count_of(shape) > 8) src = sprinkled(src, {0, 0, 0, 0});
  }
  // An exponential turns the error of the forward's result, a few ULPs, into a relative one.
  const Tolerance tolerance =
      param.mode == Mode::log_sum_exp ? rounded_once(1, folded.terms + 64) : relative(1);
  return {to_string(param) + " of " + to_string(shape),
          {param.mode, param.axes, param.keepdims},
          {wide ? widened(grad) : grad, src},
          dtypes,
          tolerance};
}

std::vector<Case<ReduceBackward>> backward_cases() {
  std::vector<Case<ReduceBackward>> all = {
      unfold({Mode::mean, {0}}, {0, 3}), unfold({Mode::mean, {0}}, {90, 768}, true, {DType::bf16})};
  for (const Mode mode : kDifferentiable) {
    all.push_back(unfold({mode}, {}));
    all.push_back(unfold({mode, {1}}, {0, 3}));
    all.push_back(unfold({mode, {1}}, {5, 37}));
    all.push_back(unfold({mode, {0}, true}, {9, 40}, true));
    all.push_back(unfold({mode, {0, 2}}, {3, 5, 7, 4}));
    all.push_back(unfold({mode, {1}}, {3, 5000}, false, {DType::f32}));
  }
  return all;
}

Case<ReduceBackward> generate_backward(Generator& random) {
  const Shape shape = random_shape(random, 0, 4);
  const Reduce param = random_fold(kDifferentiable[random.between(0, 6)], shape, random);
  return unfold(param, shape, random.chance(0.5));
}

void gradient(const Handle& handle, Generator& random) {
  for (const Mode mode : kDifferentiable) {
    HostTensor src = sample({2, 3, 2}, random);
    if (random.chance(0.5)) src.set(random.between(0, 11), 0);
    const Reduce param = random_fold(mode, src.shape(), random);
    check_gradient_by(
        src, [&] { return run(handle, param, {src}).dst; },
        [&](const HostTensor& grad) {
          return run(handle, ReduceBackward{mode, param.axes, param.keepdims}, {grad, src})
              .grad_src;
        },
        random);
  }
}

const bool kBackwardRegistered = register_spec<ReduceBackward>({
    .dtypes = kFloats,
    .tolerance = relative(1),
    .cases = backward_cases(),
    .generate = generate_backward,
    .answers = {{"ties share",
                 {Mode::max},
                 {f32({}, {6}), f32({4}, {2, 1, 2, 2})},
                 {f32({4}, {2, 0, 2, 2})}},
                {"products with no, one and two zeros",
                 {Mode::product, {1}},
                 {filled({3}, 1), f32({3, 3}, {2, 3, 4, 2, 0, 4, 0, 3, 0})},
                 {f32({3, 3}, {12, 8, 6, 0, 8, 0, 0, 0, 0})}},
                {"the mean ignores the values of src",
                 {Mode::mean, {0}},
                 {f32({2}, {2, 4}), filled({2, 2}, kNaN)},
                 {f32({2, 2}, {1, 2, 1, 2})}},
                {"more ties than f16 counts",
                 {Mode::min},
                 {filled({}, 5000, DType::f16), zeros({5000}, DType::f16)},
                 {filled({5000}, 1)}}},
    .layout_errors = {{{Mode::any}, {zeros({}), zeros({2})}, "mode any has no gradient"},
                      {{}, {zeros({}), zeros({2}, DType::i32)}, "src i32[2] must be a float"},
                      {{},
                       {zeros({2}), zeros({2}, DType::f16)},
                       "grad_dst f32[2] must be f16[] or f32[]"}},
    .gradients = {{"src in every mode", gradient}},
});

}  // namespace
}  // namespace tenon::test::reduce
