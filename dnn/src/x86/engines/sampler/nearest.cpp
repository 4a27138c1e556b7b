#include "x86/engines/sampler/nearest.h"

#include <span>

#include "x86/simd/moves.h"
#include "x86/simd/writer.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

constexpr int64_t kShuffled = 16;  ///< Bytes in one shuffle.

/// Rows shorter than this are put together a band at a time, and copied out at once.
constexpr int64_t kShortRowBytes = 256;
constexpr int64_t kShortBandBytes = 4 << 10;

int64_t pixel_bytes(const Resampling& plan) { return plan.channels * size_of(plan.dtype); }

RowTasks copying_tasks(const Resampling& plan) {
  constexpr int64_t kPieceBytes = 16 << 10;
  RowTasks tasks(plan, kPieceBytes / size_of(plan.dtype));
  const int64_t bytes = tasks.piece * pixel_bytes(plan);
  tasks.band = bytes < kShortRowBytes ? kShortBandBytes / bytes : 8;
  return tasks;
}

}  // namespace

/// Puts pieces of rows together.
class NearestCopier::Picker {
 public:
  Picker(const RowTasks& tasks, Arena& arena)
      : axis_(tasks.plan.width.axis),
        pixel_(pixel_bytes(tasks.plan)),
        ahead_(bytes_ahead(tasks.plan)),
        staged_(arena.take<uint8_t>(std::max(tasks.piece * pixel_, kShortBandBytes) + kShuffled)),
        sources_(arena.take<int64_t>(tasks.piece)),
        shuffles_(arena.take<Shuffle>(shuffles() ? tasks.piece : 0)) {}

  uint8_t* staged() const { return staged_; }
  bool shuffles() const { return pixel_ < kShuffled; }

  void prepare(AxisSpan columns) {
    columns_ = columns.size();
    for (int64_t i = 0; i < columns_; ++i) sources_[i] = axis_.nearest(columns.first + i) * pixel_;
    if (shuffles()) list_shuffles();
  }

  /// Shuffles may write kShuffled bytes too many. It reads nothing from `src_end` on.
  HWY_INLINE void pick(const uint8_t* row, const uint8_t* src_end, uint8_t* dst) const {
    if (!shuffles()) return copy_pixels(row, dst);
    const uint8_t* const first = row + sources_[0];
    if (src_end - first < reach_) {
      for (int64_t i = 0; i < columns_; ++i)
        std::memcpy(dst + i * pixel_, row + sources_[i], pixel_);
      return;
    }
    for (int64_t byte = 0; byte < std::min(reach_, count_ * kLine); byte += kLine)
      prefetch_to_second_level(first, ahead_ + byte);
    const hn::Full128<uint8_t> d;
#pragma GCC unroll 2
    for (const Shuffle& shuffle : std::span(shuffles_, count_)) {
      const auto bytes = hn::LoadU(d, first + shuffle.from);
      hn::StoreU(hn::TableLookupBytes(bytes, hn::LoadU(d, shuffle.order.data())), d,
                 dst + shuffle.to);
    }
  }

 private:
  /// It makes the bytes from `to` up to that of the next shuffle.
  struct Shuffle {
    int64_t from, to;
    std::array<uint8_t, kShuffled> order;
  };

  /// How far ahead to prefetch: to the next row that is read, or further if rows are short.
  static int64_t bytes_ahead(const Resampling& plan) {
    const int64_t pitch = plan.width.inputs() * pixel_bytes(plan);
    return std::max(plan.height.inputs() / plan.height.outputs(), ceil_div(2048, pitch)) * pitch;
  }

  /// Each shuffle takes as many whole pixels as fit in it, on both sides.
  void list_shuffles() {
    count_ = 0;
    for (int64_t i = 0; i < columns_;) {
      const int64_t first = i;
      Shuffle& shuffle = shuffles_[count_++] = {sources_[i] - sources_[0], i * pixel_, {}};
      for (; i < columns_; ++i) {
        const int64_t from = sources_[i] - sources_[first];
        const int64_t to = (i - first) * pixel_;
        if (std::max(from, to) + pixel_ > kShuffled) break;
        for (int64_t byte = 0; byte < pixel_; ++byte)
          shuffle.order[to + byte] = static_cast<uint8_t>(from + byte);
      }
    }
    reach_ = shuffles_[count_ - 1].from + kShuffled;
  }

