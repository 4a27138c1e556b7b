#include "common/ops/movement/fill.h"

#include "x86/simd/casts.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// It rounds once, as on the other backends, even where that takes the C library.
template <class W>
HWY_INLINE Lanes<W> value_at(Lanes<W> position, W step, W start) {
  if constexpr (kIsa == Isa::sse4 && std::is_floating_point_v<W>) {
    return lane_by_lane(position, position, [=](W i, W) { return std::fma(i, step, start); });
  } else {
    return fma(position, step, start);
  }
}

template <class W>
void count_up(const Call<Arange>& call) {
  constexpr int64_t kBlock = 256;
  const TensorND& dst = call.out.dst;
  const Run run = run_of(dst, dst.layout.strides()[0]);
  const bool stream = should_stream(dst);
  const int64_t chunk = even_chunk(call.device, dst.layout.numel(), sizeof(W), kBlock);
  parallel_for(call.device, dst.layout.numel(), chunk, [&](int64_t begin, int64_t end) {
    const W start = cast<W>(call.param.start);
    const W step = cast<W>(call.param.step);
    Lanes<W> position = hn::Iota(Tag<W>(), static_cast<W>(begin));
    Lanes<W> value = value_at(position, step, start);
    const Lanes<W> stride = Lanes<W>(step) * kLanes<W>;
    std::array<W, kBlock> buffer;
    for (int64_t first = begin; first < end; first += kBlock) {
      const int64_t count = std::min(kBlock, end - first);
      const Run to = run.at(first * run.stride);
      W* const direct = stream || count < kBlock ? nullptr : to.as<W>();
      for (Whole at{0}; at.i < count; at.i += kLanes<W>) {
        store(direct != nullptr ? direct : buffer.data(), at, value);
        position = position + kLanes<W>;
        // Integers add up exactly, which spares them a slow multiplication.
        value = std::is_integral_v<W> ? value + stride : value_at(position, step, start);
      }
      if (direct == nullptr) store_run(buffer.data(), count, to, stream);
    }
    if (stream) hwy::FlushStream();
  });
}

void arange(const Call<Arange>& call) {
  is_float(call.out.dst.layout.dtype()) ? count_up<double>(call) : count_up<int64_t>(call);
}

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<Fill> kernel_table<Fill, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<Fill> kTable[] = {{.name = "x86.copy", .run = fill_by_repacking}};
  return kTable;
}

template <>
KernelTable<Arange> kernel_table<Arange, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<Arange> kTable[] = {{.name = "x86.arange", .run = x86::simd::arange}};
  return kTable;
}

}  // namespace tenon::detail
