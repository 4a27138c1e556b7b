#pragma once

#include "x86/engines/stencil/stencil_plan.h"

// Depthwise convolutions of channels-last images with few taps, such as 3 x 3, in all three
// directions.
//
// With so little arithmetic, memory is the limit, and staging the pixels as stencil.h does would
// cost more than it saves. So this reads the input where it lies, and writes each output pixel
// once, through all its channels, in the order of memory. A pixel has a short list of the taps that
// reach it, which leaves out the padding. stencil_plan.h defines the input and the output of each
// direction.
//
// A task is some rows of the output. For the gradient of the filters, such a stretch of rows is
// called a part. Each has sums of its own, and those are added in order afterwards.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Why the method cannot run a problem, or null.
const char* unsuited_to_pixels(const Convolving& problem);

template <class W>
class Pixelwise {
 public:
  Pixelwise(const Convolving& problem, const Device& device, Arena& arena);

  void run() const;

 private:
  template <class T>
  void convolve_row(const VendorPointers& tensors, int64_t row, int64_t first, int64_t end,
                    bool streams) const;
  template <class T>
  void correlate_row(const VendorPointers& tensors, int64_t row, int64_t first, int64_t end,
                     W* sums) const;
  /// Calls `f(row, first column, end column)` for pixels begin..end-1 of the output.
  template <class F>
  void for_each_row(int64_t begin, int64_t end, const F& f) const;

  const Convolving& problem_;
  const Device& device_;
  ConvolutionForm form_;
  Handover handover_;
  StencilAxis down_, along_;
  // The channels, the pixels of the output in all samples, and those in a part.
  int64_t channels_, pixels_, part_;
  W *partials_, *bias_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
