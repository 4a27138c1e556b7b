#include "common/dispatch/overlap.h"

#include <set>

#include "common/plans/strided.h"
#include "support/backends.h"

namespace tenon::detail {
namespace {

alignas(8) std::array<std::byte, 8192> memory;

Overlap overlap(const TensorND& a, const TensorND& b) {
  return find_overlap(a.data, a.layout, b.data, b.layout);
}

std::set<const std::byte*> bytes_of(const TensorND& tensor) {
  std::set<const std::byte*> bytes;
  const int64_t size = tensor.layout.element_size();
  for (int64_t i = 0; i < tensor.layout.numel() * size; ++i) {
    const int64_t element = tensor.layout.offset_of(unravel(i / size, tensor.layout.shape()));
    bytes.insert(tensor.as<std::byte>() + element * size + i % size);
  }
  return bytes;
}

TensorND random_tensor(Generator& random) {
  const DType dtype = kAllDTypes.at(random.between(0, 9));
  Shape shape;
  Strides strides;
  for (int64_t axes = random.between(0, 3); axes > 0; --axes) {
    shape.push_back(random.between(0, 4));
    strides.push_back(random.between(-12, 12));
  }
  return {&memory[4096] + size_of(dtype) * random.between(-9, 9), {shape, strides, dtype}};
}

TEST(Overlap, AgreesWithBruteForce) {
  Generator random(1);
  for (int round = 0; round < 5000; ++round) {
    const TensorND a = random_tensor(random);
    const TensorND b = random_tensor(random);
    std::set<const std::byte*> both = bytes_of(a);
    const bool repeats = std::ssize(both) < a.layout.numel() * a.layout.element_size();
    ASSERT_EQ(find_self_overlap(a.layout), repeats ? Overlap::yes : Overlap::no)
        << to_string(a.layout);

    std::set<const std::byte*> shared = bytes_of(b);
    both.merge(shared);  // Leaves behind what was already there.
    ASSERT_EQ(overlap(a, b), shared.empty() ? Overlap::no : Overlap::yes)
        << to_string(a.layout) << " and " << to_string(b.layout);
  }
}

TEST(Overlap, SeparatesLargeViewsOfOneBuffer) {
  // Only addresses are compared, so the memory need not exist.
  const TensorND packed(memory.data(), {{64, 4096, 3, 16, 64}, DType::bf16});
  const auto third = [&](int64_t i) { return packed.slice(2, i, i + 1).permute({0, 3, 1, 2, 4}); };
  EXPECT_EQ(overlap(third(0), third(1)), Overlap::no);
  EXPECT_EQ(overlap(third(2), third(0).slice(2, 1, 4000, 7)), Overlap::no);
  EXPECT_EQ(overlap(third(1), packed.slice(1, 4095, 4096)), Overlap::yes);
  EXPECT_EQ(overlap(packed.slice(4, 0, 64, 2), packed.slice(4, 63, 0, -2)), Overlap::no);
  EXPECT_EQ(find_self_overlap(third(1).layout), Overlap::no);
}

TEST(Overlap, SeparatesSteppedSlicesOfOneBuffer) {
  // Two slices of one buffer are disjoint exactly when they are along some axis.
  const TensorND whole(memory.data(), {{100000, 48, 64}, DType::f32});
  Generator random(2);
  for (int round = 0; round < 3000; ++round) {
    std::array<TensorND, 2> parts = {whole, whole};
    bool meet = true;
    for (int axis = 0; axis < 3; ++axis) {
      std::array<int64_t, 2> begin{}, end{}, step{};
      for (size_t i = 0; i < 2; ++i) {
        begin[i] = random.between(0, whole.layout.shape()[axis] - 1);
        end[i] = random.between(begin[i] + 1, whole.layout.shape()[axis]);
        step[i] = random.between(1, 3);
        parts[i] = parts[i].slice(axis, begin[i], end[i], step[i]);
      }
      bool shared = false;
      for (int64_t at = std::max(begin[0], begin[1]), left = 6;
           left > 0 && at < std::min(end[0], end[1]); ++at, --left) {
        shared |= (at - begin[0]) % step[0] == 0 && (at - begin[1]) % step[1] == 0;
      }
      meet &= shared;
    }
    ASSERT_EQ(overlap(parts[0], parts[1]) == Overlap::no, !meet)
        << to_string(parts[0].layout) << " and " << to_string(parts[1].layout);
  }
}

TEST(Overlap, GivesUpOnAHardSearch) {
  const TensorLayout knapsack({9, 9, 9, 9, 9, 9, 9, 9},
                              {90000000019, 83741928377, 77123456791, 71919191917, 65432109871,
                               59876543219, 53535353531, 47000000033},
                              DType::u8);
  EXPECT_EQ(find_self_overlap(knapsack), Overlap::undecided);
}

}  // namespace
}  // namespace tenon::detail
