#pragma once

#include "x86/engines/stencil/stencil_plan.h"

// Depthwise convolutions, and those with a few channels in each group, in all three directions.
//
// As matrix products these would leave most of a vector empty, since each output sums over only one
// channel or a few. So they are computed directly, as stencils. In channels-last, the lanes of a
// vector are neighbouring channels. In planes, they are neighbouring pixels.
//
// A task is a piece of one sample. A worker copies what the piece reads into its scratch memory,
// which is called staging it, with the padding written out and the dtype widened. There every tap
// is a fixed offset, whatever the layout, the stride and the dilation, so one pair of loops
// (chains.h) serves them all and tests no bounds. stencil_plan.h has the geometry, and staging.h
// the copies. The tensors are read and written once, where they lie, except that channels-last
// groups of several channels are first brought to planes by a Handover.
//
// For the gradient of the filters, a task sums over a stretch of the pieces, called a part. The
// parts are added in order afterwards.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Why the engine cannot run a problem, or null.
const char* unsuited_to_stencil(const Convolving& problem);

template <class W>
class Stencil {
 public:
  Stencil(const Convolving& problem, const Device& device, Arena& arena);

  void run() const;

 private:
  std::span<const Chain> chains_of(int64_t phase) const {
    return {chains_ + starts_[phase].chain, chains_ + starts_[phase + 1].chain};
  }
  /// The vectors of channels in a block, or the channels that a group writes.
  int64_t members_of(int64_t block) const;
  int64_t channel_of(int64_t block, int64_t member) const;
  void convolve(const VendorPointers& tensors, int64_t begin, int64_t end, W* room) const;
  void correlate(const VendorPointers& tensors, int64_t begin, int64_t end, W* room) const;
  void add_sums(int64_t block, W* sums, W* gradient) const;

  const Convolving& problem_;
  const Device& device_;
  StencilPlan plan_;
  Handover handover_;
  // The pieces in a task, the tasks of a block, and the tasks that a thread takes at once.
  int64_t part_ = 1, parts_, chunk_;
  // A worker's room has its staged images, and then a vector for each tap of each member of a
  // block.
  int64_t staged_, room_;
  Chain* chains_;
  int64_t* weights_;
  StencilPlan::Start* starts_;
  StencilPlan::SpareTap* spare_;
  W *rooms_, *partials_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
