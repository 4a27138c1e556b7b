#include "common/ops/image/roi_pool.h"

#include <span>

#include "x86/runtime/either_width.h"
#include "x86/simd/casts.h"

// Bins are a few pixels wide, so vectors run across channels. A task takes a block of channels and
// some boxes, sorted by their sample. It stages what they cover of the image, which means to copy
// it into a slab of [pixels, channels] in the type in which it is computed. That is done once for
// all the boxes of a sample, or box by box if they are few and far apart. So one loop serves every
// dtype and both layouts, and overlapping boxes find their pixels in the cache.
//
// The gradient has no vector form, since each element goes wherever its index points. A task owns
// some channels of one sample, and adds the boxes to them in order.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

constexpr int64_t kRoiVectors = kIsa == Isa::avx512 ? 2 : 4;
template <class W>
constexpr int64_t kRoiBlock = kRoiVectors* kLanes<W>;  ///< The channels in a block.
constexpr int64_t kRoiBatch = 64;                      ///< Pixels or bins that move together.

/// The boxes, sorted by their batch index and then by their position.
class BoxesBySample {
 public:
  struct Entry {
    int64_t sample, box;

    bool operator<(const Entry& other) const {
      return sample < other.sample || (sample == other.sample && box < other.box);
    }
  };

  BoxesBySample(int64_t count, Arena& arena) : entries_(arena.take<Entry>(count)), count_(count) {}

  void sort(BoxArray boxes) const {
    for (int64_t box = 0; box < count_; ++box) entries_[box] = {boxes.sample(box), box};
    if (!std::is_sorted(entries_, entries_ + count_)) std::sort(entries_, entries_ + count_);
  }

  /// Entries begin..end-1, or only the first of them if they have several samples.
  std::span<const Entry> run_from(int64_t begin, int64_t end) const {
    const Entry last{entries_[begin].sample, INT64_MAX};
    return {entries_ + begin, std::lower_bound(entries_ + begin, entries_ + end, last)};
  }

  std::span<const Entry> of(int64_t sample) const {
    return {std::lower_bound(entries_, entries_ + count_, Entry{sample, 0}),
            std::lower_bound(entries_, entries_ + count_, Entry{sample + 1, 0})};
  }

 private:
  Entry* entries_;
  int64_t count_;
};

/// Reads some pixels and channels of a tensor into a contiguous [pixels, channels] array.
template <class W>
void load_pixels(const ConstRun& src, PlaneSteps steps, int64_t pixels, int64_t channels, W* dst) {
  const auto copy = [&]<class U>(const U* from, int64_t count, U* to) {
    copy_matrix<U>({from, steps.pixel, steps.channel}, count, channels, {to, channels, 1});
  };
  if (const W* const direct = src.as<W>()) return copy(as_bits(direct), pixels, as_bits(dst));
  std::array<uint16_t, kRoiBatch * kRoiBlock<W>> halves;
  for (int64_t done = 0; done < pixels; done += kRoiBatch) {
    const int64_t count = std::min(kRoiBatch, pixels - done);
    copy(static_cast<const uint16_t*>(src.at(done * steps.pixel).data), count, halves.data());
    load_run({halves.data(), src.dtype}, count * channels, dst + done * channels);
  }
}

/// The reverse, for at most kRoiBatch pixels, of an array whose pixels are `pitch` apart.
template <class W>
void store_pixels(const W* src, int64_t pitch, int64_t pixels, int64_t channels, const Run& dst,
                  PlaneSteps steps) {
  std::array<W, kRoiBatch * kRoiBlock<W>> narrowed;
  const void* values = src;
  if (dst.as<W>() == nullptr) {
    store_run(src, pixels * pitch, {narrowed.data(), dst.dtype}, /*stream=*/false);
    values = narrowed.data();
  }
  visit_size(size_of(dst.dtype), [&]<class U>(U) {
    const auto* const from = static_cast<const U*>(values);
    auto* const to = static_cast<U*>(dst.data);
    if (steps.channel != 1) return transpose(from, pitch, pixels, channels, to, steps.channel);
    copy_matrix<U>({from, pitch, 1}, pixels, channels, {to, steps.pixel, 1});
  });
}

