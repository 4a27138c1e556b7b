#include "x86/engines/windows/unpooling.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

constexpr int64_t kUnpoolBlock = 256;
constexpr int64_t kPixelsInStack = 1024;
/// Up to here, an index divides by the width exactly in f32.
constexpr int64_t kLargestPlane = 1 << 20;

}  // namespace

const char* StackUnpooling::declines(const PoolingShape& pooling) {
  if (!pooling.is_max) return "it is for the maximum";
  const auto& [depth, height, width] = pooling.axes;
  if (depth.extent > 1 || depth.count > 1 || depth.taps(0).count != 1)
    return "the windows have depth";
  if (height.dilation > 1 || width.dilation > 1) return "the windows are dilated";
  if (pooling.samples * pooling.channels == 0) return "there are no images";
  if (std::max(pooling.src_pixels(), pooling.dst_pixels()) > kLargestPlane)
    return "an image has over 2^20 pixels";
  if (!pooling.channels_last) return nullptr;
  if (pooling.samples < 4 || !fits_32_bits(pooling.src_pixels() * pooling.channels))
    return "the samples are too few or too large";
  const bool overlap_much = height.size * width.size >= 8 * height.stride * width.stride;
  return pooling.channels < 32 || overlap_much ? nullptr
                                               : "vectors across the channels are quicker";
}

StackUnpooling::StackUnpooling(const PoolingShape& pooling, const Device& device, Arena& arena)
    : pooling_(pooling),
      device_(device),
      planes_(pooling.samples * pooling.channels),
      stacked_(pooling.channels_last
                   ? pooling.channels
                   : std::clamp<int64_t>(
                         kPixelsInStack / std::max(pooling.src_pixels(), pooling.dst_pixels()), 1,
                         planes_)),
      chunk_(even_chunk(device, ceil_div(planes_, stacked_),
                        work_of({stacked_, pooling.src_pixels(), 4}) +
                            work_of({stacked_, pooling.dst_pixels(), 32}))),
      run_(stacked_ * (pooling.channels_last ? pooling.axes[2].count : pooling.dst_pixels())),
      room_(is_half(pooling.dtype) ? room_for(stacked_ * pooling.src_pixels()) : 0),
      top_(arena.take<float>(run_)),
      bottom_(arena.take<float>(run_)),
      left_(arena.take<float>(run_)),
      right_(arena.take<float>(run_)),
      origins_(arena.take<int32_t>(run_)),
      own_stacks_(
          arena.take<float>(workers_for(device, ceil_div(planes_, stacked_), chunk_), room_)) {}

void StackUnpooling::list_windows() const {
  const bool is_last = pooling_.channels_last;
  const int64_t across = pooling_.axes[2].count;
  const int64_t windows = run_ / stacked_;
  const int64_t plane_step = is_last ? 1 : windows;
  const int64_t origin_step = is_last ? 1 : pooling_.src_pixels();
  for (int64_t y = 0; y < windows / across; ++y) {
    const Windows::Taps rows = is_last ? Windows::Taps{} : pooling_.axes[1].taps(y);
    for (int64_t x = 0; x < across; ++x) {
      const Windows::Taps columns = pooling_.axes[2].taps(x);
      int64_t i = (y * across + x) * (is_last ? stacked_ : 1);
      for (int64_t plane = 0; plane < stacked_; ++plane, i += plane_step) {
        top_[i] = static_cast<float>(rows.first);
        bottom_[i] = static_cast<float>(rows.first + rows.count);
        left_[i] = static_cast<float>(columns.first);
        right_[i] = static_cast<float>(columns.first + columns.count);
        origins_[i] = static_cast<int32_t>(plane * origin_step);
      }
    }
  }
}

/// For elements first..first+count-1 of a stack's run number `run`. A bad index gives -1.
HWY_FLATTEN void StackUnpooling::find_targets(const int32_t* indices, int64_t run, int64_t first,
                                              int64_t count, int32_t* targets) const {
  const auto width = static_cast<float>(pooling_.axes[2].extent);
  const Windows::Taps rows = pooling_.channels_last ? pooling_.axes[1].taps(run) : Windows::Taps{};
  const auto above = static_cast<float>(rows.first);
  const auto below = static_cast<float>(rows.first + rows.count);
  const auto step = static_cast<int32_t>(pooling_.channels_last ? stacked_ : 1);
  for_lanes(count, [=, top = top_ + first, bottom = bottom_ + first, left = left_ + first,
                    right = right_ + first, origins = origins_ + first](auto at) {
    const Ints given = load(indices, at);
    const Floats pixel = hn::ConvertTo(Tag<float>(), given.v);
    const Floats y = hn::Floor(((pixel + 0.5F) * (1 / width)).v);
    const Floats x = pixel - y * width;
    const auto inside = load(top, at) + above <= y && y < load(bottom, at) + below &&
                        load(left, at) <= x && x < load(right, at);
    store(targets, Whole{at.i},
          select(inside.template as<int32_t>(), given * step + load(origins, at), Ints(-1)));
  });
}

template <class W>
void StackUnpooling::run_stacks(const ConstTensorND& grad_dst, const ConstTensorND& index,
                                const TensorND& grad_src) const {
  const int64_t pixels = pooling_.src_pixels();
  const auto run_stack = [&](int64_t i, W* own) {
    const int64_t planes = std::min(stacked_, planes_ - i * stacked_);
    const int64_t gradients = planes * pooling_.dst_pixels();
    const Run dst = run_of(grad_src).at(i * stacked_ * pixels);
    W* const stack = dst.as<W>() != nullptr ? dst.as<W>() : own;
    std::fill_n(stack, planes * pixels, 0);
    std::array<W, kUnpoolBlock> widened;
    std::array<int32_t, kUnpoolBlock> targets;
    for (int64_t done = 0, count = 0; done < gradients; done += count) {
      count = std::min({kUnpoolBlock, gradients - done, run_ - done % run_});
      const int64_t offset = i * stacked_ * pooling_.dst_pixels() + done;
      find_targets(view_indices(run_of(index).at(offset), count, targets.data()), done / run_,
                   done % run_, count, targets.data());
      const W* const values = view_run(run_of(grad_dst).at(offset), count, widened.data());
#pragma GCC unroll 4
      for (int64_t j = 0; j < count; ++j) {
        if (HWY_LIKELY(targets[j] >= 0)) stack[targets[j]] += values[j];
      }
    }
    if (stack == own) store_run(own, planes * pixels, dst, should_stream(grad_src));
  };
  parallel_work(device_, ceil_div(planes_, stacked_), chunk_,
                [&](int worker, int64_t begin, int64_t end) {
                  for (int64_t i = begin; i < end; ++i)
                    run_stack(i, reinterpret_cast<W*>(own_stacks_ + worker * room_));
                  hwy::FlushStream();
                });
}

void StackUnpooling::run(const ConstTensorND& grad_dst, const ConstTensorND& index,
                         const TensorND& grad_src) const {
  list_windows();
  visit_wide(pooling_.dtype, [&]<class W>(W) { run_stacks<W>(grad_dst, index, grad_src); });
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
