#pragma once

#include "tenon/operator.h"

namespace tenon {

/// dst = each slice of src along `axis`, repeated as many times as `repeats` says.
/// count = the sum of the repeats, as an i64 scalar, even when that exceeds the capacity.
///
/// `repeats` is i32 or i64, and has one entry for each slice, or one for all. Zeros pad the bounded
/// form. A negative entry is an IndexError, and then nothing has been repeated. Along the first
/// axis, the gradient is SegmentReduce, with the running sum of the repeats as its offsets.
struct TENON_API RepeatInterleave {
  int axis = 0;
  /// The extent of dst along `axis`, in the bounded form. Nothing limits the count, so the default,
  /// which is the extent of src, may be too small.
  std::optional<int64_t> capacity{};

  template <class T>
  struct Inputs {
    T src{}, repeats{};
  };
  template <class T>
  struct Outputs {
    T dst{}, count{};
  };
  static constexpr Signature signature{.name = "RepeatInterleave",
                                       .parameters = {"axis", "capacity"},
                                       .inputs = {"src", "repeats"},
                                       .outputs = {"dst", "count"},
                                       .capacity = "capacity",
                                       .backward = {"SegmentReduce"},
                                       .family = "movement"};
};

}  // namespace tenon
