#include "x86/engines/ranking/keys.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// Ordering::key, for a vector of contiguous elements.
template <class T, bool kHasCeiling>
class KeyVectors {
 public:
  using Key = KeyFor<T>;

  explicit KeyVectors(const Ordering<Key>& ordering)
      : magnitude_(hn::Set(d_, ordering.magnitude)),
        highest_(hn::Set(d_, ordering.ceiling - 1)),
        beyond_(hn::Set(d_, ordering.beyond)),
        flip_(hn::Set(d_, ordering.flip)) {}

  HWY_INLINE Vec<Key> operator()(const T* src) const {
    const auto element = load_widened<Key>(src);
    if constexpr (!kHasCeiling) return hn::Xor(element, flip_);
    const auto size = hn::And(element, magnitude_);
    const auto sign = hn::BroadcastSignBit(element);
    const auto key = hn::Sub(hn::Xor(size, sign), sign);
    return hn::Xor(hn::IfThenElse(hn::Gt(size, highest_), beyond_, key), flip_);
  }

 private:
  static constexpr Tag<Key> d_{};
  Vec<Key> magnitude_, highest_, beyond_, flip_;
};

template <class Key>
HWY_INLINE Vec<Key> greatest_keys() {
  return hn::Set(Tag<Key>(), std::numeric_limits<Key>::max());
}

template <class Key>
HWY_INLINE Key least_lane(Vec<Key> keys) {
  return hn::GetLane(hn::MinOfLanes(Tag<Key>(), keys));
}

template <class T, class Encode>
HWY_INLINE void read_contiguous(const T* src, int64_t count, const Encode encode, KeyFor<T>* keys) {
  constexpr int64_t kStep = kLanes<KeyFor<T>>;
  const Tag<KeyFor<T>> d;
  for (int64_t i = 0; i < count - kStep; i += kStep) {
    prefetch_ahead(src + i, kStep);
    hn::StoreU(encode(src + i), d, keys + i);
  }
  hn::StoreU(encode(src + count - kStep), d, keys + count - kStep);
}

/// For kStreams runs of `blocks` blocks each.
template <class T, class Encode>
HWY_INLINE void minima_of_streams(const T* src, int64_t blocks, const Encode encode,
                                  KeyFor<T>* least) {
  using Key = KeyFor<T>;
  constexpr int64_t kBlock = Keys<Key>::kBlock;
  // Short runs end before the hardware has caught on, so they fetch whatever follows them.
  const bool are_short = blocks * kBlock * sizeof(T) <= 16384;
  for (int64_t block = 0; block < blocks; ++block, src += kBlock) {
    Vec<Key> lanes[kStreams];
    for (auto& each : lanes) each = greatest_keys<Key>();
#pragma GCC unroll 2
    for (int64_t i = 0; i < kBlock; i += kLanes<Key>) {
      for (int64_t s = 0; s < kStreams; ++s) {
        if (are_short)
          prefetch(src + s * blocks * kBlock + i, kStreams * blocks * kBlock * sizeof(T));
        lanes[s] = hn::Min(lanes[s], encode(src + s * blocks * kBlock + i));
      }
    }
    for (int64_t s = 0; s < kStreams; ++s) least[s * blocks + block] = least_lane<Key>(lanes[s]);
  }
}

}  // namespace

/// Calls `f(elements)`, as signed integers of their size.
template <class Key>
template <class F>
HWY_INLINE void Keys<Key>::visit(const F& f) const {
  if constexpr (sizeof(Key) == 4) {
    if (size_ == 1) return f(reinterpret_cast<const int8_t*>(data_));
    if (size_ == 2) return f(reinterpret_cast<const int16_t*>(data_));
  }
  f(reinterpret_cast<const Key*>(data_));
}

template <class Key>
void Keys<Key>::read(int64_t first, int64_t count, Key* keys) const {
  visit([&]<class T>(const T* src) {
    if (stride_ != 1 || count < kLanes<Key>) {
      for (int64_t i = 0; i < count; ++i) keys[i] = ordering_.key(src[(first + i) * stride_]);
    } else if (ordering_.ceiling == 0) {
      read_contiguous(src + first, count, KeyVectors<T, false>(ordering_), keys);
    } else {
      read_contiguous(src + first, count, KeyVectors<T, true>(ordering_), keys);
    }
  });
  hn::StoreU(greatest_keys<Key>(), Tag<Key>(), keys + count);
}

template <class Key>
void Keys<Key>::minima(int64_t first, int64_t count, Key* least) const {
  const Tag<Key> d;
  const int64_t share = stride_ == 1 ? count / kBlock / kStreams : 0;
  visit([&]<class T>(const T* src) {
    if (ordering_.ceiling == 0) {
      minima_of_streams(src + first, share, KeyVectors<T, false>(ordering_), least);
    } else {
      minima_of_streams(src + first, share, KeyVectors<T, true>(ordering_), least);
    }
  });
  int64_t block = share * kStreams;
  for (; block * kBlock < count; ++block) {
    std::array<Key, kBlock + kLanes<Key>> keys;
    const int64_t size = std::min(kBlock, count - block * kBlock);
    read(first + block * kBlock, size, keys.data());
    auto lanes = greatest_keys<Key>();
    for (int64_t i = 0; i < size; i += kLanes<Key>) lanes = hn::Min(lanes, hn::LoadU(d, &keys[i]));
    least[block] = least_lane<Key>(lanes);
  }
  hn::StoreU(greatest_keys<Key>(), d, least + block);
}

template <class Key>
void Keys<Key>::write(const Keyed<Key>* items, int64_t count, void* values, int64_t* index,
                      int64_t offset, int64_t stride) const {
  visit([&]<class T>(const T* src) {
    const Ordering<Key> ordering = ordering_;
    T* const out = static_cast<T*>(values) + offset;
    for (int64_t i = 0; i < count; ++i) {
      const auto [position, key] = items[i];
      out[i * stride] = HWY_LIKELY(ordering.is_unambiguous(key))
                            ? static_cast<T>(ordering.element(key))
                            : src[position * stride_];
      if (index != nullptr) index[offset + i * stride] = position;
    }
  });
}

template class Keys<int32_t>;
template class Keys<int64_t>;

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
