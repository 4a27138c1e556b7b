#pragma once

#include <cmath>

#include "drivers/floats.h"

namespace tenon::test::batch_norm {

// The inputs of the answers from PyTorch.
inline const HostTensor kSrc = wave({2, 2, 3});
inline const HostTensor kGrad = wave({2, 2, 3}, 5);
inline const HostTensor kScale = wave({2}, 1);
inline const HostTensor kShift = wave({2}, 2);

inline const HintsOf<BatchNormBackward> kBoth = {.grad_weight = LayoutHint{},
                                                 .grad_bias = LayoutHint{}};

inline const double kRstdOfThree = 1 / std::sqrt(2.0 / 3 + 1e-5);
inline const double kRstdOfConstant = 1 / std::sqrt(1e-5);

/// Zeros, with NaN at each place of a vector in turn, in either layout.
inline HostTensor nan_diagonal() {
  HostTensor tensor({1, 19, 19}, DType::f32);
  for (int64_t i = 0; i < 19; ++i) tensor.set(20 * i, kNaN);
  return tensor;
}

inline std::vector<Answer<BatchNorm>> batch_answers() {
  const HostTensor mean = f32({2}, {0.5, -1});
  const HostTensor variance = f32({2}, {2, 0.25});
  const HostTensor of_constant = filled({2}, kRstdOfConstant);
  return {{"training in PyTorch",
           {},
           {kSrc, kScale, kShift, {}, mean, variance},
           {precisely({2, 2, 3}, {0.404274741, -0.694906824, -0.0668030726, 3.32980009, 1.86596002,
                                  0.402119946, -1.0089587, -0.380854948, 0.247248803, 2.59788005,
                                  1.13403998, -0.32980009}),
            precisely({2}, {0.291666667, 0.5}), precisely({2}, {1.2562075, 1.17107206}),
            precisely({2}, {0.479166667, -0.85}), precisely({2}, {1.87604167, 0.3125})}},
          {"inference with a residual and ReLU in PyTorch",
           {.training = false, .relu = true},
           {kSrc, kScale, kShift, kGrad, mean, variance},
           {precisely({2, 2, 3}, {0.691940633, 0, 1.17677625, 8.6248625, 5.1249125, 4.3749625, 0,
                                  1.5, 0.853552507, 6.8748875, 6.1249375, 2.6249875}),
            mean, precisely({2}, {0.707105013, 1.99996})}},
          {"a cancelling variance",
           {},
           {f32({3, 1}, {29999, 30000, 30001})},
           {precisely({3, 1}, {-kRstdOfThree, 0, kRstdOfThree}), f32({1}, {30000}),
            f32({1}, {kRstdOfThree})}},
          {"constant channels",
           {},
           {filled({3, 2, 100}, 777.7)},
           {zeros({3, 2, 100}), filled({2}, 777.7), of_constant}},
          {"16-bit accumulation",
           {},
           {filled({5000, 2}, 20, DType::f16)},
           {zeros({5000, 2}), filled({2}, 20), of_constant}},
          {"NaN through ReLU",
           {.training = false, .eps = 0, .relu = true},
           {nan_diagonal(), {}, {}, {}, zeros({19}), filled({19}, 1)},
           {nan_diagonal(), zeros({19}), filled({19}, 1)}},
          {"an empty batch",
           {},
           {zeros({0, 2}), {}, {}, {}, mean, variance},
           {zeros({0, 2}), zeros({2}), of_constant, mean, variance}}};
}

inline std::vector<Answer<BatchNormBackward>> batch_backward_answers() {
  const HostTensor ones = filled({5000, 2}, 1, DType::f16);
  const HostTensor passed = f32({4, 1}, {0, 2, 3, 0});
  return {{"in PyTorch",
           {},
           {kGrad, kSrc, f32({2}, {0.291666667, 0.5}), f32({2}, {1.2562075, 1.17107206}), kScale},
           {precisely({2, 2, 3}, {0.331256209, 0.534751317, -0.321796737, 0.575069632, -1.49521015,
                                  0.46007026, 0.0993826859, -0.757165368, 0.113571894, -0.46007026,
                                  1.49521015, -0.575069632}),
            precisely({2}, {-1.84505477, -2.1225681}), precisely({2}, {3.75, 2.25})},
           kBoth},
          {"16-bit accumulation",
           {},
           {ones, ones, zeros({2}), filled({2}, 1)},
           {filled({5000, 2}, -1), filled({2}, 5000), filled({2}, 5000)},
           kBoth},
          {"ReLU stops even NaN, and NaN stops nothing",
           {.training = false, .relu = true},
           {f32({4, 1}, {1, 2, 3, kNaN}),
            zeros({4, 1}),
            zeros({1}),
            f32({1}, {1}),
            {},
            f32({4, 1}, {0, 5, kNaN, 0})},
           {passed, {}, f32({1}, {5}), passed},
           {.grad_bias = LayoutHint{}, .grad_residual = LayoutHint{}}}};
}

inline std::vector<Answer<GroupNorm>> group_answers() {
  const HostTensor of_constant = f32({1, 1}, {kRstdOfConstant});
  return {{"in PyTorch",
           {1},
           {kSrc, kScale, kShift},
           {precisely({2, 2, 3}, {0.446521068, -0.598260534, -0.00124247576, 3.49006019, 1.99751505,
                                  0.504969903, -0.930979927, -0.325664436, 0.279651055, 2.82412764,
                                  1.31083891, -0.202449818}),
            precisely({2, 1}, {0.416666667, 0.375}), precisely({2, 1}, {1.19403612, 1.21063098})}},
          {"adjacent channels",
           {2, 0x1p-30},
           {f32({1, 4}, {1, 3, 18, 10})},
           {f32({1, 4}, {-1, 1, 1, -1}), f32({1, 2}, {2, 14}), f32({1, 2}, {1, 0.25})}},
          {"a cancelling variance",
           {},
           {f32({1, 3}, {29999, 30000, 30001})},
           {precisely({1, 3}, {-kRstdOfThree, 0, kRstdOfThree}), f32({1, 1}, {30000}),
            f32({1, 1}, {kRstdOfThree})}},
          {"a constant group",
           {},
           {filled({1, 3, 100}, 777.7)},
           {zeros({1, 3, 100}), f32({1, 1}, {777.7}), of_constant}},
          {"16-bit accumulation",
           {},
           {filled({1, 2, 2500}, 20, DType::f16)},
           {zeros({1, 2, 2500}), f32({1, 1}, {20}), of_constant}},
          {"NaN through ReLU",
           {.relu = true},
           {zeros({1, 19, 19}), {}, {}, nan_diagonal()},
           {nan_diagonal(), zeros({1, 1}), of_constant}}};
}

inline std::vector<Answer<GroupNormBackward>> group_backward_answers() {
  return {{"in PyTorch",
           {1},
           {kGrad, kSrc, f32({2, 1}, {0.416666667, 0.375}), f32({2, 1}, {1.19403612, 1.21063098}),
            kScale},
           {precisely({2, 2, 3}, {-0.308853254, 0.303681141, -0.749966939, 0.384958258, -1.11645337,
                                  1.48663416, 0.140927395, -1.2117867, -0.899883198, -0.310747784,
                                  2.0440955, 0.237394787}),
            precisely({2}, {-2.19632647, -1.86931983}), precisely({2}, {3.75, 2.25})},
           kBoth}};
}

}  // namespace tenon::test::batch_norm
