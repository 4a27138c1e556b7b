#pragma once

#include "common/plans/convolving.h"
#include "x86/engines/tiles/tiles.h"

// Our own convolutions, in all three directions, as matrix products on the inner loop of tiles.h.
// They take any geometry, and so are what runs when oneDNN cannot be trusted with one. They work on
// channels-last f32 or f64, to which a Handover copies anything else.
//
// A tap is one position in the window: a 3 x 3 convolution has nine. Forward, a convolution is a
// product with a row for each pixel of the result, a column for each filter, and a depth of taps
// times channels. Writing that left factor out would copy the image once for each tap. But in
// channels-last, what one tap reads for one pixel is contiguous, so a pointer can stand in for it,
// and a tap in the padding points at a row of zeros. The image is then read where it lies. A task
// is a block of pixels by filters, and packs the weights a slice of the channels at a time. The
// gradient of src works in the same way, and that of the filters is described at TiledFilter.
//
// Each group is a product of its own, so groups of very few channels leave most of a vector empty.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// The problem as the tiles are to see it.
class TiledForm : public ConvolutionForm {
 public:
  static const char* declines(const Convolving& problem);
  explicit TiledForm(const Convolving& problem);

  struct Axis {
    int64_t src = 1, dst = 1, taps = 1;  ///< The extents of the two images and of the window.
    int64_t stride = 1, dilation = 1, before = 0;
  };

  /// Depth, height and width. An image with two axes has a depth of 1.
  std::array<Axis, 3> axes;
  int64_t channels, filters;  ///< Those of one group.
};

/// A place in a batch of images.
struct Pixel {
  int64_t sample, z, y, x;

  /// The pixel with this number, if pixels are counted in row-major order.
  static Pixel at(int64_t number, const std::array<int64_t, 3>& extents) {
    const int64_t line = number / extents[2];
    const int64_t plane = line / extents[1];
    return {plane / extents[0], plane % extents[0], line % extents[1], number % extents[2]};
  }

  HWY_INLINE void move_to_next_line(const std::array<int64_t, 3>& extents) {
    x = 0;
    if (++y < extents[1]) return;
    y = 0;
    if (++z < extents[0]) return;
    z = 0;
    ++sample;
  }
};

/// Forward, and the gradient of src. A pixel of the result is a row of the product, and a pointer
/// for each tap stands in for that row of the left factor, so the image is never copied.
///
/// With a stride, only some taps reach a given pixel of the gradient, and the pixels that lie a
/// whole number of strides apart are reached by the same ones. Such a set of pixels is a phase, and
/// each phase is a product of its own. The forward pass has a single phase.
template <class W>
class TiledConvolution {
 public:
  TiledConvolution(const Convolving& problem, const Device& device, Arena& arena);

  void run() const;

 private:
  struct Phase;
  struct Block;

  Phase phase(int64_t number) const;
  void list_runs(const Phase& phase, const Block& block, int64_t tap, const W* image,
                 const W** runs) const;
  void sum_block(const Phase& phase, const Block& block, const VendorPointers& tensors, int worker,
                 Rows<W> sums) const;
  void store_block(const Phase& phase, const Block& block, const VendorPointers& tensors,
                   Rows<W> sums) const;

  const Device& device_;
  TiledForm form_;
  Handover handover_;
  bool is_forward_;
  int64_t depth_, columns_;  // The channels of a group that are read, and those that are written.
  // The taps of the window, and how many of them have their weights packed at once.
  int64_t taps_, held_taps_;
  // A block has `height_` pixels and `width_` columns, and `across_` blocks cover the columns.
  // `slice_` channels are packed at once. A room is one worker's scratch memory, of `room_`
  // numbers: the packed weights, and then the sums of its block.
  int64_t phases_ = 1, height_, width_, slice_, across_, tasks_, room_;
  W *zeros_, *rooms_;
  // For each worker, the pointers into the image: one for each held tap and each row of the block.
  const W** runs_;
};

/// The gradient of the filters: grad_dst, transposed, times the windows of src. The product has a
/// row for each filter and a column for each tap and channel, and it sums over the pixels. The
/// windows are the right factor here, so they are packed, a slice of the pixels at a time.
///
/// A task is a block of the result. The result is often small, so if its blocks are too few to
/// occupy the threads, the pixels are also cut into stretches called parts. Each part has sums of
/// its own, and those are added in order afterwards.
template <class W>
class TiledFilter {
 public:
  TiledFilter(const Convolving& problem, const Device& device, Arena& arena);

  void run() const;

 private:
  void pack_windows(const W* src, int64_t pixel, int64_t column, Extents extents,
                    Rows<W> packed) const;
  void run_task(int64_t task, const VendorPointers& tensors, W* room) const;

  const Device& device_;
  TiledForm form_;
  Handover handover_;
  int64_t columns_, pixels_;
  // A block is `height_` by `width_`, and a group has `down_` by `across_` of them. A part has
  // `part_` pixels. Each worker has `room_` numbers of scratch memory in `rooms_`.
  int64_t height_, width_, down_, across_, blocks_, part_, parts_, room_;
  W *rooms_, *partials_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
