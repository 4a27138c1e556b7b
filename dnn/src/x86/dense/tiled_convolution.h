#pragma once

#include "common/dense/convolution.h"
#include "x86/dense/tiles.h"

// Our own convolutions, as products of tiles. They work on channels-last f32, with one group and
// two spatial axes, and a Handover brings anything else to that.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

inline constexpr int64_t kMostTaps = 64;

/// The problem as the tiles are to see it.
class TiledForm : public ConvolutionForm {
 public:
  static const char* declines(const Convolving& problem);
  explicit TiledForm(const Convolving& problem);
};

/// Forward, and the gradient of src. A pixel of the result is a row of the product, and a pointer
/// for each tap stands in for that row of the left factor, so the image is never copied.
///
/// With a stride, the pixels of the gradient fall into phases, each with its own subset of the
/// taps.
class TiledConvolution {
 public:
  static constexpr auto declines = TiledForm::declines;
  TiledConvolution(const Convolving& problem, const Device& device, Arena& arena);

  void run() const;

 private:
  struct Phase;
  struct Block;

  Phase phase(int64_t i) const;
  void list_runs(const Phase& phase, const Block& block, const float* image,
                 const float** runs) const;
  void run_block(const Phase& phase, const Block& block, const VendorPointers& tensors,
                 int worker) const;

  const Device& device_;
  TiledForm form_;
  Handover handover_;
  int64_t depth_, columns_,
      taps_;  // The channels that are read, those that are written, and the window.
  int64_t phases_, height_, width_, slice_, down_, across_, tasks_, room_;
  float *zeros_, *rooms_;
  const float** runs_;
};

/// The gradient of the filters: grad_dst, transposed, times the windows of src. If it has few
/// blocks, the pixels are cut into parts, whose sums are added in order afterwards.
class TiledFilter {
 public:
  static constexpr auto declines = TiledForm::declines;
  TiledFilter(const Convolving& problem, const Device& device, Arena& arena);

  void run() const;

 private:
  void pack_windows(const float* src, int64_t pixel, int64_t column, Extents extents,
                    Rows packed) const;
  void run_task(int64_t task, const VendorPointers& tensors, float* room) const;

  const Device& device_;
  TiledForm form_;
  Handover handover_;
  int64_t rows_, columns_, pixels_;
  int64_t height_, width_, down_, across_, part_, parts_, room_;
  float *rooms_, *partials_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
