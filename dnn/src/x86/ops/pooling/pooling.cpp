#include "common/ops/pooling/pooling.h"

#include "x86/runtime/tuned.h"

#include "common/ops/pooling/global_pooling.h"
#include "x86/engines/map/map.h"
#include "x86/engines/reducer/reducer.h"
#include "x86/engines/windows/taps.h"
#include "x86/engines/windows/unpooling.h"
#include "x86/simd/casts.h"

// Pooling with any windows, in both directions. engines/windows/taps.h cuts the image into bands of
// a few rows, one for each task, and lists the taps of each output, which are the pixels that it
// reads.
//
// Vectors run across channels, since all the channels of a pixel have the same taps. So the loops
// are the same for any geometry, and need no shuffles. They want channels-last f32. If the images
// are planes, a task transposes its band of a few planes to channels-last in the cache, and
// transposes the result back. While it computes one band it prefetches the next.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// A band in channels-last: the pixels of an image from `first` on, each with `lanes` channels.
template <class W>
struct Band {
  W* data;
  int64_t first, lanes;

  HWY_INLINE W* pixel(int64_t i) const { return data + (i - first) * lanes; }
};

/// A worker's scratch memory, with the copies that bring a band into it and write one out.
class Staging {
 public:
  Staging(const Banding& banding, Arena& arena)
      : values_in(arena.take<float>(banding.most_read, banding.lanes)),
        values_out(arena.take<float>(banding.most_written, banding.lanes)),
        indices(arena.take<int32_t>(banding.is_backward ? banding.most_read : banding.most_written,
                                    banding.lanes)),
        taps(arena.take<Tap>(banding.most_taps)),
        planes_(arena.take<float>(
            banding.planar ? std::max(banding.most_read, banding.most_written) : 0, banding.lanes)),
        planar_(banding.planar) {}

  /// Gives some pixels as channels-last W, in `buffer` unless they can be used where they lie.
  /// `load(offset in the tensor, count, buffer)` gives contiguous elements as W in the same way.
  template <class W, class Load>
  Band<const W> read(const Banding::Task& task, const Banding::Pixels& pixels, W* buffer,
                     const Load& load) const {
    const int64_t count = pixels.end - pixels.first;
    if (!planar_)
      return {load(pixels.offset(task), count * task.lanes, buffer), pixels.first, task.lanes};
    auto* const planes = reinterpret_cast<W*>(planes_);
    const W* const first = load(pixels.offset(task), count, planes);
    for (int64_t i = 1; i < task.lanes && first == planes; ++i) {
      load(pixels.offset(task) + i * pixels.of_image, count, planes + i * count);
    }
    transpose_words(first, first == planes ? count : pixels.of_image, task.lanes, count, buffer,
                    task.lanes);
    return {buffer, pixels.first, task.lanes};
  }

  template <class W>
  void write(const Banding::Task& task, const Banding::Pixels& pixels, const W* values,
             const TensorND& tensor) const {
    const int64_t count = pixels.end - pixels.first;
    const Run dst = run_of(tensor).at(pixels.offset(task));
    const bool stream = should_stream(tensor);
    if (!planar_) return store_run(values, count * task.lanes, dst, stream);
    auto* const planes = reinterpret_cast<W*>(planes_);
    transpose_words(values, task.lanes, count, task.lanes, planes, count);
    if (count == pixels.of_image) return store_run(planes, count * task.lanes, dst, stream);
    for (int64_t i = 0; i < task.lanes; ++i) {
      store_run(planes + i * count, count, dst.at(i * pixels.of_image), stream);
    }
  }

  float *values_in, *values_out;
  int32_t* indices;
  Tap* taps;

 private:
  float* planes_;
  bool planar_;
};

/// Covers `lanes` channels with calls of `body(array of places)`. The array has four vectors where
/// it can, so that the address of a tap is computed once for all four.
template <class Body>
HWY_INLINE void for_lane_groups(int64_t lanes, const Body& body) {
  constexpr int64_t kEach = kLanes<float>;
  int64_t i = 0;
  for (; i + 4 * kEach <= lanes; i += 4 * kEach) {
    body(std::array{Whole{i}, Whole{i + kEach}, Whole{i + 2 * kEach}, Whole{i + 3 * kEach}});
  }
  for_lanes(lanes - i, [&](auto at) {
    at.i += i;
    body(std::array{at});
  });
}

