#include "x86/engines/compaction/compaction.h"

#include <mutex>
#include <utility>

#include "x86/simd/zero_test.h"

namespace tenon::detail::x86 {
namespace {

/// For each byte, the positions of its set bits.
alignas(64) constexpr auto kSetBits = [] {
  std::array<std::array<uint8_t, 8>, 256> table{};
  for (int byte = 0; byte < 256; ++byte) {
    for (int bit = 0, found = 0; bit < 8; ++bit) {
      if ((byte >> bit & 1) != 0) table[byte][found++] = static_cast<uint8_t>(bit);
    }
  }
  return table;
}();

}  // namespace
}  // namespace tenon::detail::x86

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// One table look-up and one store for every eight bits, with no branch to mispredict. It
/// prefetches a line of `upcoming` for each word, unless that is null.
void list_dense(std::span<const uint64_t> words, uint16_t* HWY_RESTRICT out, const void* upcoming) {
  const hn::Full128<uint16_t> d;
  const hn::Full64<uint8_t> entry;
  const auto* bytes = reinterpret_cast<const uint8_t*>(words.data());
  auto base = hn::Zero(d);
  for (int64_t word = 0; word < std::ssize(words); ++word) {
    if (upcoming != nullptr) prefetch(upcoming, word * kLine);
#pragma GCC unroll 8
    for (int64_t i = 0; i < 8; ++i) {
      const uint64_t byte = bytes[8 * word + i];
      hn::StoreU(hn::Add(base, hn::PromoteTo(d, hn::Load(entry, kSetBits[byte].data()))), d, out);
      out += std::popcount(byte);
      base = hn::Add(base, hn::Set(d, 8));
    }
  }
}

/// Finds the occupied words with vector compares first. Most then hold a single bit, so the inner
/// loop predicts well.
void list_sparse(std::span<const uint64_t> words, uint16_t* HWY_RESTRICT out) {
  const int64_t count = std::ssize(words);
  const ZeroTest<uint64_t> test(DType::i64);
  for (int64_t first = 0; first < count; first += 64) {
    uint64_t occupied = count - first >= 64 ? test.word(&words[first])
                                            : test.partial_word(&words[first], count - first);
    for (; occupied != 0; occupied &= occupied - 1) {
      const int64_t word = first + std::countr_zero(occupied);
      for (uint64_t bits = words[word]; bits != 0; bits &= bits - 1) {
        *out++ = static_cast<uint16_t>(64 * word + std::countr_zero(bits));
      }
    }
  }
}

}  // namespace

bool Compaction::Listing::next() {
  do {
    if (!next_even_if_empty()) return false;
  } while (count() == 0);
  return true;
}

bool Compaction::Listing::next_even_if_empty() {
  if (++block_ == end_) return false;
  if (count() == 0) return true;
  const std::span<const uint64_t> words = mask_.words_of(block_);
  if (count() <= std::ssize(words)) {
    list_sparse(words, positions_.data());
    return true;
  }
  list_dense(words, positions_.data(), upcoming_.empty() ? nullptr : upcoming_.data());
  upcoming_ = upcoming_.subspan(std::min(upcoming_.size(), words.size() * kLine));
  return true;
}

void Compaction::Listing::copy_elements(const ConstTensorND& src, int64_t count,
                                        Writer& writer) const {
  visit_size(src.layout.element_size(), [&]<class T>(T) {
    constexpr int64_t kBatch = 1024 / sizeof(T);
    const T* const block = src.as<T>() + origin();
    for (int64_t first = 0; first < count; first += kBatch) {
      const int64_t size = std::min(kBatch, count - first);
      const uint16_t* const places = positions() + first;
      T* HWY_RESTRICT const out = writer.next<T>();
#pragma GCC unroll 4
      for (int64_t i = 0; i < size; ++i) out[i] = block[places[i]];
      writer.commit(size * int64_t{sizeof(T)});
    }
  });
}

std::span<const uint64_t> Compaction::words_of(int64_t block) const {
  const int64_t size = std::min(kBlock, size_ - block * kBlock);
  return {words_ + places_[block] * (kBlock / 64), static_cast<size_t>(ceil_div(size, 64))};
}

void Compaction::mark_blocks(const ConstTensorND& src, int64_t begin, int64_t end,
                             int64_t place) const {
  const int64_t first = begin * kBlock;
  visit_size(src.layout.element_size(), [&]<class T>(T) {
    ZeroTest<T>(src.layout.dtype())
        .mark(src.as<T>() + first, std::min(end * kBlock, size_) - first,
              words_ + place * (kBlock / 64));
  });
  for (int64_t block = begin; block < end; ++block) {
    places_[block] = place + block - begin;
    int64_t count = 0;
#pragma GCC unroll 4
    for (const uint64_t word : words_of(block)) count += std::popcount(word);
    starts_[block + 1] = count;
  }
}

void Compaction::scan(int64_t begin, int64_t end) const {
  if (begin == 0) starts_[0] = 0;
  for (int64_t block = begin; block < end; ++block) starts_[block + 1] += starts_[block];
}

void Compaction::mark(const Device& device, const ConstTensorND& src, int64_t task) const {
  parallel_for(device, blocks_, task,
               [&](int64_t begin, int64_t end) { mark_blocks(src, begin, end, begin); });
  scan(0, blocks_);
}

// Memory serves a mix of reads and writes faster than either alone, and a mask that was just made
// is still cached. A task can be expanded once all before it are marked, but no thread waits for
// that: it expands the oldest tasks that are ready, if any, and then marks a new one.
int64_t Compaction::mark_and_expand(const Device& device, const ConstTensorND& src, int64_t task,
                                    Expand expand) const {
  const auto byte_of = [&](int64_t block) {
    return src.as<uint8_t>() + std::min(block * kBlock, size_) * src.layout.element_size();
  };
  std::fill_n(marked_, blocks_, false);
  std::mutex mutex;
  int64_t scanned = 0;
  int64_t claimed = 0;
  int64_t free_count = 0;
  parallel_in_order(device, blocks_, task, [&](int /*worker*/, int64_t begin, int64_t end) {
    std::unique_lock lock(mutex);
    const int64_t first = claimed;
    const int64_t last = claimed =
        std::min(claimed + 2 * task, scanned);  // Two, to work off a backlog.
    Listing ready(*this, first, last, {byte_of(begin), byte_of(end)});
    // The place of a mask that is done with is still cached; the task's own would have to be read.
    const int64_t place = free_count > 0 ? free_places_[--free_count] : begin;
    lock.unlock();
    expand(ready);
    mark_blocks(src, begin, end, place);

    lock.lock();
    for (int64_t block = first; block + task <= last && block + task < blocks_; block += task) {
      free_places_[free_count++] = places_[block];
    }
    std::fill(marked_ + begin, marked_ + end, true);
    const int64_t reached = std::find(marked_ + scanned, marked_ + blocks_, false) - marked_;
    scan(std::exchange(scanned, reached), reached);
  });
  return claimed;
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
