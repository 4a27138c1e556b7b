#include "common/ops/pooling/pooling.h"

#include "common/ops/pooling/global_pooling.h"
#include "x86/engines/map/map.h"
#include "x86/engines/reducer/reducer.h"
#include "x86/engines/windows/taps.h"
#include "x86/engines/windows/unpooling.h"
#include "x86/runtime/either_width.h"
#include "x86/simd/casts.h"

// Pooling with any windows, in both directions. engines/windows/taps.h cuts the image into bands of
// a few rows, one for each task, and lists the taps of each output, which are the pixels that it
// reads.
//
// Vectors run across channels, since all the channels of a pixel have the same taps. So the loops
// are the same for any geometry, and need no shuffles. They want channels-last f32 or f64. If the
// images are planes, a task transposes its band of a few planes to channels-last in the cache, and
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

/// The pixels of one input that a worker holds as channels-last W. Neighbouring bands overlap where
/// their windows do, so it has room for several, and converts only the pixels that it lacks.
template <class W>
class HeldPixels {
 public:
  HeldPixels(int64_t most_read, int64_t lanes, Arena& arena)
      : capacity_(3 * most_read), held_(arena.take<W>(capacity_, lanes)) {}

  /// `view(run, count, buffer)` gives contiguous elements as W, as `view_run` does. `planes` is
  /// scratch memory for a band.
  template <class View>
  Band<const W> read(const BandTask& task, const ConstTensorND& tensor, W* planes,
                     const View& view) {
    if (!task.planar && tensor.layout.dtype() == dtype_of<W>)
      return {tensor.as<W>() + task.offset(task.read), task.read.first, task.lanes};
    const auto [first, end, of_image] = task.read;
    if (task.plane != plane_ || first < first_ || first > end_ || end - first_ > capacity_) {
      plane_ = task.plane;
      first_ = end_ = first;
    }
    const int64_t count = end - end_;
    if (count <= 0) return {held_, first_, task.lanes};
    const ConstRun src = run_of(tensor).at(task.offset({end_, end, of_image}));
    W* const dst = held_ + (std::exchange(end_, end) - first_) * task.lanes;
    if (!task.planar) {
      view(src, count * task.lanes, dst);
    } else if (count == of_image || src.dtype == dtype_of<W>) {
      const W* const all = view(src, count * task.lanes, planes);
      transpose_words(all, of_image, task.lanes, count, dst, task.lanes);
    } else {
      for (int64_t i = 0; i < task.lanes; ++i)
        view(src.at(i * of_image), count, planes + i * count);
      transpose_words(planes, count, task.lanes, count, dst, task.lanes);
    }
    return {held_, first_, task.lanes};
  }

 private:
  int64_t capacity_;
  W* held_;
  int64_t plane_ = -1, first_ = 0, end_ = 0;
};

/// A worker's scratch memory.
template <class W>
struct Staging {
  /// Indices are as wide as values, so that one comparison selects both.
  using Index = hwy::MakeSigned<W>;

  HeldPixels<W> values_in;
  HeldPixels<Index> indices_in;
  W* values_out;
  Index* indices_out;
  W* planes;
  WeightedTap<W>* taps;

  Staging(const Banding<W>& banding, bool is_max, Arena& arena)
      : values_in(banding.most_read, banding.lanes, arena),
        indices_in(is_max && banding.is_backward ? banding.most_read : 0, banding.lanes, arena),
        values_out(arena.take<W>(banding.most_written, banding.lanes)),
        indices_out(arena.take<Index>(is_max && !banding.is_backward ? banding.most_written : 0,
                                      banding.lanes)),
        planes(arena.take<W>(banding.planar ? std::max(banding.most_read, banding.most_written) : 0,
                             banding.lanes)),
        taps(arena.take<WeightedTap<W>>(banding.most_taps)) {}
};

/// Takes a band of channels-last results to their tensor, if there is one. Where it can, it does so
/// a little at a time as they are computed, so that memory works alongside the arithmetic.
template <class T>
class Outflow {
 public:
  Outflow(const BandTask& task, const T* values, const TensorND* tensor)
      : task_(task), values_(values) {
    if (tensor == nullptr) return;
    dst_ = run_of(*tensor).at(task.offset(task.written));
    stream_ = should_stream(*tensor);
    if (!task.planar) due_ = kHelping + bytes_to_alignment(dst_.data, kLine) / size_of(dst_.dtype);
  }

  /// Says that the first `ready` elements have been computed.
  HWY_INLINE void offer(int64_t ready) {
    if (ready < due_) return;
    const int64_t end = ready - (ready - due_) % kHelping;
    store_run(values_ + done_, end - done_, dst_.at(done_), stream_);
    done_ = end;
    due_ = end + kHelping;
  }

