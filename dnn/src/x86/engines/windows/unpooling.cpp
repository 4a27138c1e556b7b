#include "x86/engines/windows/unpooling.h"

#include "x86/runtime/tuned.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

constexpr int64_t kUnpoolBlock = 128;
/// Up to here, an index divides by the width exactly in f32.
constexpr int64_t kLargestPlane = 1 << 20;

}  // namespace

const int32_t* narrow_index(const ConstRun& index, int64_t count, int32_t* HWY_RESTRICT buffer) {
  if (const auto* const direct = index.as<int32_t>()) return direct;
  const auto* const halves = static_cast<const int32_t*>(index.data);
  for (int64_t i = 0; i < count; ++i) buffer[i] = halves[2 * i] | (halves[2 * i + 1] != 0 ? -1 : 0);
  return buffer;
}

const char* PlaneUnpooling::declines(const PoolingShape& pooling) {
  if (const char* reason = too_wide(pooling.dtype)) return reason;
  if (!pooling.is_max || pooling.channels_last) return "it is for the maximum of row-major images";
  const auto& [depth, height, width] = pooling.axes;
  if (depth.extent > 1 || depth.count > 1 || depth.taps(0).count != 1)
    return "the windows have depth";
  if (height.dilation > 1 || width.dilation > 1) return "the windows are dilated";
  if (pooling.samples * pooling.channels == 0) return "there are no images";
  const bool fits = std::max(pooling.src_pixels(), pooling.dst_pixels()) <= kLargestPlane;
  return fits ? nullptr : "an image has over 2^20 pixels";
}

PlaneUnpooling::PlaneUnpooling(const PoolingShape& pooling, const Device& device, Arena& arena)
    : pooling_(pooling),
      device_(device),
      planes_(pooling.samples * pooling.channels),
      chunk_(ceil_div(kTaskBytes / 2, pooling.src_pixels())),
      room_(room_for(pooling.src_pixels() + 1)),
      top_(arena.take<float>(pooling.dst_pixels())),
      bottom_(arena.take<float>(pooling.dst_pixels())),
      left_(arena.take<float>(pooling.dst_pixels())),
      right_(arena.take<float>(pooling.dst_pixels())),
      own_planes_(arena.take<float>(workers_for(device, planes_, chunk_), room_)) {}

void PlaneUnpooling::list_windows() const {
  const int64_t across = pooling_.axes[2].count;
  for (int64_t y = 0; y < pooling_.axes[1].count; ++y) {
    const Windows::Taps rows = pooling_.axes[1].taps(y);
    std::fill_n(top_ + y * across, across, static_cast<float>(rows.first));
    std::fill_n(bottom_ + y * across, across, static_cast<float>(rows.first + rows.count));
  }
  for (int64_t x = 0; x < across; ++x) {
    const Windows::Taps columns = pooling_.axes[2].taps(x);
    for (int64_t i = x; i < pooling_.dst_pixels(); i += across) {
      left_[i] = static_cast<float>(columns.first);
      right_[i] = static_cast<float>(columns.first + columns.count);
    }
  }
}

HWY_FLATTEN void PlaneUnpooling::add_block(const float* grads, const int32_t* indices,
                                           int64_t first, int64_t count, float* plane) const {
  const auto width = static_cast<float>(pooling_.axes[2].extent);
  const auto stray = static_cast<int32_t>(pooling_.src_pixels());
  std::array<int32_t, kUnpoolBlock> targets;
  for_lanes(count, [&](auto at) {
    const Ints given = load(indices, at);
    const Floats pixel = hn::ConvertTo(Tag<float>(), given.v);
    const Floats y = hn::Floor(((pixel + 0.5F) * (1 / width)).v);
    const Floats x = pixel - y * width;
    const auto inside = load(top_ + first, at) <= y && y < load(bottom_ + first, at) &&
                        load(left_ + first, at) <= x && x < load(right_ + first, at);
    store(targets.data(), Whole{at.i}, select(inside.template as<int32_t>(), given, Ints(stray)));
  });
  for (int64_t i = 0; i < count; ++i) plane[targets[i]] += grads[i];
}

void PlaneUnpooling::run(const ConstTensorND& grad_dst, const ConstTensorND& index,
                         const TensorND& grad_src) const {
  list_windows();
  const int64_t windows = pooling_.dst_pixels();
  const int64_t pixels = pooling_.src_pixels();
  const bool stream = should_stream(grad_src);
  parallel_work(device_, planes_, chunk_, [&](int worker, int64_t begin, int64_t end) {
    float* const plane = own_planes_ + worker * room_;
    std::array<float, kUnpoolBlock> widened;
    std::array<int32_t, kUnpoolBlock> narrowed;
    for (int64_t i = begin; i < end; ++i) {
      std::fill_n(plane, room_, 0);
      for (int64_t first = 0; first < windows; first += kUnpoolBlock) {
        const int64_t count = std::min(kUnpoolBlock, windows - first);
        const ConstRun grads = run_of(grad_dst).at(i * windows + first);
        const ConstRun indices = run_of(index).at(i * windows + first);
        for (const ConstRun& run : {grads, indices}) {
          prefetch_ahead(static_cast<const std::byte*>(run.data), count * size_of(run.dtype));
        }
        add_block(view_run(grads, count, widened.data()),
                  narrow_index(indices, count, narrowed.data()), first, count, plane);
      }
      store_run(plane, pixels, run_of(grad_src).at(i * pixels), stream);
    }
    hwy::FlushStream();
  });
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
