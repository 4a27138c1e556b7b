#include "specs/terms.h"

namespace tenon::test::pad {
namespace {

using enum Pad::Mode;

/// A call and its gradient share their geometry.
struct Padding {
  Pad param;
  Shape src;
  DTypes dtypes{};

  Shape dst() const {
    Shape shape = src;
    for (const Dims& amounts : {param.before, param.after}) {
      for (int i = 0; i < amounts.size(); ++i) shape[src.size() - amounts.size() + i] += amounts[i];
    }
    return shape;
  }
  PadBackward gradient() const { return {param.before, param.after, param.mode}; }
  std::string name() const { return to_string(param) + " of " + to_string(src); }

  operator Case<Pad>() const { return {name(), param, {data(src)}, dtypes}; }
  operator Case<PadBackward>() const { return {name(), gradient(), {terms(dst())}, dtypes}; }
};

template <class Op>
std::vector<Case<Op>> cases() {
  const DTypes f32 = {DType::f32};
  std::vector<Case<Op>> all = {Padding{{}, {}},
                               Padding{{{2}, {1}, constant, 7}, {3, 0}},
                               Padding{{{-2}, {-1}, reflect}, {2, 3}},
                               Padding{{{1, -5}, {0, 4}, constant, 7}, {2, 3}},
                               Padding{{{1}, {1}, circular}, {0, 3}},
                               Padding{{{8}, {-16}, constant, -1.5}, {3, 48}}};
  for (const Pad::Mode mode : {constant, reflect, replicate, circular}) {
    for (const Padding& padding : {
             Padding{{{1, 2}, {2, 1}, mode, 3}, {2, 8, 4, 5}},
             Padding{{{23}, {40}, mode}, {2, 19}},
             Padding{{{2, 0}, {1, 0}, mode}, {2, mode == reflect ? 29 : 30, 16}, f32},
             Padding{{{70, 0}, {-1, 0}, mode}, {2, 200, 3}, f32},
             Padding{{{1, 0, 1, 0, 1}, {0, 1, -1, 1, 1}, mode}, {2, 2, 2, 3, 2, 3}, f32},
             Padding{{{1, 1}, {1, 1}, mode}, {3, 30, 3, 3}, {DType::bf16}},
             Padding{{{2500}, {-30}, mode}, {2, 4200}, f32},
             Padding{{{1, 0}, {2, 0}, mode}, {3, mode == reflect ? 1024 : 2100}, {DType::f64}},
             Padding{{{300, -1}, {1, 2}, mode}, {2, 3}, {DType::f16}},
             // On CUDA, these have several combs along a spine: one without padding, padded ones
             // with and without threads between the teeth, and a cropped one.
             Padding{{{1, 1}, {1, 2}, mode}, {37, 3, 4}},
             Padding{{{5, 1}, {7, 2}, mode}, {70, 66}},
             Padding{{{1, 1, 1}, {1, 1, 1}, mode}, {2, 3, 2, 9, 3}, f32},
             Padding{{{41}, {9}, mode}, {2500}},
             Padding{{{-3, 1}, {4, 0}, mode}, {75, 3}},
         }) {
      all.push_back(padding);
    }
  }
  all.push_back(Padding{{{1, 1}, {1, 1}, reflect}, {2, 12, 40, 70}, f32});
  return all;
}

Padding random_padding(Generator& random) {
  Padding made{{.mode = one_of<Pad::Mode>(random, {constant, reflect, replicate, circular}),
                .value = random.between(-2, 2)},
               {}};
  const int64_t rank = random.between(1, 4);
  const int64_t first_padded = random.between(0, rank - 1);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t extent = random.between(1, axis == rank - 1 && random.chance(0.3) ? 40 : 5);
    made.src.push_back(extent);
    if (axis < first_padded) continue;
    const int64_t most = random.chance(0.2) ? 0 : 18 / rank / (rank - first_padded) + 1;
    const int64_t before = random.between(-std::min(extent - 1, most / 2), most);
    const int64_t left = extent + std::min<int64_t>(before, 0);
    made.param.before.push_back(before);
    made.param.after.push_back(random.between(-std::min(left - 1, most / 2), most));
  }
  return made;
}

void backward_is_gradient(const Handle& handle, Generator& random) {
  for (const Pad::Mode mode : {constant, reflect, replicate, circular}) {
    const Padding padding{{{random.between(-1, 4), 2}, {1, random.between(-1, 5)}, mode}, {2, 3}};
    HostTensor src = sample(padding.src, random);
    check_gradient_by(
        src, [&] { return run(handle, padding.param, {src}).dst; },
        [&](const HostTensor& grad) { return run(handle, padding.gradient(), {grad}).grad_src; },
        random);
  }
}

void keeps_channels_last(const Handle& handle, Generator& /*random*/) {
  const TensorLayout one_row = TensorLayout({2, 1, 5, 3}, DType::f32).permute({0, 3, 1, 2});
  const TensorLayout dst = handle.create_operator(Pad{{1, 0}, {1, 0}}).deduce_layout({one_row}).dst;
  expect_that(dst == TensorLayout({2, 3, 5, 3}, DType::f32).permute({0, 3, 1, 2}),
              "it is channels-last: " + to_string(dst));
}

const HostTensor kRow = f32({4}, {1, 2, 3, 4});

Answer<Pad> of_row(const Pad& param, const std::vector<double>& dst) {
  return {to_string(param), param, {kRow}, {f32({std::ssize(dst)}, dst)}};
}

const bool kRegistered = register_spec<Pad>({
    .cases = cases<Pad>(),
    .generate = random_padding,
    .answers = {of_row({{2}, {-1}, constant, 9}, {9, 9, 1, 2, 3}),
                of_row({{-5}, {3}, constant, 9}, {9, 9}),
                of_row({{2}, {1}, reflect}, {3, 2, 1, 2, 3, 4, 3}),
                of_row({{7}, {4}, reflect}, {2, 1, 2, 3, 4, 3, 2, 1, 2, 3, 4, 3, 2, 1, 2}),
                of_row({{-2}, {3}, reflect}, {3, 4, 3, 2, 1}),
                of_row({{2}, {1}, replicate}, {1, 1, 1, 2, 3, 4, 4}),
                of_row({{5}, {1}, circular}, {4, 1, 2, 3, 4, 1, 2, 3, 4, 1}),
                of_row({{-1}, {2}, circular}, {2, 3, 4, 2, 3}),
                {"lists of different lengths",
                 {{1, 0}, {1}, constant, (int64_t{1} << 53) + 1},
                 {i64({1, 1}, {5})},
                 {i64({2, 2}, {(int64_t{1} << 53) + 1, (int64_t{1} << 53) + 1, 5,
                               (int64_t{1} << 53) + 1})}}},
    .layout_errors =
        {{{{1, 1}}, {kRow}, "before = [1,1] has more axes than src f32[4]"},
         {{{-3}, {-2}}, {kRow}, "the amounts -3 and -2 do not suit axis 0 of src f32[4]"},
         {{{}, {INT64_MAX}}, {kRow}, "after = [9223372036854775807] must lie within 2^60"},
         {{{1}, {}, reflect},
          {zeros({2, 0})},
          "mode reflect has nothing to repeat on axis 1 of src f32[2,0]"}},
    .laws = {{"channels-last stays so", keeps_channels_last}},
    .gradients = {{"PadBackward is the gradient", backward_is_gradient}},
    .images = true,
});

const HostTensor kGrad = f32({6}, {1, 2, 4, 8, 16, 32});

const bool kBackwardRegistered = register_spec<PadBackward>({
    .dtypes = kFloats,
    .tolerance = relative(0.5),
    .cases = cases<PadBackward>(),
    .generate = random_padding,
    .answers = {{"constant", {{3}, {-1}}, {kGrad}, {f32({4}, {8, 16, 32, 0})}},
                {"reflect", {{2}, {1}, reflect}, {kGrad}, {f32({3}, {4, 42, 17})}},
                {"replicate", {{2}, {1}, replicate}, {kGrad}, {f32({3}, {7, 8, 48})}},
                {"circular", {{2}, {1}, circular}, {kGrad}, {f32({3}, {36, 9, 18})}}},
    .layout_errors = {{{{4}, {3}},
                       {kGrad},
                       "the amounts 4 and 3 do not suit axis 0 of grad_dst f32[6]"},
                      {{}, {i32({1}, {0})}, "grad_dst i32[1] must be a float"}},
    .images = true,
});

}  // namespace
}  // namespace tenon::test::pad