  /// `planes` is scratch memory for the band.
  void finish(T* planes) const {
    if (dst_.data == nullptr) return;
    const auto [first, end, of_image] = task_.written;
    const int64_t count = end - first;
    const int64_t lanes = task_.lanes;
    if (!task_.planar)
      return store_run(values_ + done_, count * lanes - done_, dst_.at(done_), stream_);
    if (T* const direct = stream_ ? nullptr : dst_.as<T>())
      return transpose_words(values_, lanes, count, lanes, direct, of_image);
    transpose_words(values_, lanes, count, lanes, planes, count);
    if (count == of_image) return store_run(planes, count * lanes, dst_, stream_);
    for (int64_t i = 0; i < lanes; ++i)
      store_run(planes + i * count, count, dst_.at(i * of_image), stream_);
  }

 private:
  static constexpr int64_t kHelping = 256;

  const BandTask& task_;
  const T* values_;
  Run dst_{};
  bool stream_ = false;
  int64_t done_ = 0, due_ = INT64_MAX;
};

template <class W, class Index>
HWY_FLATTEN void pool_max(Band<const W> src, std::span<const WeightedTap<W>> taps, W* dst,
                          Index* index) {
  for_lane_groups<W, 4>(src.lanes, [=]<class At, size_t kCount>(std::array<At, kCount> at) {
    std::array<Lanes<W>, kCount> best;
    std::array<Lanes<Index>, kCount> where;
    best.fill(-std::numeric_limits<W>::infinity());
    where.fill(-1);
    // From the last tap to the first, so that the first of equals, and the first NaN, stays.
    for (size_t i = taps.size(); i-- > 0;) {
      for (size_t j = 0; j < kCount; ++j) {
        const Lanes<W> x = load(src.pixel(taps[i].pixel), at[j]);
        const auto wins = best[j] <= x || is_nan(x);
        best[j] = select(wins, x, best[j]);
        where[j] = select(wins.template as<Index>(), Lanes<Index>(taps[i].pixel), where[j]);
      }
    }
    for (size_t j = 0; j < kCount; ++j) {
      store(dst, at[j], best[j]);
      store(index, at[j], where[j]);
    }
  });
}

/// dst = the sum over the taps of `term(tap, at)`.
template <class W, class Term>
HWY_INLINE void sum_taps(int64_t lanes, std::span<const WeightedTap<W>> taps, W* dst,
                         const Term& term) {
  for_lane_groups<W, 4>(lanes, [=]<class At, size_t kCount>(std::array<At, kCount> at) {
    std::array<Lanes<W>, kCount> sums;
    sums.fill(0);
    for (const WeightedTap<W>& tap : taps) {
      for (size_t j = 0; j < kCount; ++j) sums[j] = sums[j] + term(tap, at[j]);
    }
    for (size_t j = 0; j < kCount; ++j) store(dst, at[j], sums[j]);
  });
}

/// The average, and its gradient.
template <class W>
HWY_FLATTEN void pool_weighted(Band<const W> src, std::span<const WeightedTap<W>> taps, W* dst) {
  sum_taps(src.lanes, taps, dst, [=](WeightedTap<W> tap, auto at) {
    return load(src.pixel(tap.pixel), at) * tap.weight;
  });
}

template <class W, class Index>
HWY_FLATTEN void unpool_max(Band<const W> grad, Band<const Index> index,
                            std::span<const WeightedTap<W>> taps, Index pixel, W* dst) {
  sum_taps(grad.lanes, taps, dst, [=](WeightedTap<W> tap, auto at) -> Lanes<W> {
    const auto chosen = load(index.pixel(tap.pixel), at) == pixel;
    return hn::IfThenElseZero(chosen.template as<W>().mask, load(grad.pixel(tap.pixel), at).v);
  });
}