struct PixelRectangle {
  PixelInterval rows, columns;

  int64_t area() const { return int64_t{rows.size()} * columns.size(); }

  /// The least that holds both.
  PixelRectangle operator|(const PixelRectangle& other) const {
    if (area() == 0 || other.area() == 0) return area() == 0 ? other : *this;
    const auto join = [](PixelInterval a, PixelInterval b) {
      return PixelInterval{std::min(a.begin, b.begin), std::max(a.end, b.end)};
    };
    return {join(rows, other.rows), join(columns, other.columns)};
  }
};

/// A staged rectangle of some channels of one sample. With fewer channels than a block has, the
/// spare lanes read on into the next pixel, and their results are dropped.
template <class W>
struct RoiSlab {
  using Index = hwy::MakeSigned<W>;

  W* data;
  int64_t channels, image_width;
  PixelRectangle held{};

  /// Writes a block of maxima, and a block of their indices.
  HWY_INLINE void pool(const PixelRectangle& bin, W* values, Index* indices) const {
    const bool is_empty = bin.area() == 0;
    std::array<Lanes<W>, kRoiVectors> best;
    std::array<Lanes<Index>, kRoiVectors> where;
    best.fill(is_empty ? 0 : -std::numeric_limits<W>::infinity());
    where.fill(is_empty ? -1 : index_of(bin.rows.begin, bin.columns.begin));
    if (!is_empty) {
      // A sum is the cheapest way to notice a NaN. Infinities of both signs only cost time.
      Lanes<W> probe{};
      for_each_pixel(bin, [&](const W* pixel, Lanes<Index> index) {
        Lanes<W> sum;
        for (int64_t v = 0; v < kRoiVectors; ++v) {
          const Lanes<W> x = load(pixel, Whole{v * kLanes<W>});
          where[v] = select((best[v] < x).template as<Index>(), index, where[v]);
          best[v] = at_least(best[v], x);
          sum = v == 0 ? x : sum + x;
        }
        probe = probe + sum;
      });
      if (HWY_UNLIKELY(!(probe == probe).all())) return pool_with_nans(bin, values, indices);
    }
    for (int64_t v = 0; v < kRoiVectors; ++v) {
      store(values, Whole{v * kLanes<W>}, best[v]);
      store(indices, Whole{v * kLanes<W>}, where[v]);
    }
  }

 private:
  HWY_INLINE Index index_of(int64_t y, int64_t x) const {
    return static_cast<Index>(y * image_width + x);
  }

  /// Calls `f(its channels, its index)`.
  template <class F>
  HWY_INLINE void for_each_pixel(const PixelRectangle& bin, const F& f) const {
    const int64_t pitch = held.columns.size() * channels;
    const W* row = data + (bin.rows.begin - held.rows.begin) * pitch +
                   (bin.columns.begin - held.columns.begin) * channels;
    for (int64_t y = bin.rows.begin; y < bin.rows.end; ++y, row += pitch) {
      Lanes<Index> index = index_of(y, bin.columns.begin);
      for (int64_t x = 0; x < bin.columns.size(); ++x, index = index + 1)
        f(row + x * channels, index);
    }
  }

  HWY_NOINLINE void pool_with_nans(const PixelRectangle& bin, W* values, Index* indices) const {
    for (int64_t lane = 0; lane < kRoiBlock<W>; lane += kLanes<W>) {
      Lanes<W> best = -std::numeric_limits<W>::infinity();
      Lanes<Index> where = index_of(bin.rows.begin, bin.columns.begin);
      for_each_pixel(bin, [&](const W* pixel, Lanes<Index> index) {
        const Lanes<W> x = load(pixel, Whole{lane});
        const Truths<W> beats = !(x <= best) && !is_nan(best);
        where = select(beats.template as<Index>(), index, where);
        best = select(beats, x, best);
      });
      store(values, Whole{lane}, best);
      store(indices, Whole{lane}, where);
    }
  }
};

