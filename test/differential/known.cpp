#include "differential/cases.h"

namespace tenon::test::differential {
namespace {

constexpr bool kLast = true;

/// Each row gives src, weight, {stride, padding, dilation, groups}, threads and the layout.
std::vector<Layer> known_layers() {
  return {
      {{8, 8, 82}, {16, 8, 9}, {{2}, {24}, {6}}, 2, kLast},
      {{3, 24, 59}, {64, 24, 2}, {{2}, {16}, {32}}, 1},
      {{17, 8, 80, 80}, {17, 8, 1, 1}, {{2}}, 1, kLast},
      {{4, 4, 64, 64}, {64, 4, 1, 1}, {{2}}, 2, kLast},
      {{2, 3, 96, 96}, {32, 3, 1, 1}, {{2}}, 2, kLast},
      {{1, 128, 403}, {64, 16, 31}, {{4}, {15}, {}, 8}, 3},
      {{1, 24, 7, 7, 7}, {12, 24, 3, 3, 3}, {{}, {}, {2}}, 2},
  };
}

}  // namespace

const std::vector<Case>& known_cases() {
  static const std::vector<Case> kCases = [] {
    std::vector<Case> all;
    for (const Layer& layer : known_layers()) {
      for (const Case& call : layer.cases()) all.push_back(call);
    }
    return all;
  }();
  return kCases;
}

}  // namespace tenon::test::differential
