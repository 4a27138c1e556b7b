#include "x86/indexing/compaction.h"

#include "x86/indexing/zero_test.h"

namespace tenon::detail::x86 {
namespace {

/// For each byte, the positions of its set bits.
alignas(64) constexpr auto kSetBits = [] {
  std::array<std::array<uint16_t, 8>, 256> table{};
  for (int byte = 0; byte < 256; ++byte) {
    for (int bit = 0, found = 0; bit < 8; ++bit) {
      if ((byte >> bit & 1) != 0) table[byte][found++] = static_cast<uint16_t>(bit);
    }
  }
  return table;
}();

}  // namespace
}  // namespace tenon::detail::x86

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

constexpr int64_t kBlockWords = Compaction::kBlock / 64;

/// One table look-up and one store for every eight bits, with no branch to mispredict.
void list_dense(const uint64_t* words, int64_t count, uint16_t* HWY_RESTRICT out) {
  const hn::Full128<uint16_t> d;
  const auto* bytes = reinterpret_cast<const uint8_t*>(words);
  auto base = hn::Zero(d);
  for (int64_t word = 0; word < count; ++word) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < 8; ++i) {
      const unsigned byte = bytes[8 * word + i];
      hn::StoreU(hn::Add(base, hn::Load(d, kSetBits[byte].data())), d, out);
      out += std::popcount(byte);
      base = hn::Add(base, hn::Set(d, 8));
    }
  }
}

/// Finds the occupied words with vector compares first. Most then hold a single bit, so the inner
/// loop predicts well.
void list_sparse(const uint64_t* words, int64_t count, uint16_t* HWY_RESTRICT out) {
  const ZeroTest<uint64_t> test(DType::i64);
  for (int64_t first = 0; first < count; first += 64) {
    uint64_t occupied = count - first >= 64 ? test.word(words + first)
                                            : test.partial_word(words + first, count - first);
    for (; occupied != 0; occupied &= occupied - 1) {
      const int64_t word = first + std::countr_zero(occupied);
      for (uint64_t bits = words[word]; bits != 0; bits &= bits - 1) {
        *out++ = static_cast<uint16_t>(64 * word + std::countr_zero(bits));
      }
    }
  }
}

}  // namespace

int64_t Compaction::mark(const Device& device, const ConstTensorND& src) const {
  visit_size(src.layout.element_size(), [&]<class T>(T) {
    const ZeroTest<T> test(src.layout.dtype());
    parallel_for(device, blocks_, kTaskBytes / kBlock / sizeof(T), [&](int64_t begin, int64_t end) {
      for (int64_t block = begin; block < end; ++block) {
        const int64_t first = block * kBlock;
        starts_[block + 1] =
            test.mark(src.as<T>() + first, std::min(kBlock, size_ - first), words_ + first / 64);
      }
    });
  });
  starts_[0] = 0;
  for (int64_t block = 0; block < blocks_; ++block) starts_[block + 1] += starts_[block];
  return starts_[blocks_];
}

int64_t Compaction::list(int64_t block, Positions& positions) const {
  const int64_t found = starts_[block + 1] - starts_[block];
  const uint64_t* words = words_ + block * kBlockWords;
  const int64_t count = std::min(kBlockWords, ceil_div(size_, 64) - block * kBlockWords);
  if (found > count) {
    list_dense(words, count, positions.data());
  } else if (found > 0) {
    list_sparse(words, count, positions.data());
  }
  return found;
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
