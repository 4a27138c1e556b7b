#include "x86/engines/sampler/sampler.h"

#include <numeric>

#include "x86/engines/sampler/planes.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// Whether planes.h can read the image where it lies.
bool has_wide_planes(const Sampling& job) {
  return !is_half(job.dtype) && job.pixels() > 1 && (!job.channels_last || job.all_channels() == 1);
}

/// Whether the image lies in planes, and is tapped often enough to pay for turning them.
bool is_worth_turning(const Sampling& job) {
  return !job.channels_last && job.points >= job.pixels() / (2 * job.taps());
}

/// The same for reading it. Wide planes are read quite fast where they lie, so they are turned only
/// for several taps, if they fill whole vectors and stay in the last cache.
bool is_worth_reading_turned(const Sampling& job) {
  constexpr int64_t kMostCachedPixels = (8 << 20) / kLine;
  if (job.channels_last || !has_wide_planes(job)) return is_worth_turning(job);
  return job.side() > 1 && job.channels * size_of(job.dtype) >= 32 &&
         job.pixels() <= kMostCachedPixels && job.points >= job.pixels() / job.taps();
}

/// The channels in a slab of planes: two cache lines of them, if that stays in the second level.
int64_t turned_channels(const Sampling& job) {
  const int64_t lines = job.pixels() <= (512 << 10) / (2 * kLine) ? 2 : 1;
  return lines * kLine / size_of(wide_dtype(job.dtype));
}

/// Where element `first` of a slab lies, in a tensor that has `length` pixels or points.
template <class Void>
BasicRun<Void> start_of_slab(const Sampling& job, const BasicTensor<Void>& tensor,
                             const SlabCut::Slab& slab, int64_t length, int64_t first) {
  const int64_t channels = job.all_channels();
  return run_of(tensor).at(job.channels_last
                               ? (slab.image * length + first) * channels + slab.first_channel
                               : (slab.image * channels + slab.first_channel) * length + first);
}

/// Calls `f(first row, elements)` for each contiguous stretch of some rows.
template <class F>
HWY_INLINE void for_row_stretches(int64_t rows, int64_t channels, int64_t pitch, const F& f) {
  if (channels == pitch) return f(int64_t{0}, rows * channels);
  for (int64_t i = 0; i < rows; ++i) f(i, channels);
}

/// A turned slab is filled up with zeros, so that it takes fewer and wider vectors.
int64_t blended_channels(const Sampling& job, const SlabCut::Slab& slab) {
  return job.channels_last ? slab.channels : turned_pitch(slab.channels);
}

template <class W>
void clear_rows(ChannelRows<W> rows, int64_t count, int64_t length) {
  for_row_stretches(count, length, rows.pitch, [&](int64_t i, int64_t n) {
    for_lanes<W>(n, [zeros = rows.row(i)](auto at) { store(zeros, at, Lanes<W>()); });
  });
}

void clear_output(const std::optional<TensorND>& dense) {
  if (dense && !dense->layout.empty()) std::memset(dense->data, 0, dense->layout.span_bytes());
}

}  // namespace

SlabCut::SlabCut(const Sampling& job, int64_t most_channels)
    : width(std::clamp<int64_t>(job.channels, 1, most_channels)),
      pitch(job.channels_last ? width : turned_pitch(width)),
      parts(ceil_div(job.channels, width)),
      slabs(job.sets() * parts),
      block(std::clamp<int64_t>(4096 / pitch / 64 * 64, 64, PointBlock<float>::kMostPoints)),
      blocks(ceil_div(job.points, block)) {}

SlabCut::Slab SlabCut::slab(const Sampling& job, int64_t i) const {
  const int64_t set = i / parts;
  const int64_t part = i % parts;
  return {set, part, set / job.groups, set % job.groups * job.channels + part * width,
          std::min(width, job.channels - part * width)};
}

