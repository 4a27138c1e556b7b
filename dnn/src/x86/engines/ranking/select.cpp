#include "x86/engines/ranking/select.h"

#include "x86/engines/ranking/stable_sort.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

constexpr int64_t kBlocksInTask = 512;

/// A key with at least k of `keys` at or below it, and seldom many more. Keys that are a multiple
/// of `groups` apart form a group, so that minima are taken a vector at a time.
template <class Key>
Key bound_for(const Key* keys, int64_t count, int64_t k, Key* HWY_RESTRICT minima) {
  constexpr int64_t kStep = kLanes<Key>;
  const Tag<Key> d;
  const int64_t groups = ceil_div(std::min(2 * k, count), kStep) * kStep;
  for (int64_t group = 0; group < groups; group += kStep) {
    auto least = hn::LoadU(d, keys + group);
    for (int64_t i = group + groups; i < count; i += groups) {
      least = hn::Min(least, hn::LoadU(d, keys + i));
    }
    hn::StoreU(least, d, minima + group);
  }
  if (groups > 32 * kStep) {
    std::nth_element(minima, minima + k - 1, minima + groups);
    return minima[k - 1];
  }
  // The k-th least is the greatest that has fewer than k below it.
  auto bound = hn::Set(d, std::numeric_limits<Key>::min());
  for (int64_t group = 0; group < groups; group += kStep) {
    const auto own = hn::LoadU(d, minima + group);
    auto room = hn::Set(d, static_cast<Key>(k));
    for (int64_t others = 0; others < groups; others += kStep) {
#pragma GCC unroll 16
      for (int64_t j = 0; j < kStep; ++j) {
        room = hn::Add(room, hn::VecFromMask(d, hn::Lt(hn::Set(d, minima[others + j]), own)));
      }
    }
    bound = hn::IfThenElse(hn::Gt(room, hn::Zero(d)), hn::Max(bound, own), bound);
  }
  return hn::GetLane(hn::MaxOfLanes(d, bound));
}

/// Appends the items of the keys at or below `bound`, whose positions start at `origin`.
template <class Key>
HWY_INLINE Keyed<Key>* keep_up_to(Key bound, const Key* keys, int64_t count, int64_t origin,
                                  Keyed<Key>* HWY_RESTRICT out) {
  const Tag<Key> d;
  for (int64_t first = 0; first < count; first += 64) {
    const int64_t size = std::min<int64_t>(64, count - first);
    uint64_t above = 0;
    for (int64_t i = 0; i < size; i += kLanes<Key>) {
      above |= bits_of(d, hn::Gt(hn::LoadU(d, keys + first + i), hn::Set(d, bound))) << i;
    }
    for (uint64_t kept = ~above & ~uint64_t{0} >> (64 - size); kept != 0; kept &= kept - 1) {
      const int64_t i = first + std::countr_zero(kept);
      *out++ = {static_cast<typename Keyed<Key>::Position>(origin + i), keys[i]};
    }
  }
  return out;
}

}  // namespace

template <class Key>
Selector<Key>::Selector(int64_t length, int64_t k, int64_t workers, Arena& arena)
    : length_(length),
      k_(k),
      blocks_(length / Keys<Key>::kBlock / 2 >= k ? ceil_div(length, Keys<Key>::kBlock) : 0),
      room_(((blocks_ > 0 ? std::max(blocks_, k * Keys<Key>::kBlock) : length) / 64 + 2) * 64),
      keys_(arena.take<Key>(workers * room_)),
      items_(arena.take<Keyed<Key>>(workers * room_)),
      spare_(arena.take<Keyed<Key>>(workers * room_)) {}

template <class Key>
const Keyed<Key>* Selector<Key>::first_items(const Keys<Key>& line, int worker,
                                             const Device* device) const {
  constexpr int64_t kBlock = Keys<Key>::kBlock;
  Key* const keys = keys_ + worker * room_;
  Keyed<Key>* const items = items_ + worker * room_;
  Keyed<Key>* const spare = spare_ + worker * room_;
  const auto select = [&](int64_t count) {
    const Key bound = bound_for(keys, count, k_, reinterpret_cast<Key*>(spare));
    return sort_either_way(items, spare, keep_up_to(bound, keys, count, 0, items) - items);
  };
  if (blocks_ == 0) {
    line.read(0, length_, keys);
    return select(length_);
  }

  if (device == nullptr) {
    line.minima(0, length_, keys);
  } else {
    parallel_for(*device, length_, kBlocksInTask * kBlock, [&](int64_t begin, int64_t end) {
      std::array<Key, kBlocksInTask + kLanes<Key>> minima;
      line.minima(begin, end - begin, minima.data());
      const int64_t padding = end == length_ ? kLanes<Key> : 0;
      std::copy_n(minima.begin(), ceil_div(end - begin, kBlock) + padding, keys + begin / kBlock);
    });
  }
  // The first k items lie in the first k blocks by minimum, which are revisited in the line's
  // order.
  const Keyed<Key> last = select(blocks_)[k_ - 1];
  Keyed<Key>* const near = keep_up_to(last.key, keys, blocks_, 0, spare);
  Keyed<Key>* end = items;
  for (const Keyed<Key>* block = spare; block != near; ++block) {
    if (last < *block) continue;
    std::array<Key, kBlock + kLanes<Key>> again;
    const auto first = static_cast<int64_t>(block->position) * kBlock;
    const int64_t size = std::min(kBlock, length_ - first);
    line.read(first, size, again.data());
    end = keep_up_to(last.key, again.data(), size, first, end);
  }
  return sort_either_way(items, spare, end - items);
}

template class Selector<int32_t>;
template class Selector<int64_t>;

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
