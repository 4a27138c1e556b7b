#pragma once

#include "tenon/operator.h"

namespace tenon {

// A segment is a run of consecutive rows of a float tensor, where a row is all that lies at one
// position of the first axis. Segment s is the rows from indptr[s] up to indptr[s + 1], and
// `indptr` is i32 or i64. Rows before the first offset or past the last are in no segment, and are
// not read.
//
// Offsets that are negative, decrease or pass the rows are an IndexError. Every segment has then
// been taken as empty.

/// dst[s] = `mode` of the rows of segment s, for each column. An empty segment gives 0.
///
/// For `max` and `min`, a hint asks for `index`. It is i64 in the shape of dst, and holds the first
/// row of src that has the result, or -1 for an empty segment. A NaN beats any number.
struct TENON_API SegmentReduce {
  enum class Mode : uint8_t { sum, mean, max, min };

  Mode mode = Mode::sum;

  template <class T>
  struct Inputs {
    T src{}, indptr{};
  };
  template <class T>
  struct Outputs {
    T dst{};
    std::optional<T> index{};
  };
  static constexpr Signature signature{.name = "SegmentReduce",
                                       .parameters = {"mode"},
                                       .inputs = {"src", "indptr"},
                                       .outputs = {"dst", "index"},
                                       .backward = {"SegmentReduceBackward"},
                                       .family = "sparse"};
};

constexpr std::array<std::string_view, 4> enum_names(SegmentReduce::Mode /*tag*/) {
  return {"sum", "mean", "max", "min"};
}

/// The gradient of SegmentReduce. It is 0 in rows that are in no segment. `max` and `min` need
/// `index`, and give a column's whole gradient to the row that it names, if that is in the segment.
struct TENON_API SegmentReduceBackward {
  SegmentReduce::Mode mode = SegmentReduce::Mode::sum;
  std::optional<int64_t>
      rows{};  ///< Of src. It is needed, unless a hint gives the shape of grad_src.

  template <class T>
  struct Inputs {
    T grad_dst{}, indptr{};
    std::optional<T> index{};
  };
  template <class T>
  struct Outputs {
    T grad_src{};
  };
  static constexpr Signature signature{.name = "SegmentReduceBackward",
                                       .parameters = {"mode", "rows"},
                                       .inputs = {"grad_dst", "indptr", "index"},
                                       .outputs = {"grad_src"},
                                       .family = "sparse"};
};

/// The softmax down each column of each segment, as over the edges that enter a node of a graph.
/// Rows that are in no segment give 0. `dst` may be `src`.
struct TENON_API SegmentSoftmax {
  template <class T>
  struct Inputs {
    T src{}, indptr{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{.name = "SegmentSoftmax",
                                       .inputs = {"src", "indptr"},
                                       .outputs = {"dst"},
                                       .in_place = {"src"},
                                       .backward = {"SegmentSoftmaxBackward"},
                                       .family = "sparse"};
};

/// grad_src = dst * (grad_dst - the segment's sum of grad_dst * dst). `grad_src` may be `grad_dst`.
struct TENON_API SegmentSoftmaxBackward {
  template <class T>
  struct Inputs {
    T grad_dst{}, dst{}, indptr{};
  };
  template <class T>
  struct Outputs {
    T grad_src{};
  };
  static constexpr Signature signature{.name = "SegmentSoftmaxBackward",
                                       .inputs = {"grad_dst", "dst", "indptr"},
                                       .outputs = {"grad_src"},
                                       .in_place = {"grad_dst"},
                                       .family = "sparse"};
};

}  // namespace tenon
