#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <vector>

#include "block.h"
#include "emulated_ptx.h"
#include "grid.h"

// The layouts here follow the PTX manual's "Matrix Fragments" sections, in its terms. They share no
// code with the kernels' own, so that a mistake in either shows.

namespace emulator {
namespace {

constexpr size_t kRowBytes = 16;  // Of a matrix of ldmatrix, and of a copy.

PtxCounts counts;

bool expect(bool condition, const char* otherwise) {
  if (!condition) fail_launch(otherwise);
  return condition;
}

void expect_support() {
  expect(gpu().capability >= 80, "an instruction needs compute capability 8.0");
}

bool is_aligned(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % kRowBytes == 0;
}

/// Waits for the warp, and has one lane call `work` with the operands of all. The others are still
/// suspended then, so their operands are alive, and one meeting is enough.
template <class Operands, class Work>
void once_for_warp(const Operands& operands, Work work) {
  struct Lane {
    const Operands* operands;
    bool done;
  } mine{&operands, false};
  const WarpValues& addresses = exchange(0xffffffff, std::bit_cast<uint64_t>(&mine));
  if (mine.done) return;
  std::array<Operands, kWarp> all;
  for (unsigned lane = 0; lane < kWarp; ++lane) {
    Lane& other = *std::bit_cast<Lane*>(addresses[lane]);
    all[lane] = *other.operands;
    other.done = true;
  }
  expect_support();
  work(all);
}

float from_f16(uint32_t bits) {
  const uint32_t magnitude = (bits & 0x7fff) << 13;
  const float value = (bits & 0x7c00) == 0x7c00 ? std::bit_cast<float>(magnitude | 0x7f800000)
                                                : std::bit_cast<float>(magnitude) * 0x1p112F;
  return (bits & 0x8000) != 0 ? -value : value;
}

/// Element i of a fragment, counted from the low bits of its first register.
float element(MmaType type, const uint32_t* registers, unsigned i) {
  if (type == MmaType::tf32) return std::bit_cast<float>(registers[i] & 0xffffe000);
  const uint32_t bits = registers[i / 2] >> (i % 2 * 16) & 0xffff;
  return type == MmaType::bf16 ? std::bit_cast<float>(bits << 16) : from_f16(bits);
}

struct MmaOperands {
  float* c;
  const uint32_t *a, *b;
};

void multiply(MmaType type, const std::array<MmaOperands, kWarp>& lanes) {
  float a[16][16] = {}, b[16][8] = {};
  for (unsigned lane = 0; lane < kWarp; ++lane) {
    const unsigned group = lane >> 2, in_group = lane % 4;
    const auto a_i = [&](unsigned i) { return element(type, lanes[lane].a, i); };
    const auto b_i = [&](unsigned i) { return element(type, lanes[lane].b, i); };
    if (type == MmaType::tf32) {
      a[group][in_group] = a_i(0);
      a[group + 8][in_group] = a_i(1);
      a[group][in_group + 4] = a_i(2);
      a[group + 8][in_group + 4] = a_i(3);
      b[in_group][group] = b_i(0);
      b[in_group + 4][group] = b_i(1);
      continue;
    }
    for (unsigned i = 0; i < 8; ++i) {
      const bool upper = i < 2 || (i >= 4 && i < 6);
      a[upper ? group : group + 8][in_group * 2 + (i & 1) + (i >= 4 ? 8 : 0)] = a_i(i);
    }
    for (unsigned i = 0; i < 4; ++i) b[in_group * 2 + (i & 1) + (i >= 2 ? 8 : 0)][group] = b_i(i);
  }

  float product[16][8] = {};
  for (unsigned row = 0; row < 16; ++row) {
    for (unsigned k = 0; k < 16; ++k) {
      for (unsigned column = 0; column < 8; ++column)
        product[row][column] += a[row][k] * b[k][column];
    }
  }
  for (unsigned lane = 0; lane < kWarp; ++lane) {
    const unsigned group = lane >> 2, in_group = lane % 4;
    for (unsigned i = 0; i < 4; ++i)
      lanes[lane].c[i] += product[i < 2 ? group : group + 8][in_group * 2 + (i & 1)];
  }
  ++counts.multiplications;
}

struct LoadOperands {
  uint32_t* d;
  const void* row;
};

void load(bool trans, const std::array<LoadOperands, kWarp>& lanes) {
  for (unsigned matrix = 0; matrix < 4; ++matrix) {
    uint16_t elements[8][8];
    unsigned banks = 0;  // A bit for each four of the 32 banks.
    for (unsigned r = 0; r < 8; ++r) {
      const void* const row = lanes[8 * matrix + r].row;
      if (!expect(is_aligned(row), "a row of ldmatrix is not aligned to 16 bytes") ||
          !expect(is_shared(row, kRowBytes), "a row of ldmatrix is not in shared memory")) {
        return;
      }
      std::memcpy(elements[r], row, kRowBytes);
      banks |= 1U << (reinterpret_cast<uintptr_t>(row) / kRowBytes % 8);
    }
    if (banks != 0xff) ++counts.bank_conflicts;
    for (unsigned lane = 0; lane < kWarp; ++lane) {
      const auto at = [&](unsigned column) -> uint32_t {
        return trans ? elements[column][lane / 4] : elements[lane / 4][column];
      };
      lanes[lane].d[matrix] = at(lane % 4 * 2) | at(lane % 4 * 2 + 1) << 16;
    }
  }
}

struct Copy {
  void* dst;
  std::array<uint8_t, kRowBytes> bytes;
  int64_t group;
};

/// The copies of one thread that have not landed, oldest first.
struct CopyQueue {
  uint64_t block = 0;
  int64_t committed = 0;
  std::vector<Copy> copies{};
};

CopyQueue& copy_queue() {
  static std::array<CopyQueue, kMostThreads> queues;
  expect_support();
  CopyQueue& queue = queues[threadIdx.x];
  if (queue.block != block_serial()) queue = {.block = block_serial()};
  return queue;
}

}  // namespace

void mma(MmaType type, float (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
  once_for_warp(MmaOperands{c, a, b}, [&](const auto& lanes) { multiply(type, lanes); });
}

uint32_t cvt_rn_tf32(float value) {
  expect_support();
  if (std::isnan(value)) return 0x7fffe000;
  const auto bits = std::bit_cast<uint32_t>(value);
  return (bits + 0xfff + (bits >> 13 & 1)) & 0xffffe000;
}

void ldmatrix_x4(bool trans, uint32_t (&d)[4], const void* row) {
  once_for_warp(LoadOperands{d, row}, [&](const auto& lanes) { load(trans, lanes); });
}

void cp_async(void* dst, const void* src, int src_size) {
  if (!expect(is_aligned(dst) && is_aligned(src), "cp.async is not aligned to 16 bytes") ||
      !expect(is_shared(dst, kRowBytes), "the target of cp.async is not in shared memory") ||
      !expect(src_size >= 0 && src_size <= 16, "cp.async reads from 0 to 16 bytes")) {
    return;
  }
  CopyQueue& queue = copy_queue();
  Copy& copy = queue.copies.emplace_back(Copy{dst, {}, queue.committed});
  std::copy_n(static_cast<const uint8_t*>(src), src_size, copy.bytes.begin());
  std::memset(dst, 0xff, kRowBytes);
  ++counts.copies;
}

void cp_async_commit_group() { ++copy_queue().committed; }

void cp_async_wait_group(int pending) {
  CopyQueue& queue = copy_queue();
  auto copy = queue.copies.begin();
  for (; copy != queue.copies.end() && copy->group < queue.committed - pending; ++copy)
    std::memcpy(copy->dst, copy->bytes.data(), kRowBytes);
  queue.copies.erase(queue.copies.begin(), copy);
}

const PtxCounts& ptx_counts() { return counts; }

}  // namespace emulator