template <class W>
Sampler<W>::Sampler(const Sampling& job, const Device& device, Arena& arena)
    : job_(job),
      device_(device),
      turns_image_(is_worth_reading_turned(job)),
      reading_(job, job.channels_last ? 256 : turned_channels(job)),
      spreading_(job, job.channels_last ? 64 : turned_channels(job)) {
  if (!job.has_values()) return;
  const int64_t threads = device.info.threads;
  workers_ = arena.take<Worker>(std::min(
      threads, std::max(reading_.slabs * reading_.blocks, spreading_.slabs * spreading_.blocks)));
  // A slab of planes has one size, whether it is read or summed.
  const bool turns = turns_image_ && (job.values || job.differentiates_points());
  if (turns || (job.grad_image && !sums_in_place())) {
    buffers_ = arena.take<W>(std::min(spreading_.slabs, 2 * threads),
                             room_for(job.pixels() * spreading_.pitch));
  }
  if (job.grad_image) reaches_ = arena.take<PixelRange>(job.sets(), spreading_.blocks);
  if (reading_.parts == 1 || !job.differentiates_points()) return;
  if (job.grad_coordinates) coordinate_parts_ = arena.take<W>(reading_.slabs, 2 * job.points);
  if (job.grad_factors) factor_parts_ = arena.take<W>(reading_.slabs, job.points);
}

template <class W>
void Sampler<W>::run() const {
  if (!job_.differentiates_points()) {
    clear_output(job_.grad_coordinates);
    clear_output(job_.grad_factors);
  }
  if (!job_.has_values()) return clear_output(job_.adds ? std::nullopt : job_.grad_image);
  if (job_.values) read_image([&](const Task& task, PixelRows image) { sample(task, image); });
  if (job_.differentiates_points())
    read_image([&](const Task& task, PixelRows image) { differentiate(task, image); });
  if (coordinate_parts_ != nullptr)
    add_parts(*job_.grad_coordinates, coordinate_parts_, 2 * job_.points);
  if (factor_parts_ != nullptr) add_parts(*job_.grad_factors, factor_parts_, job_.points);
  if (job_.grad_image) spread();
}

template <class W>
bool Sampler<W>::sums_in_place() const {
  return !is_worth_turning(job_) && job_.dtype == dtype_of<W>;
}

/// Whether whole slabs would leave many threads idle.
template <class W>
bool Sampler<W>::shares_slabs(const SlabCut& cut) const {
  const int64_t threads = device_.info.threads;
  return cut.slabs < 2 * threads && cut.slabs % threads != 0 &&
         cut.slabs * cut.blocks > kTaskBytes / cost_of_block(cut);
}

/// As bytes of memory traffic.
template <class W>
int64_t Sampler<W>::cost_of_block(const SlabCut& cut) const {
  return std::min(cut.block, job_.points) * (job_.taps() + 4) * (cut.pitch + 12) * sizeof(W) / 4;
}

template <class W>
ChannelRows<W> Sampler<W>::slab_rows(const SlabCut& cut, int64_t buffer) const {
  return {buffers_ + buffer * room_for(job_.pixels() * cut.pitch), cut.pitch};
}

template <class W>
TapTable<W> Sampler<W>::locate(const Task& task) const {
  return task.worker.points.locate(job_, task.slab.set * job_.points + task.first, task.count);
}

/// The gradients for the values of a task.
template <class W>
ChannelRows<const W> Sampler<W>::grad_rows(const SlabCut& cut, const Task& task) const {
  const ConstRun src = start_of_slab(job_, job_.grad_values, task.slab, job_.points, task.first);
  const ChannelRows<W> rows{task.worker.values.data(), cut.pitch};
  const int64_t pitch = job_.all_channels();
  if (!job_.channels_last) {
    planes_to_rows(src, job_.points, task.slab.channels, task.count, rows);
  } else if (const W* const direct = src.as<W>()) {
    return {direct, pitch};
  } else {
    for_row_stretches(task.count, task.slab.channels, pitch,
                      [&](int64_t i, int64_t n) { load_run(src.at(i * pitch), n, rows.row(i)); });
  }
  return {rows.data, rows.pitch};
}

