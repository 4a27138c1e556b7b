#include "x86/simd/casts.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// Elements at a time, where a cast needs a step between.
constexpr int64_t kCastBlock = 256;

template <class From, class To>
inline constexpr bool kOnlyRounds = std::is_same_v<Wide<From>, Wide<To>> &&
                                    sizeof(Wide<To>) >= sizeof(float);

/// Converts two vectors, whose 16-bit elements fill one. That takes half the shuffles and stores.
template <class From, class To>
HWY_INLINE void cast_two_vectors(const From* src, Whole at, Sink<To> dst) {
  const Whole next{at.i + kLanes<Wide<To>>, at.streams};
  if constexpr (std::is_same_v<To, bfloat16>) {
    const Tag<uint16_t> d;
    const auto rounded = [&](Whole place) {
      return hn::BitCast(d, round_to_bfloat16(Tag<float>(), load(src, place).v));
    };
    const auto both = hn::ConcatEven(d, rounded(next), rounded(at));
    auto* const to = reinterpret_cast<uint16_t*>(dst.data + at.i);
    at.streams ? hn::Stream(both, d, to) : hn::StoreU(both, d, to);
  } else {
    dst.put(at, load(src, at));
    dst.put(next, load(src, next));
  }
}

template <class From, class To>
HWY_NOINLINE void cast_run(const From* HWY_RESTRICT src, int64_t count, To* HWY_RESTRICT dst,
                           bool stream) {
  if constexpr (kOnlyRounds<From, To>) {
    const Sink<To> sink{dst, stream};
    constexpr int64_t kStep = std::max(2 * kLanes<Wide<To>>, Sink<To>::kPerLine);
    const int64_t body = !stream || sink.head() == 0 ? count / kStep * kStep : 0;
    for (int64_t first = 0; first < body; first += kStep) {
      prefetch_ahead(src + first, kStep);
      for (Whole at{first, stream}; at.i < first + kStep; at.i += 2 * kLanes<Wide<To>>)
        cast_two_vectors(src, at, sink);
    }
    const Sink<To> rest = sink + body;
    rest.for_lanes(count - body, [=](auto at) { rest.put(at, load(src + body, at)); });
  } else if constexpr (std::is_same_v<From, int32_t> && std::is_same_v<To, int64_t>) {
    const Sink<To> sink{dst, stream};
    sink.for_lanes(count, [=]<class At>(At at) {
      if constexpr (std::is_same_v<At, Whole>) {
        sink.put(at, load_widened<To>(src + at.i));
      } else {
        std::copy_n(src + at.i, at.count, dst + at.i);
      }
    });
  } else if constexpr (std::is_same_v<From, Flag>) {
    const auto* const bytes = reinterpret_cast<const uint8_t*>(src);
    for (int64_t i = 0; i < count; ++i) dst[i] = static_cast<To>(std::min<uint8_t>(bytes[i], 1));
  } else if constexpr (std::is_same_v<To, Flag>) {
    auto* const bytes = reinterpret_cast<uint8_t*>(dst);
    for (int64_t i = 0; i < count; ++i) bytes[i] = src[i] != 0 ? 1 : 0;
  } else {
    // The compiler vectorises these, but for saturation and for f64 to 16 bits.
    for (int64_t i = 0; i < count; ++i) dst[i] = cast<To>(src[i]);
  }
}

void copy_strided(const void* src, int64_t src_stride, int64_t count, int64_t size, void* dst,
                  int64_t dst_stride) {
  visit_size(size, [&]<class U>(U) {
    copy_matrix<U>({static_cast<const U*>(src), 0, src_stride}, 1, count,
                   {static_cast<U*>(dst), 0, dst_stride});
  });
}

}  // namespace

template <class W>
void load_run(const ConstRun& src, int64_t count, W* dst, bool stream) {
  if (src.stride == 1) {
    return visit_element(src.dtype, [&]<class T>(T) {
      cast_run(static_cast<const T*>(src.data), count, dst, stream);
    });
  }
  std::array<uint64_t, kCastBlock> packed;
  if (src.stride == 0) {
    W value{};
    load_run({src.data, src.dtype}, 1, &value);
    for_lanes<W>(count, [=](auto at) { store(dst, at, Lanes<W>(value)); });
    return;
  }
  for (int64_t done = 0; done < count; done += kCastBlock) {
    const int64_t n = std::min(kCastBlock, count - done);
    copy_strided(src.at(done * src.stride).data, src.stride, n, size_of(src.dtype), packed.data(),
                 1);
    load_run({packed.data(), src.dtype}, n, dst + done);
  }
}

template <class W>
void store_run(const W* src, int64_t count, const Run& dst, bool stream) {
  if (dst.stride == 1) {
    return visit_element(
        dst.dtype, [&]<class T>(T) { cast_run(src, count, static_cast<T*>(dst.data), stream); });
  }
  std::array<uint64_t, kCastBlock> packed;
  for (int64_t done = 0; done < count; done += kCastBlock) {
    const int64_t n = std::min(kCastBlock, count - done);
    store_run(src + done, n, {packed.data(), dst.dtype}, /*stream=*/false);
    copy_strided(packed.data(), 1, n, size_of(dst.dtype), dst.at(done * dst.stride).data,
                 dst.stride);
  }
}

template void load_run(const ConstRun&, int64_t, int32_t*, bool);
template void load_run(const ConstRun&, int64_t, int64_t*, bool);
template void load_run(const ConstRun&, int64_t, float*, bool);
template void load_run(const ConstRun&, int64_t, double*, bool);
template void store_run(const int32_t*, int64_t, const Run&, bool);
template void store_run(const int64_t*, int64_t, const Run&, bool);
template void store_run(const float*, int64_t, const Run&, bool);
template void store_run(const double*, int64_t, const Run&, bool);

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