template <class W>
class RoiPooler {
 public:
  RoiPooler(const BoxPooling& pooling, const Device& device, Arena& arena)
      : pooling_(pooling),
        blocks_(ceil_div(pooling.channels, kBlock)),
        room_(room_for((pooling.samples == 0 ? 0 : pooling.pixels()) *
                           std::min(pooling.channels, kBlock) +
                       kBlock)),
        parts_(parts_for(device)),
        order_(pooling.boxes, arena),
        grids_(arena.take<BinGrid<W>>(pooling.boxes)),
        slabs_(arena.take<W>(workers_for(device, blocks_ * parts_, 1), room_)) {}

  void run(const Call<RoiPool>& call) const {
    const BoxArray boxes{call.in.boxes};
    order_.sort(boxes);
    for (int64_t box = 0; box < pooling_.boxes; ++box) {
      grids_[box] = BinGrid<W>::of(pooling_, boxes.sample(box), boxes.corners<W>(box),
                                   static_cast<W>(call.param.spatial_scale));
    }
    const int64_t tasks = blocks_ * parts_;
    const int64_t share = ceil_div(pooling_.boxes, std::max<int64_t>(parts_, 1));
    const int64_t chunk = even_chunk(call.device, tasks, share * pooling_.bins() * kBinCost);
    parallel_work(call.device, tasks, chunk, [&](int worker, int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t channel = task % blocks_ * kBlock;
        const RoiSlab<W> slab{slabs_ + worker * room_,
                              std::min(kBlock, pooling_.channels - channel), pooling_.width};
        const int64_t last = std::min((task / blocks_ + 1) * share, pooling_.boxes);
        for (int64_t first = task / blocks_ * share; first < last;) {
          const Entries entries = order_.run_from(first, last);
          pool_sample(call, entries, channel, slab);
          first += std::ssize(entries);
        }
      }
    });
  }

 private:
  using Entries = std::span<const BoxesBySample::Entry>;
  static constexpr int64_t kBlock = kRoiBlock<W>;
  static constexpr int64_t kBinCost = 512;

  /// Into how many parts the boxes are cut. Each part stages for itself, so they are few. Where
  /// slabs are large, all of them together are to be no larger than the image.
  int64_t parts_for(const Device& device) const {
    if (blocks_ == 0) return 0;
    const bool is_large = room_ > (1 << 20);
    const int64_t threads = device.info.threads;
    const int64_t wanted = threads == 1 ? 1 : ceil_div(2 * threads, blocks_);
    return std::min(
        {wanted, pooling_.boxes, is_large ? std::max<int64_t>(pooling_.samples, 1) : INT64_MAX});
  }

  PixelRectangle covered_by(int64_t box) const {
    return {grids_[box].rows.cover(0, pooling_.bins_down),
            grids_[box].columns.cover(0, pooling_.bins_across)};
  }

  /// The boxes all have the same batch index.
  void pool_sample(const Call<RoiPool>& call, Entries entries, int64_t channel,
                   RoiSlab<W> slab) const {
    PixelRectangle all{};
    int64_t one_by_one = 0;
    for (const auto& [sample, box] : entries) {
      all = all | covered_by(box);
      one_by_one = std::min(one_by_one + covered_by(box).area(), pooling_.pixels());
    }
    const bool together = all.area() <= one_by_one;
    if (together) stage(call.in.src, entries[0].sample, channel, all, slab);
    for (const auto& [sample, box] : entries) {
      if (!together) stage(call.in.src, sample, channel, covered_by(box), slab);
      pool_box(slab, box, channel, call.out);
    }
  }

  void stage(const ConstTensorND& src, int64_t sample, int64_t channel,
             const PixelRectangle& wanted, RoiSlab<W>& slab) const {
    slab.held = wanted;
    if (wanted.area() == 0) return;
    const auto steps = PlaneSteps::of(pooling_, pooling_.pixels());
    const ConstRun plane =
        run_of(src).at(sample * pooling_.channels * pooling_.pixels() + channel * steps.channel);
    const int64_t width = wanted.columns.size();
    const int64_t rows_at_once = width == pooling_.width ? wanted.rows.size() : 1;
    for (int64_t y = 0; y < wanted.rows.size(); y += rows_at_once) {
      const int64_t pixel = (wanted.rows.begin + y) * pooling_.width + wanted.columns.begin;
      load_pixels(plane.at(pixel * steps.pixel), steps, rows_at_once * width, slab.channels,
                  slab.data + y * width * slab.channels);
    }
    std::fill_n(slab.data + wanted.area() * slab.channels, kBlock, 0);
  }

  HWY_NOINLINE void pool_box(const RoiSlab<W> slab, int64_t box, int64_t channel,
                             const OutputsOf<RoiPool>& out) const {
    alignas(kLine) std::array<W, kRoiBatch * kBlock> values;
    alignas(kLine) std::array<typename RoiSlab<W>::Index, kRoiBatch * kBlock> indices;
    const BinGrid<W> grid = grids_[box];
    const int64_t bins = pooling_.bins();
    const auto steps = PlaneSteps::of(pooling_, bins);
    int64_t row = 0;
    int64_t column = 0;
    for (int64_t done = 0; done < bins; done += kRoiBatch) {
      const int64_t count = std::min(kRoiBatch, bins - done);
      for (int64_t i = 0; i < count; ++i) {
        slab.pool({grid.rows[row], grid.columns[column]}, &values[i * kBlock],
                  &indices[i * kBlock]);
        if (++column == pooling_.bins_across) column = 0, ++row;
      }
      const int64_t at =
          box * pooling_.channels * bins + channel * steps.channel + done * steps.pixel;
      store_pixels(values.data(), kBlock, count, slab.channels, run_of(out.dst).at(at), steps);
      if (!out.index) continue;
      store_pixels(indices.data(), kBlock, count, slab.channels, run_of(*out.index).at(at), steps);
    }
  }

  const BoxPooling& pooling_;
  int64_t blocks_, room_, parts_;
  BoxesBySample order_;
  BinGrid<W>* grids_;
  W* slabs_;
};

