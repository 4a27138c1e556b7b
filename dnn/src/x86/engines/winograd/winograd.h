#pragma once

#include "common/plans/convolving.h"
#include "x86/engines/tiles/tiles.h"

// Convolutions with a 3 x 3 window and a stride of 1, in all three directions, by Winograd's
// method.
//
// The output is cut into square patches of 4 x 4 or 2 x 2 pixels. A patch of side n depends on n +
// 2 by n + 2 pixels of the input. Linear maps (see transforms.h) take those pixels, and the nine
// taps, to (n + 2)^2 numbers each, called points. There the convolution is only a multiplication,
// point by point, and another map takes the products back to the patch. For n = 4 that is 36
// multiplications where the direct method has 144. The maps cost about as much as a few channels'
// worth of them, but each is applied once for all the channels on the other side.
//
// Summed over the channels, each point is a matrix product of patches by filters, which tiles.h
// computes. Vectors run across the channels, so a Handover brings the tensors to channels-last f32.
//
// The gradient of src is the same convolution with the taps reversed. For the gradient of the
// filters, the patches of grad_dst are mapped to points too, the products sum over the patches, and
// the sums are mapped back to nine taps.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Why the method cannot run a problem, or null.
const char* unsuited_to_winograd(const Convolving& problem, const Device& device);
/// The side of the patches that should be quickest, or 0 if the direct method should be.
int best_patch_side(const Convolving& problem);

/// A matrix for each point. They are `apart` floats apart.
struct PointMatrices {
  Rows<float> first;
  int64_t apart;

  /// For matrices of `size` floats. An odd number of lines apart, they use different sets of the
  /// cache.
  static int64_t apart_for(int64_t size) { return room_for(size) | kLine / sizeof(float); }

  HWY_INLINE Rows<float> operator[](int64_t point) const {
    return {first.data + point * apart, first.pitch, first.panel_stride};
  }
};

/// The problem as the method sees it, with its patches numbered in row-major order.
template <int kSide>
class Patches : public ConvolutionForm {
 public:
  static constexpr int64_t kSpan = kSide + 2, kPoints = kSpan * kSpan;

  explicit Patches(const Convolving& problem);

  /// A channels-last image, and where its first patch starts.
  struct Image {
    int64_t channels, height, width, top = 0, left = 0;
  };

  /// Maps channels first..first+count-1 of some patches to points. Each patch gets a row. With
  /// `kIsInput` they are read from `input`, with the pixels around them, and otherwise from
  /// `output`. `zeros` stands in for a pixel outside the image.
  template <bool kIsInput>
  void to_points(const float* image, const float* zeros, int64_t first_patch, int64_t patches,
                 int64_t first, int64_t count, PointMatrices points) const;

  struct Corner {
    int64_t sample, y, x;
  };

  Corner corner_of(int64_t patch) const {
    return {patch / across / down, patch / across % down * kSide, patch % across * kSide};
  }

  /// The image that the window moves over, and the one that is cut into patches.
  Image input, output;
  int64_t down, across, total;  ///< The patches of one sample, and those in all.
};

/// Forward, and the gradient of src.
///
/// A task computes a block of the patches by the channels written. The points of whichever factor
/// is smaller are computed first, for all tasks to share. A task computes those of the other factor
/// in its cache, and so never writes them to memory.
template <int kSide>
class WinogradConvolution {
 public:
  static constexpr auto declines = unsuited_to_winograd;
  WinogradConvolution(const Convolving& problem, const Device& device, Arena& arena);

  void run() const;

 private:
  static constexpr int64_t kPoints = Patches<kSide>::kPoints;

  void filters_to_points(const float* weight, int64_t step, int64_t depth, int64_t column,
                         PointMatrices points) const;
  void write_patches(const VendorPointers& tensors, PointMatrices products, int64_t first_patch,
                     int64_t patches, int64_t column, int64_t columns) const;
  void run_sharing_filters(const VendorPointers& tensors) const;
  void run_sharing_patches(const VendorPointers& tensors) const;

  const Device& device_;
  Patches<kSide> patches_;
  Handover handover_;
  int64_t depth_, panels_;  // The channels that are read, and the panels of those that are written.
  bool shares_filters_;
  // The patches in a block, the blocks down the result, and the tasks.
  int64_t height_, blocks_, tasks_;
  // The floats between the matrices of the shared points, a task's own points, and its products.
  int64_t shared_apart_, own_apart_, products_apart_;
  float *zeros_, *shared_, *rooms_;
};

/// The gradient of the filters.
///
/// A task sums a block of the filters by the channels over a stretch of the patches, called a part.
/// With several parts, their results are added in order afterwards.
template <int kSide>
class WinogradFilter {
 public:
  static constexpr auto declines = unsuited_to_winograd;
  WinogradFilter(const Convolving& problem, const Device& device, Arena& arena);

  void run() const;

 private:
  static constexpr int64_t kPoints = Patches<kSide>::kPoints;

  void run_task(int64_t task, const VendorPointers& tensors, float* room) const;

  const Device& device_;
  Patches<kSide> patches_;
  Handover handover_;
  // A block is `height_` filters by `width_` channels, and there are `down_` by `across_` of them.
  int64_t height_, width_, down_, across_;
  // The patches in a part, the parts, and the patches that are mapped at once.
  int64_t part_, parts_, slice_;
  int64_t gradients_apart_, inputs_apart_, sums_apart_;
  float *zeros_, *rooms_, *partials_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