HWY_FLATTEN void pool_max(Band<const float> src, std::span<const Tap> taps, float* dst,
                          int32_t* index) {
  for_lane_groups(src.lanes, [=]<class At, size_t kCount>(std::array<At, kCount> at) {
    std::array<Floats, kCount> best;
    std::array<Ints, kCount> where;
    best.fill(-std::numeric_limits<float>::infinity());
    where.fill(-1);
    // From the last tap to the first, so that the first of equals, and the first NaN, stays.
    for (size_t i = taps.size(); i-- > 0;) {
      for (size_t j = 0; j < kCount; ++j) {
        const Floats x = load(src.pixel(taps[i].pixel), at[j]);
        const auto wins = best[j] <= x || is_nan(x);
        best[j] = select(wins, x, best[j]);
        where[j] = select(wins.template as<int32_t>(), Ints(taps[i].pixel), where[j]);
      }
    }
    for (size_t j = 0; j < kCount; ++j) {
      store(dst, at[j], best[j]);
      store(index, at[j], where[j]);
    }
  });
}

/// dst = the sum over the taps of `term(tap, at)`.
template <class Term>
HWY_INLINE void sum_taps(int64_t lanes, std::span<const Tap> taps, float* dst, const Term& term) {
  for_lane_groups(lanes, [=]<class At, size_t kCount>(std::array<At, kCount> at) {
    std::array<Floats, kCount> sums;
    sums.fill(0);
    for (const Tap& tap : taps) {
      for (size_t j = 0; j < kCount; ++j) sums[j] = sums[j] + term(tap, at[j]);
    }
    for (size_t j = 0; j < kCount; ++j) store(dst, at[j], sums[j]);
  });
}

/// The average, and its gradient.
HWY_FLATTEN void pool_weighted(Band<const float> src, std::span<const Tap> taps, float* dst) {
  sum_taps(src.lanes, taps, dst,
           [=](Tap tap, auto at) { return load(src.pixel(tap.pixel), at) * tap.weight; });
}

HWY_FLATTEN void unpool_max(Band<const float> grad, Band<const int32_t> index,
                            std::span<const Tap> taps, int32_t pixel, float* dst) {
  sum_taps(grad.lanes, taps, dst, [=](Tap tap, auto at) -> Floats {
    const auto chosen = load(index.pixel(tap.pixel), at) == pixel;
    return hn::IfThenElseZero(chosen.template as<float>().mask, load(grad.pixel(tap.pixel), at).v);
  });
}

/// Prefetches what the next band reads of a tensor, a little at each pixel of this one.
class Lookahead {
 public:
  Lookahead(const ConstTensorND* tensor, const Banding::Task& next, int64_t steps) {
    if (tensor == nullptr) return;
    const int64_t size = tensor->layout.element_size();
    data_ = tensor->data;
    start_ = next.read.offset(next) * size;
    length_ = (next.read.end - next.read.first) * (next.planar ? 1 : next.lanes) * size;
    pitch_ = next.read.of_image * size;
    runs_ = next.planar ? next.lanes : 1;
    each_ = ceil_div(runs_ * ceil_div(length_, kLine), std::max<int64_t>(steps, 1));
  }

  HWY_INLINE void step() {
    for (int64_t i = 0; i < each_ && runs_ > 0; ++i) {
      prefetch(data_, start_ + done_);
      if ((done_ += kLine) < length_) continue;
      done_ = 0;
      start_ += pitch_;
      --runs_;
    }
  }

 private:
  const void* data_ = nullptr;
  int64_t start_ = 0, length_ = 0, pitch_ = 0, done_ = 0;  // In bytes.
  int64_t runs_ = 0, each_ = 0;
};

/// The tensors of either direction. At most one has an index.
struct PoolingTensors {
  const ConstTensorND& from;
  const TensorND& to;
  const ConstTensorND* given_index = nullptr;
  const TensorND* wanted_index = nullptr;
};

class WindowPooling {
 public:
  template <class Op>
  WindowPooling(const Problem<Op>& problem, const Device& device, Arena& arena)
      : device_(device),
        is_max_(problem.is_max),
        banding_(problem, std::is_same_v<Op, PoolingBackward>, arena) {
    Arena one;
    static_cast<void>(Staging(banding_, one));
    staging_bytes_ = static_cast<int64_t>(one.bytes_needed());
    stagings_ =
        arena.take<std::byte>(workers_for(device, banding_.tasks, banding_.chunk), staging_bytes_);
  }