/// Writes `count` rows to a slab of `dst`, from its pixel or point `first` on.
template <class W>
void Sampler<W>::store_rows(ChannelRows<const W> rows, const TensorND& dst, const Slab& slab,
                            int64_t length, int64_t first, int64_t count) const {
  const Run to = start_of_slab(job_, dst, slab, length, first);
  const bool stream = should_stream(dst);
  const int64_t pitch = job_.all_channels();
  if (job_.channels_last) {
    for_row_stretches(count, slab.channels, pitch, [&](int64_t i, int64_t n) {
      store_run(rows.row(i), n, to.at(i * pitch), stream);
    });
  } else {
    rows_to_planes(rows, slab.channels, count, to, length, stream);
  }
}

template <class W>
void Sampler<W>::turn_image(int64_t slab, int64_t first, int64_t count, int64_t buffer) const {
  const Slab turned = reading_.slab(job_, slab);
  const ChannelRows<W> rows = slab_rows(reading_, buffer);
  planes_to_rows(start_of_slab(job_, job_.image, turned, job_.pixels(), first), job_.pixels(),
                 turned.channels, count, ChannelRows<W>{rows.row(first), rows.pitch});
}

template <class W>
void Sampler<W>::read_image(FunctionRef<void(const Task&, PixelRows)> body) const {
  const SlabCut& cut = reading_;
  const int64_t pixels = job_.pixels();
  const bool owns_slabs = turns_image_ && !shares_slabs(cut);
  if (turns_image_ && !owns_slabs) {
    const int64_t all = cut.slabs * pixels;
    parallel_for(device_, all, even_chunk(device_, all, 2 * cut.pitch * sizeof(W), 64),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t count = 0; begin < end; begin += count) {
                     count = std::min(end - begin, pixels - begin % pixels);
                     turn_image(begin / pixels, begin % pixels, count, begin / pixels);
                   }
                 });
  }
  const int64_t tasks = cut.slabs * cut.blocks;
  const int64_t chunk = even_chunk(device_, tasks, cost_of_block(cut), owns_slabs ? cut.blocks : 1);
  parallel_work(device_, tasks, chunk, [&](int worker, int64_t begin, int64_t end) {
    for (int64_t i = begin / cut.blocks; i * cut.blocks < end; ++i) {
      const Slab slab = cut.slab(job_, i);
      PixelRows image{start_of_slab(job_, job_.image, slab, pixels, 0), job_.all_channels()};
      if (owns_slabs) turn_image(i, 0, pixels, worker);
      if (turns_image_)
        image = {{slab_rows(cut, owns_slabs ? worker : i).data, dtype_of<W>}, cut.pitch};
      const int64_t last = std::min(job_.points, (end - i * cut.blocks) * cut.block);
      for (int64_t first = std::max<int64_t>(begin - i * cut.blocks, 0) * cut.block; first < last;
           first += cut.block) {
        body({workers_[worker], slab, first, std::min(cut.block, last - first)}, image);
      }
    }
    hwy::FlushStream();
  });
}

template <class W>
void Sampler<W>::sample(const Task& task, PixelRows image) const {
  const TapTable<W> table = locate(task);
  const TensorND& dst = *job_.values;
  const Run to = start_of_slab(job_, dst, task.slab, job_.points, task.first);
  W* const buffer = task.worker.values.data();
  const bool stream = should_stream(dst);
  if (!turns_image_ && has_wide_planes(job_)) {
    blend_planes<W>(table, {image.first.as<W>(), job_.pixels(), task.slab.channels},
                    {to.as<W>(), job_.points});
  } else if (reads_planes()) {
    for (int64_t c = 0; c < task.slab.channels; ++c) {
      blend_taps<W>(table, {image.first.at(c * job_.pixels()), 1}, 1, {buffer, 1});
      store_run(buffer, task.count, to.at(c * job_.points), stream);
    }
  } else if (job_.channels_last && job_.dtype == dtype_of<W> && !stream) {
    blend_taps<W>(table, image, task.slab.channels, {to.as<W>(), job_.all_channels()});
  } else {
    blend_taps<W>(table, image, blended_channels(job_, task.slab), {buffer, reading_.pitch});
    store_rows({buffer, reading_.pitch}, dst, task.slab, job_.points, task.first, task.count);
  }
}

