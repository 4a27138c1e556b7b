#include "differential/cases.h"

namespace tenon::test::differential {
namespace {

constexpr bool kLast = true, kPlanar = false;
constexpr DType kBf16 = DType::bf16;

/// Each row gives src, weight, {stride, padding, dilation, groups}, threads, layout and dtype. The
/// comments name the faults, which x86/vendor/onednn_faults.cpp explains.
std::vector<Layer> known_layers() {
  return {
      // A strided 1x1 window in channels-last.
      {{17, 8, 80, 80}, {17, 8, 1, 1}, {{2}}, 1, kLast},
      {{4, 4, 64, 64}, {64, 4, 1, 1}, {{2}}, 2, kLast},
      {{2, 3, 96, 96}, {32, 3, 1, 1}, {{2}}, 2, kLast},
      {{8, 2, 1944}, {2, 2, 1}, {{2}}, 1},
      {{24, 3, 138}, {16, 3, 1}, {{2}}, 5, kLast, kBf16},
      // More than 14 columns of padding.
      {{8, 8, 82}, {16, 8, 9}, {{2}, {24}, {6}}, 2, kLast},
      {{3, 24, 59}, {64, 24, 2}, {{2}, {16}, {32}}, 1},
      // Every window touches the padding.
      {{1, 2, 11, 94}, {8, 2, 24, 8}, {{}, {11, 6, 12, 6}}, 4},
      {{3, 2, 4, 13, 40}, {2, 1, 4, 4, 4}, {{2}, {3, 1, 1, 3, 2, 2}, {}, 2}, 7, kLast},
      {{1, 4, 39}, {128, 4, 571}, {{2}, {285}}, 2, kLast},
      {{1, 64, 7, 3, 7}, {32, 64, 3, 3, 3}, {{6}, {1}}, 4, kPlanar, kBf16},
      {{1, 1, 1, 26, 855}, {2, 1, 3, 3, 3}, {{6}, {2}}, 1, kLast, kBf16},
      {{16, 4, 4, 54}, {8, 4, 2, 2}, {{1, 2}, {10, 0, 10, 1}, {20, 1}}, 4, kLast, kBf16},
      // A window of 14 to 19 columns that spans the image.
      {{1, 64, 16, 16}, {2, 64, 16, 16}, {}, 1},
      {{1, 24, 83, 18}, {1, 24, 18, 18}, {}, 7, kLast},
      {{1, 256, 3, 14}, {3, 256, 3, 14}, {{2, 1}, {1, 0}}, 1, kLast},
      {{1, 242, 72, 17}, {44, 22, 3, 17}, {{2, 1}, {1, 0}, {}, 11}, 7},
      // A stride that exceeds the width.
      {{1, 512, 10, 1}, {512, 1, 3, 4}, {{2}, {1, 3}, {}, 512}, 1, kPlanar, kBf16},
      // Dilated rows.
      {{1, 14, 9, 75}, {28, 2, 4, 4}, {{}, {3}, {2}, 7}, 2, kLast, kBf16},
      {{6, 163, 2, 15, 2}, {13, 163, 1, 8, 2}, {{1, 1, 2}, {}, {1, 2, 1}}, 1, kPlanar, kBf16},
      // A wide depthwise window.
      {{4, 3, 214}, {3, 1, 22}, {{}, {10, 11}, {}, 3}, 6, kLast, kBf16},
      {{1, 64, 579}, {64, 1, 775}, {{}, {98}, {}, 64}, 1, kLast},
      // An odd number of channels.
      {{7, 4, 60, 6}, {15, 4, 1, 1}, {}, 2, kLast, kBf16},
      {{1, 95, 408}, {12, 95, 9}, {{9}, {324, 392}, {49}}, 1, kLast, kBf16},
      // AMX, with a window that is not centred.
      {{1, 22, 32, 32}, {2, 22, 2, 2}, {}, 6, kPlanar, kBf16},
      {{2, 12, 138, 11}, {12, 12, 3, 1}, {{7, 2}, {1, 0}}, 1, kPlanar, kBf16},
      {{1, 16, 9, 5, 50}, {6, 16, 4, 1, 3}, {{2, 1, 2}, {}, {1, 1, 3}}, 2, kPlanar, kBf16},
      // A line that AMX lengthens.
      {{1, 2, 933}, {48, 2, 3}, {{}, {1}}, 4, kLast, kBf16},
      // A dilation and a stride that have no effect.
      {{1, 16, 51, 51}, {16, 1, 1, 1}, {{}, {}, {20}, 16}, 2, kPlanar, kBf16},
      {{8, 44, 102}, {33, 4, 1}, {{1272174}, {1}, {}, 11}, 3, kLast},
      // These two crashed once on a Skylake processor, for a reason that is not known.
      {{1, 128, 403}, {64, 16, 31}, {{4}, {15}, {}, 8}, 3},
      {{1, 24, 7, 7, 7}, {12, 24, 3, 3, 3}, {{}, {}, {2}}, 2},
  };
}

/// A product with 49 to 63 columns.
Case known_product() {
  const auto transposed = [](const Shape& stored) {
    return TensorLayout(stored, kBf16).permute({1, 0});
  };
  return {MatrixMul{}, transposed({428, 31}), transposed({54, 428}), {{31, 54}, DType::f32}, 2};
}

}  // namespace

const std::vector<Case>& known_cases() {
  static const std::vector<Case> kCases = [] {
    std::vector<Case> all = {known_product()};
    for (const Layer& layer : known_layers()) {
      for (const Case& call : layer.cases()) all.push_back(call);
    }
    return all;
  }();
  return kCases;
}

}  // namespace tenon::test::differential
