#pragma once

#include "x86/engines/sampler/point_block.h"

// The engine that runs a Sampling: it interpolates images at given points, or gives the gradients.
// It finds the taps of a block of points (point_block.h), and applies them to a slab (blend.h). A
// slab is some neighbouring channels of one group of one image.
//
// A slab that lies in planes is turned first, so that its channels lie side by side. It is narrow
// enough to stay in the cache then, if the image is not large. Where there are slabs enough, each
// thread takes whole ones. Otherwise all are turned beforehand, and threads share the blocks. If
// there are too few points or channels to pay for turning, each plane is sampled where it lies
// (planes.h).
//
// For the image's gradient, a thread adds up a slab in the order of the points. Where slabs are too
// few, threads share one by bands of pixels, and skip the blocks that do not reach their band.
// Every pixel still gets its terms in the same order, so the bits do not depend on the threads.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// How the channels of a Sampling are cut into slabs, and its points into blocks.
struct SlabCut {
  struct Slab {
    int64_t set, part;  ///< Its set of points, and which of that set's slabs it is.
    int64_t image, first_channel, channels;
  };

  SlabCut(const Sampling& job, int64_t most_channels);
  Slab slab(const Sampling& job, int64_t i) const;

  int64_t width;  ///< The channels in a slab, but for the last of a group.
  int64_t pitch;  ///< Of a slab's rows in scratch memory.
  int64_t parts, slabs;
  int64_t block, blocks;  ///< The points in a block, and the blocks in a set.
};

template <class W>
class Sampler {
 public:
  Sampler(const Sampling& job, const Device& device, Arena& arena);
  void run() const;

 private:
  using Slab = SlabCut::Slab;

  /// One thread's scratch memory.
  struct Worker {
    PointBlock<W> points;
    std::array<W, 16 << 10> values;
  };

  /// One block of points in one slab.
  struct Task {
    Worker& worker;
    const Slab& slab;
    int64_t first, count;
  };

  /// The pixels of a slab of the image's gradient that one thread adds up.
  struct Band {
    Worker& worker;
    Slab slab;
    PixelRange pixels;
  };

  bool reads_planes() const { return !job_.channels_last && !turns_image_; }
  bool sums_in_place() const;
  bool shares_slabs(const SlabCut& cut) const;
  int64_t cost_of_block(const SlabCut& cut) const;
  ChannelRows<W> slab_rows(const SlabCut& cut, int64_t buffer) const;

  TapTable<W> locate(const Task& task) const;
  ChannelRows<const W> grad_rows(const SlabCut& cut, const Task& task) const;
  void store_rows(ChannelRows<const W> rows, const TensorND& dst, const Slab& slab, int64_t length,
                  int64_t first, int64_t count) const;

  /// Calls `body(task, the slab of the image)` for all of them, in parallel.
  void read_image(FunctionRef<void(const Task&, PixelRows)> body) const;
  void turn_image(int64_t slab, int64_t first, int64_t count, int64_t buffer) const;
  void sample(const Task& task, PixelRows image) const;
  void find_dots(const Task& task, PixelRows image) const;
  void differentiate(const Task& task, PixelRows image) const;
  void add_parts(const TensorND& dst, W* parts, int64_t length) const;

  void spread() const;
  void find_reaches() const;
  PixelRange band_of(int64_t set, int64_t band, int64_t bands) const;
  void for_blocks_in(const Band& band, FunctionRef<void(const Task&)> f) const;
  void spread_to_planes(const Band& band) const;
  void spread_band(const Band& band, int64_t buffer) const;

  const Sampling& job_;
  const Device& device_;
  bool turns_image_;
  SlabCut reading_, spreading_;
  Worker* workers_ = nullptr;
  W* buffers_ = nullptr;  // Each holds a slab: of the image, or later of its gradient.
  /// What each slab of a set gives to the gradients for the points, if there are several.
  W *coordinate_parts_ = nullptr, *factor_parts_ = nullptr;
  PixelRange* reaches_ = nullptr;  // For each block of each set.
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