/// Leaves the gradients for the weights of a task's taps with its worker.
template <class W>
void Sampler<W>::find_dots(const Task& task, PixelRows image) const {
  const TapTable<W> table = locate(task);
  PointBlock<W>& points = task.worker.points;
  const ConstRun grads = start_of_slab(job_, job_.grad_values, task.slab, job_.points, task.first);
  if (!turns_image_ && has_wide_planes(job_)) {
    return dot_planes<W>(table, {image.first.as<W>(), job_.pixels(), task.slab.channels},
                         {grads.as<W>(), job_.points}, points.dots());
  }
  points.clear_dots(job_);
  if (!reads_planes()) {
    return dot_taps(table, image, grad_rows(reading_, task), blended_channels(job_, task.slab),
                    points.dots());
  }
  for (int64_t c = 0; c < task.slab.channels; ++c) {
    const W* const plane =
        view_run(grads.at(c * job_.points), task.count, task.worker.values.data());
    dot_taps<W>(table, {image.first.at(c * job_.pixels()), 1}, {plane, 1}, 1, points.dots());
  }
}

template <class W>
void Sampler<W>::differentiate(const Task& task, PixelRows image) const {
  find_dots(task, image);
  const int64_t at = (task.slab.set * reading_.parts + task.slab.part) * job_.points + task.first;
  const auto place = [&](const std::optional<TensorND>& dst, W* parts, int64_t offset) -> Run {
    if (!dst) return {nullptr, dtype_of<W>};
    return (parts != nullptr ? Run{parts, dtype_of<W>} : run_of(*dst)).at(offset);
  };
  task.worker.points.differentiate(job_, place(job_.grad_coordinates, coordinate_parts_, 2 * at),
                                   place(job_.grad_factors, factor_parts_, at));
}

/// Sums `parts`, which is [sets, parts, length], into `dst`.
template <class W>
void Sampler<W>::add_parts(const TensorND& dst, W* parts, int64_t length) const {
  constexpr int64_t kStretch = 1024;
  const int64_t stretches = ceil_div(length, kStretch);
  const int64_t tasks = job_.sets() * stretches;
  const int64_t cost = std::min(length, kStretch) * reading_.parts * sizeof(W);
  parallel_for(device_, tasks, even_chunk(device_, tasks, cost), [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t set = task / stretches;
      const int64_t first = task % stretches * kStretch;
      const int64_t count = std::min(kStretch, length - first);
      W* const sums = parts + set * reading_.parts * length + first;
      for (int64_t part = 1; part < reading_.parts; ++part) {
        const W* const terms = sums + part * length;
        for_lanes<W>(count, [=](auto at) { store(sums, at, load(sums, at) + load(terms, at)); });
      }
      store_run(sums, count, run_of(dst).at(set * length + first), /*stream=*/false);
    }
  });
}

template <class W>
void Sampler<W>::spread() const {
  const SlabCut& cut = spreading_;
  if (!shares_slabs(cut)) {
    const int64_t cost = cut.blocks * cost_of_block(cut) + job_.pixels() * cut.pitch * sizeof(W);
    const PixelRange all{0, static_cast<int32_t>(job_.pixels())};
    return parallel_work(device_, cut.slabs, even_chunk(device_, cut.slabs, cost),
                         [&](int worker, int64_t begin, int64_t end) {
                           for (int64_t i = begin; i < end; ++i)
                             spread_band({workers_[worker], cut.slab(job_, i), all}, worker);
                         });
  }
  find_reaches();
  const int64_t threads = device_.info.threads;
  const int64_t bands = std::min(
      {threads / std::gcd(threads, cut.slabs), ceil_div(2 * threads, cut.slabs), cut.blocks});
  parallel_work(device_, cut.slabs * bands, 1, [&](int worker, int64_t task, int64_t /*end*/) {
    const int64_t i = task / bands;
    spread_band({workers_[worker], cut.slab(job_, i), band_of(i / cut.parts, task % bands, bands)},
                i);
  });
}

