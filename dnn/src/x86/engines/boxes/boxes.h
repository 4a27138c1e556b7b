#pragma once

#include <span>

#include "common/plans/strided.h"
#include "x86/simd/simd.h"

// Walks several tensors of one shape together, whatever their strides. The copies and the
// elementwise engine are built on it.
//
// Walking row by row is slow when rows are short, since a vector is then mostly empty, and when the
// tensors disagree on which axis is innermost, since one of them then uses a single element of each
// cache line. So the index space is cut into boxes. A box is a range along each axis, with a few
// thousand elements in all. It reaches along the innermost axes of every large tensor, so each is
// read in whole cache lines. A tensor whose part of a box is not contiguous is staged, which means
// that the part is copied to a buffer in the cache, in the order of the first tensor. The caller
// then sees only contiguous runs that are as long as the box.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// The way in which an index space is cut. Its axes are in the memory order of tensor 0, and are
/// merged where all the tensors allow.
class Boxes {
 public:
  static constexpr int kMostTensors = 4;
  static constexpr int64_t kStagedBytes = 32 << 10;
  /// Room for one tensor's part of a box.
  struct alignas(kLine) Stage : std::array<std::byte, kStagedBytes> {};

  /// The layouts must broadcast to the shape of the first, which is not empty. A null one is taken
  /// for a single element.
  explicit Boxes(std::span<const TensorLayout* const> layouts);

  /// One box, which can move on to the next.
  class Box {
   public:
    Box(const Boxes& boxes, int64_t number);
    void advance();

    int64_t size() const { return size_; }
    /// How many rows it has. Ask only if `are_matrices`.
    int64_t rows() const { return extents_[boxes_.rank_ - 2]; }
    /// Where its first element lies in a tensor.
    int64_t offset(int tensor) const { return offsets_[tensor]; }

    /// Copies the elements of this box from one tensor to another. kStage in place of a tensor's
    /// number means a contiguous buffer. The pointers are those of the box's first elements.
    void copy(int from, const void* src, int to, void* dst, bool stream) const;

   private:
    void locate();

    const Boxes& boxes_;
    std::array<int64_t, kMaxRank> first_{}, extents_{};
    std::array<int64_t, kMostTensors> offsets_{};
    int64_t size_ = 0;
  };

  static constexpr int kStage = -1;

  int64_t count() const { return count_; }
  /// The elements in a box that is not cut short by the end of an axis.
  int64_t box_size() const { return box_size_; }
  /// Whether the first tensor's rows are so long that a box is a piece of one.
  bool is_by_rows() const { return is_by_rows_; }
  /// Whether some large tensor has another innermost axis than the first.
  bool transposes() const { return across_ >= 0; }

  /// Whether each box is some whole rows, one below another, along which every tensor is contiguous
  /// or broadcast. The next three describe those rows.
  bool are_matrices() const { return are_matrices_; }
  int64_t row_length() const { return shape_[rank_ - 1]; }
  int64_t step(int tensor) const { return strides_[tensor][rank_ - 1]; }
  int64_t pitch(int tensor) const { return strides_[tensor][rank_ - 2]; }

  /// Whether a tensor's part of every box is one run, or is a single element that is broadcast.
  bool is_contiguous(int tensor) const;
  bool is_uniform(int tensor) const;

 private:
  void merge_axes(std::span<const TensorLayout* const> layouts);
  /// The axes along which a tensor moves, from the smallest stride to the largest.
  Dims finest_first(int tensor) const;
  /// Grows the box until it covers `run` neighbouring elements of a tensor, or has `most` in all.
  void grow(int tensor, int64_t run, int64_t most);

  int tensors_, rank_ = 0;
  std::array<int64_t, kMostTensors> element_sizes_{};
  std::array<int64_t, kMaxRank> shape_{}, box_{};
  std::array<std::array<int64_t, kMaxRank>, kMostTensors> strides_{};
  // The innermost axis of a tensor that disagrees with the first, or -1. Boxes follow one another
  // along it, so that reading goes on where it left off.
  int across_ = -1;
  Dims order_;  // The axes, from the one along which boxes advance first.
  int64_t count_ = 1, box_size_ = 1;
  bool is_by_rows_ = false, are_matrices_ = false;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