  void run(const PoolingTensors& tensors) const {
    banding_.prepare();
    parallel_work(
        device_, banding_.tasks, banding_.chunk, [&](int worker, int64_t begin, int64_t end) {
          Arena own({stagings_ + worker * staging_bytes_, static_cast<size_t>(staging_bytes_)});
          const Staging staging(banding_, own);
          for (int64_t i = begin; i < end; ++i) {
            pool_band(tensors, banding_.task(i), banding_.task(std::min(i + 1, end - 1)), staging);
          }
          hwy::FlushStream();
        });
  }

 private:
  void pool_band(const PoolingTensors& tensors, const Banding::Task& task,
                 const Banding::Task& next, const Staging& staging) const {
    const Band<const float> from = staging.read(
        task, task.read, staging.values_in, [&](int64_t offset, int64_t n, float* buffer) {
          return view_run(run_of(tensors.from).at(offset), n, buffer);
        });
    Band<const int32_t> index{};
    if (tensors.given_index != nullptr) {
      index = staging.read(
          task, task.read, staging.indices, [&](int64_t offset, int64_t n, int32_t* buffer) {
            return narrow_index(run_of(*tensors.given_index).at(offset), n, buffer);
          });
    }
    const int64_t pixels = task.written.end - task.written.first;
    Lookahead next_values(&tensors.from, next, pixels);
    Lookahead next_indices(tensors.given_index, next, pixels);
    banding_.for_each_pixel(task, staging.taps, [&](int64_t pixel, std::span<const Tap> taps) {
      next_values.step();
      next_indices.step();
      const int64_t offset = (pixel - task.written.first) * task.lanes;
      float* const to = staging.values_out + offset;
      if (!is_max_) return pool_weighted(from, taps, to);
      if (!banding_.is_backward) return pool_max(from, taps, to, staging.indices + offset);
      unpool_max(from, index, taps, static_cast<int32_t>(pixel), to);
    });
    staging.write(task, task.written, staging.values_out, tensors.to);
    if (tensors.wanted_index != nullptr) {
      staging.write(task, task.written, staging.indices, *tensors.wanted_index);
    }
  }

  const Device& device_;
  bool is_max_;
  Banding banding_;
  int64_t staging_bytes_;
  std::byte* stagings_;
};

const char* unsuited_to_bands(const PoolingShape& pooling) {
  if (const char* reason = too_wide(pooling.dtype)) return reason;
  const bool fits = pooling.samples * pooling.channels == 0 ||
                    fits_32_bits(std::max(pooling.src_pixels(), pooling.dst_pixels()));
  return fits ? nullptr : "an image has 2^31 pixels or more";
}

void pool_windows(const Call<Pooling>& call) {
  if (call.out.dst.layout.empty()) return;
  call.scratch<WindowPooling>().run({.from = call.in.src,
                                     .to = call.out.dst,
                                     .wanted_index = call.out.index ? &*call.out.index : nullptr});
}

void unpool_windows(const Call<PoolingBackward>& call) {
  if (call.out.grad_src.layout.empty()) return;
  call.scratch<WindowPooling>().run({.from = call.in.grad_dst,
                                     .to = call.out.grad_src,
                                     .given_index = call.in.index ? &*call.in.index : nullptr});
}

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<Pooling> kernel_table<Pooling, Backend::x86, x86::simd::kIsa>() {
  using namespace x86::simd;
  static constexpr Kernel<Pooling> kTable[] = {
      GlobalPooling<Reducer>::kernel("x86.fold"),
      {"x86.bands", kPoolingPacking, decline_if<Pooling, unsuited_to_bands>, reserve<WindowPooling>,
       pool_windows}};
  return kTable;
}

template <>
KernelTable<PoolingBackward> kernel_table<PoolingBackward, Backend::x86, x86::simd::kIsa>() {
  using namespace x86::simd;
  static constexpr Kernel<PoolingBackward> kTable[] = {
      global_pooling_backward<map>("x86.map"),
      {"x86.planes", kPoolingPacking, decline_if<PoolingBackward, PlaneUnpooling::declines>,
       reserve<PlaneUnpooling>,
       [](const Call<PoolingBackward>& call) {
         call.scratch<PlaneUnpooling>().run(call.in.grad_dst, *call.in.index, call.out.grad_src);
       }},
      {"x86.bands", kPoolingPacking, decline_if<PoolingBackward, unsuited_to_bands>,
       reserve<WindowPooling>, unpool_windows}};
  return kTable;
}

}  // namespace tenon::detail