template <class W>
void Sampler<W>::find_reaches() const {
  const SlabCut& cut = spreading_;
  const int64_t tasks = job_.sets() * cut.blocks;
  const int64_t chunk = even_chunk(device_, tasks, cut.block * job_.taps() * sizeof(W));
  parallel_work(device_, tasks, chunk, [&](int worker, int64_t begin, int64_t end) {
    PointBlock<W>& points = workers_[worker].points;
    for (int64_t task = begin; task < end; ++task) {
      const int64_t first = task % cut.blocks * cut.block;
      points.locate(job_, task / cut.blocks * job_.points + first,
                    std::min(cut.block, job_.points - first));
      reaches_[task] = points.reach(job_);
    }
  });
}

/// The bands share equally the pixels that a set reaches. The outer two also take the rest.
template <class W>
PixelRange Sampler<W>::band_of(int64_t set, int64_t band, int64_t bands) const {
  const auto pixels = static_cast<int32_t>(job_.pixels());
  PixelRange all{pixels, 0};
  for (const PixelRange& reach : std::span(reaches_ + set * spreading_.blocks, spreading_.blocks))
    all = {std::min(all.first, reach.first), std::max(all.end, reach.end)};
  if (all.first >= all.end) all = {0, pixels};
  const auto edge = [&](int64_t i) {
    return static_cast<int32_t>(all.first + (all.end - all.first) * i / bands);
  };
  return {band == 0 ? 0 : edge(band), band + 1 == bands ? pixels : edge(band + 1)};
}

/// Calls `f(task)` for the blocks that reach a band.
template <class W>
void Sampler<W>::for_blocks_in(const Band& band, FunctionRef<void(const Task&)> f) const {
  const SlabCut& cut = spreading_;
  const PixelRange own = band.pixels;
  const bool is_whole = own.end - own.first == job_.pixels();
  for (int64_t block = 0; block < cut.blocks; ++block) {
    const PixelRange reach = is_whole ? own : reaches_[band.slab.set * cut.blocks + block];
    if (reach.end <= own.first || own.end <= reach.first) continue;
    const int64_t first = block * cut.block;
    f({band.worker, band.slab, first, std::min(cut.block, job_.points - first)});
  }
}

/// Adds up each plane where it lies.
template <class W>
void Sampler<W>::spread_to_planes(const Band& band) const {
  const Run dst = start_of_slab(job_, *job_.grad_image, band.slab, job_.pixels(), 0);
  const ChannelRows<W> planes{dst.as<W>(), job_.pixels()};
  const PixelRange own = band.pixels;
  clear_rows<W>({planes.data + own.first, planes.pitch}, band.slab.channels, own.end - own.first);
  for_blocks_in(band, [&](const Task& task) {
    const TapTable<W> table = locate(task);
    const ConstRun grads =
        start_of_slab(job_, job_.grad_values, task.slab, job_.points, task.first);
    for (int64_t c = 0; c < task.slab.channels; ++c)
      spread_taps<W>(table, {grads.as<W>() + c * job_.points, 1}, 1, {planes.row(c), 1}, own);
  });
}

template <class W>
void Sampler<W>::spread_band(const Band& band, int64_t buffer) const {
  const PixelRange own = band.pixels;
  if (own.first == own.end) return;
  if (sums_in_place() && !job_.channels_last) return spread_to_planes(band);
  const TensorND& dst = *job_.grad_image;
  const Run start = start_of_slab(job_, dst, band.slab, job_.pixels(), 0);
  const ChannelRows<W> sums = sums_in_place() ? ChannelRows<W>{start.as<W>(), job_.all_channels()}
                                              : slab_rows(spreading_, buffer);
  const int64_t channels = blended_channels(job_, band.slab);
  if (!job_.adds) clear_rows<W>({sums.row(own.first), sums.pitch}, own.end - own.first, channels);
  for_blocks_in(band, [&](const Task& task) {
    spread_taps(locate(task), grad_rows(spreading_, task), channels, sums, own);
  });
  if (sums_in_place()) return;
  store_rows({sums.row(own.first), sums.pitch}, dst, band.slab, job_.pixels(), own.first,
             own.end - own.first);
  hwy::FlushStream();
}

static_assert(PointBlock<float>::kMostPoints <= PlaneStack<float>::kMostPoints);

template class Sampler<float>;
template class Sampler<double>;

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