/// Prefetches what the next band reads of a tensor, a little at each pixel of this one.
class Lookahead {
 public:
  Lookahead(const ConstTensorND* tensor, const BandTask& next, int64_t steps) {
    if (tensor == nullptr) return;
    const int64_t size = tensor->layout.element_size();
    data_ = tensor->data;
    start_ = next.offset(next.read) * size;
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

template <class W>
class WindowPooling {
 public:
  template <class Op>
  WindowPooling(const Problem<Op>& problem, const Device& device, Arena& arena)
      : device_(device),
        is_max_(problem.is_max),
        banding_(problem, std::is_same_v<Op, PoolingBackward>, arena),
        chunk_(even_chunk(device, banding_.tasks, banding_.cost)) {
    Arena one;
    static_cast<void>(Staging<W>(banding_, is_max_, one));
    staging_bytes_ = static_cast<int64_t>(one.bytes_needed());
    stagings_ = arena.take<std::byte>(workers_for(device, banding_.tasks, chunk_), staging_bytes_);
  }

  void run(const PoolingTensors& tensors) const {
    banding_.prepare();
    parallel_work(device_, banding_.tasks, chunk_, [&](int worker, int64_t begin, int64_t end) {
      Arena own({stagings_ + worker * staging_bytes_, static_cast<size_t>(staging_bytes_)});
      Staging<W> staging(banding_, is_max_, own);
      for (int64_t i = begin; i < end; ++i) {
        pool_band(tensors, banding_.task(i), banding_.task(std::min(i + 1, end - 1)), staging);
      }
      hwy::FlushStream();
    });
  }

 private:
  void pool_band(const PoolingTensors& tensors, const BandTask& task, const BandTask& next,
                 Staging<W>& staging) const {
    using Index = typename Staging<W>::Index;
    const Band<const W> from =
        staging.values_in.read(task, tensors.from, staging.planes, view_run<W>);
    Band<const Index> index{};
    if (tensors.given_index != nullptr) {
      index =
          staging.indices_in.read(task, *tensors.given_index,
                                  reinterpret_cast<Index*>(staging.planes), view_indices<Index>);
    }
    const int64_t pixels = task.written.end - task.written.first;
    Lookahead next_values(&tensors.from, next, pixels);
    Lookahead next_indices(tensors.given_index, next, pixels);
    // An output that need not be converted, turned or streamed is written where it lies.
    const Run to = run_of(tensors.to).at(task.offset(task.written));
    W* const direct = task.planar || should_stream(tensors.to) ? nullptr : to.as<W>();
    W* const values = direct != nullptr ? direct : staging.values_out;
    Outflow<W> values_out(task, values, direct == nullptr ? &tensors.to : nullptr);
    Outflow<Index> indices_out(task, staging.indices_out, tensors.wanted_index);
    banding_.for_each_pixel(
        task, staging.taps, [&](int64_t pixel, std::span<const WeightedTap<W>> taps) {
          next_values.step();
          next_indices.step();
          const int64_t offset = (pixel - task.written.first) * task.lanes;
          values_out.offer(offset);
          indices_out.offer(offset);
          if (!is_max_) return pool_weighted(from, taps, values + offset);
          if (!banding_.is_backward)
            return pool_max(from, taps, values + offset, staging.indices_out + offset);
          unpool_max(from, index, taps, static_cast<Index>(pixel), values + offset);
        });
    values_out.finish(staging.planes);
    indices_out.finish(reinterpret_cast<Index*>(staging.planes));
  }

  const Device& device_;
  bool is_max_;
  Banding<W> banding_;
  int64_t chunk_, staging_bytes_;
  std::byte* stagings_;
};

const char* unsuited_to_bands(const PoolingShape& pooling) {
  const bool fits = pooling.samples * pooling.channels == 0 ||
                    fits_32_bits(std::max(pooling.src_pixels(), pooling.dst_pixels()));
  return fits ? nullptr : "an image has 2^31 pixels or more";
}

void pool_windows(const Call<Pooling>& call) {
  if (call.out.dst.layout.empty()) return;
  call.scratch<EitherWidth<WindowPooling>>().run(
      PoolingTensors{.from = call.in.src,
                     .to = call.out.dst,
                     .wanted_index = call.out.index ? &*call.out.index : nullptr});
}

void unpool_windows(const Call<PoolingBackward>& call) {
  if (call.out.grad_src.layout.empty()) return;
  call.scratch<EitherWidth<WindowPooling>>().run(
      PoolingTensors{.from = call.in.grad_dst,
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
      {"x86.bands", kPoolingPacking, decline_if<Pooling, unsuited_to_bands>,
       reserve<x86::EitherWidth<WindowPooling>>, pool_windows}};
  return kTable;
}

template <>
KernelTable<PoolingBackward> kernel_table<PoolingBackward, Backend::x86, x86::simd::kIsa>() {
  using namespace x86::simd;
  static constexpr Kernel<PoolingBackward> kTable[] = {
      global_pooling_backward<map>("x86.map"),
      {"x86.planes", kPoolingPacking, decline_if<PoolingBackward, StackUnpooling::declines>,
       reserve<StackUnpooling>,
       [](const Call<PoolingBackward>& call) {
         call.scratch<StackUnpooling>().run(call.in.grad_dst, *call.in.index, call.out.grad_src);
       }},
      {"x86.bands", kPoolingPacking, decline_if<PoolingBackward, unsuited_to_bands>,
       reserve<x86::EitherWidth<WindowPooling>>, unpool_windows}};
  return kTable;
}

}  // namespace tenon::detail