/// A task sums a group of channels, in the order of axes that the tensors have.
template <class W>
class RoiUnpooler {
 public:
  RoiUnpooler(const BoxPooling& pooling, const Device& device, Arena& arena)
      : pooling_(pooling),
        group_(group_for(pooling)),
        groups_(ceil_div(pooling.channels, group_)),
        tasks_(pooling.pixels() == 0 ? 0 : pooling.samples * groups_),
        is_direct_(!pooling.channels_last && pooling.dtype == dtype_of<W>),
        room_(is_direct_ ? 0 : room_for(pooling.pixels() * group_)),
        order_(pooling.boxes, arena),
        slabs_(arena.take<W>(workers_for(device, tasks_, 1), room_)) {}

  void run(const Call<RoiPoolBackward>& call) const {
    if (tasks_ == 0) return;
    order_.sort({call.in.boxes});
    const int64_t terms = pooling_.boxes / pooling_.samples * pooling_.bins();
    const int64_t chunk =
        even_chunk(call.device, tasks_, group_ * (pooling_.pixels() + 4 * terms) * 4);
    parallel_work(call.device, tasks_, chunk, [&](int worker, int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task)
        sum_group(call, task / groups_, task % groups_ * group_, slabs_ + worker * room_);
    });
  }

 private:
  /// Planes are taken as many at a time as fit the cache.
  static int64_t group_for(const BoxPooling& pooling) {
    const int64_t planes = (32 << 10) / std::max<int64_t>(pooling.pixels(), 1);
    const int64_t wanted = pooling.channels_last ? kRoiBlock<W> : std::min<int64_t>(planes, 16);
    return std::max<int64_t>(std::min(wanted, pooling.channels), 1);
  }

  void sum_group(const Call<RoiPoolBackward>& call, int64_t sample, int64_t channel,
                 W* slab) const {
    const int64_t pixels = pooling_.pixels();
    const int64_t bins = pooling_.bins();
    const int64_t channels = std::min(group_, pooling_.channels - channel);
    const auto steps = PlaneSteps::of(pooling_, pixels);
    const Run dst =
        run_of(call.out.grad_src).at(sample * pooling_.channels * pixels + channel * steps.channel);
    W* const sums = is_direct_ ? dst.as<W>() : slab;
    std::fill_n(sums, channels * pixels, 0);

    const ConstRun grad = run_of(call.in.grad_dst);
    const int32_t* const index = call.in.index.as<int32_t>();
    for (const auto& entry : order_.of(sample)) {
      const int64_t first = entry.box * pooling_.channels * bins;
      if (pooling_.channels_last) {
        for (int64_t bin = 0; bin < bins; ++bin) {
          const int64_t at = first + bin * pooling_.channels + channel;
          add(grad.at(at), index + at, channels, sums, {channels, 1});
        }
      } else {
        for (int64_t c = 0; c < channels; ++c) {
          const int64_t at = first + (channel + c) * bins;
          add(grad.at(at), index + at, bins, sums + c * pixels, {1, 0});
        }
      }
    }

    if (is_direct_) return;
    if (!pooling_.channels_last) return store_run(sums, channels * pixels, dst, /*stream=*/false);
    for (int64_t done = 0; done < pixels; done += kRoiBatch) {
      store_pixels(sums + done * channels, channels, std::min(kRoiBatch, pixels - done), channels,
                   dst.at(done * steps.pixel), steps);
    }
  }

  /// Adds element i of `grad` to pixel `index[i]` and channel i of `sums`.
  HWY_INLINE void add(const ConstRun& grad, const int32_t* index, int64_t count, W* sums,
                      PlaneSteps steps) const {
    const int64_t pixels = pooling_.pixels();
    std::array<W, kRoiBatch> widened;
    for (int64_t done = 0; done < count; done += kRoiBatch) {
      const int64_t n = std::min(kRoiBatch, count - done);
      const W* const terms = view_run(grad.at(done), n, widened.data());
      for (int64_t i = 0; i < n; ++i) {
        const int64_t pixel = index[done + i];
        if (is_inside(pixel, pixels))
          sums[pixel * steps.pixel + (done + i) * steps.channel] += terms[i];
      }
    }
  }

  const BoxPooling& pooling_;
  int64_t group_, groups_, tasks_;
  bool is_direct_;  // Whether it sums in grad_src itself.
  int64_t room_;
  BoxesBySample order_;
  W* slabs_;
};

template <class Op, template <class> class Engine>
constexpr Kernel<Op> roi_kernel(std::string_view name) {
  return {name, kRoiPoolPacking, nullptr, reserve<EitherWidth<Engine>>, [](const Call<Op>& call) {
            call.template scratch<EitherWidth<Engine>>().run(call);
            check_batch_indices(call.problem.rule, call.in.boxes);
          }};
}

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<RoiPool> kernel_table<RoiPool, Backend::x86, x86::simd::kIsa>() {
  using namespace x86::simd;
  static constexpr Kernel<RoiPool> kTable[] = {roi_kernel<RoiPool, RoiPooler>("x86.slabs")};
  return kTable;
}

template <>
KernelTable<RoiPoolBackward> kernel_table<RoiPoolBackward, Backend::x86, x86::simd::kIsa>() {
  using namespace x86::simd;
  static constexpr Kernel<RoiPoolBackward> kTable[] = {
      roi_kernel<RoiPoolBackward, RoiUnpooler>("x86.planes")};
  return kTable;
}

}  // namespace tenon::detail