  /// Moves each pixel in vectors of kBytes, of which the last steps back to fit.
  template <int64_t kBytes = kLanes<uint8_t>>
  HWY_INLINE void copy_pixels(const uint8_t* row, uint8_t* dst) const {
    const int64_t pixel = pixel_;
    if constexpr (kBytes > kShuffled) {
      if (pixel < kBytes) return copy_pixels<kBytes / 2>(row, dst);
    }
    const hn::FixedTag<uint8_t, kBytes> d;
    for (const int64_t source : std::span(sources_, columns_)) {
      const auto move = [&](int64_t at) {
        prefetch_to_second_level(row + source + at, ahead_);
        hn::StoreU(hn::LoadU(d, row + source + at), d, dst + at);
      };
      for (int64_t at = 0; at < pixel - kBytes; at += kBytes) move(at);
      move(pixel - kBytes);
      dst += pixel;
    }
  }

  const ResizedAxis& axis_;
  int64_t pixel_;  // Its bytes.
  int64_t ahead_;
  uint8_t* staged_;
  int64_t* sources_;  // For each column, where its pixel starts in a row of src.
  Shuffle* shuffles_;
  int64_t columns_ = 0, count_ = 0;
  int64_t reach_ = 0;  // The bytes that the shuffles read from.
};

NearestCopier::NearestCopier(const Resampling& plan, const Device& device, Arena& arena)
    : device_(device),
      tasks_(copying_tasks(plan)),
      chunk_(tasks_.chunk(device, size_of(plan.dtype))),
      depths_(arena.take<int32_t>(plan.depth.outputs())),
      heights_(arena.take<int32_t>(plan.height.outputs())),
      pickers_(tasks_, workers_for(device, tasks_.count(), chunk_), arena) {}

HWY_NOINLINE HWY_FLATTEN void NearestCopier::copy_band(const Picker picker, AxisSpan columns,
                                                       AxisSpan rows, const ConstTensorND& src,
                                                       uint8_t* dst, bool stream) const {
  // These are copies, since the compiler would read a field again after each store of bytes.
  const Resampling& plan = tasks_.plan;
  const int64_t pixel = pixel_bytes(plan);
  const int64_t bytes = columns.size() * pixel;
  const int64_t dst_pitch = plan.width.outputs() * pixel;
  const int64_t src_pitch = plan.width.inputs() * pixel;
  const int64_t slice = plan.height.inputs() * src_pitch;
  const int64_t plane = plan.depth.inputs() * slice;
  const uint8_t* const begin = src.as<uint8_t>();
  const uint8_t* const end = begin + src.layout.span_bytes();
  const auto source_of = [=, depths = depths_, heights = heights_](const OutputRow& row) {
    return begin + row.plane * plane + depths[row.z] * slice + heights[row.y] * src_pitch;
  };

  dst += rows.first * dst_pitch + columns.first * pixel;
  OutputRow row(plan, rows.first);
  if (bytes == dst_pitch && bytes < kShortRowBytes) {
    for (int64_t i = 0; i < rows.size(); ++i, row.advance())
      picker.pick(source_of(row), end, picker.staged() + i * bytes);
    return copy_bytes(picker.staged(), rows.size() * bytes, dst, stream);
  }
  if (!picker.shuffles() && !stream) {
    for (int64_t i = 0; i < rows.size(); ++i, row.advance())
      picker.pick(source_of(row), end, dst + i * dst_pitch);
    return;
  }
  const uint8_t* staged_source = nullptr;
  for (int64_t i = 0; i < rows.size(); ++i, row.advance()) {
    const uint8_t* const source = source_of(row);
    if (source != staged_source) picker.pick(source, end, picker.staged());
    staged_source = source;
    copy_bytes(picker.staged(), bytes, dst + i * dst_pitch, stream);
  }
}

void NearestCopier::run(const ConstTensorND& src, const TensorND& dst) const {
  const Resampling& plan = tasks_.plan;
  for (const auto& [map, sources] : {std::pair(&plan.depth, depths_), {&plan.height, heights_}}) {
    for (int64_t i = 0; i < map->outputs(); ++i)
      sources[i] = static_cast<int32_t>(map->axis.nearest(i));
  }
  const bool stream = should_stream(dst.layout.span_bytes());
  parallel_work(device_, tasks_.count(), chunk_, [&](int worker, int64_t begin, int64_t end) {
    Picker picker = pickers_.of(worker, tasks_);
    const auto prepare = [&](AxisSpan columns) { picker.prepare(columns); };
    tasks_.for_each(begin, end, prepare, [&](AxisSpan columns, AxisSpan rows) {
      copy_band(picker, columns, rows, src, dst.as<uint8_t>(), stream);
    });
    hwy::FlushStream();
  });
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
