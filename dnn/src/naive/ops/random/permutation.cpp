#include "common/ops/random/permutation.h"

#include <array>

#include "common/ops/random/random.h"
#include "naive/elements.h"

namespace tenon::detail {
namespace naive {
namespace {

void permutation(const Call<Permutation>& call) {
  const Philox philox = philox_of(call).open();
  const TensorND& dst = call.out.dst;
  if (call.param.size <= kMostShuffled) {
    for (int i = 0; i < call.param.size; ++i) {
      const int partner = swap_partner(i, philox.long_draw(i));
      if (partner != i) store_index(dst, {i}, load_index(dst, {partner}));
      store_index(dst, {partner}, i);
    }
    return;
  }
  std::array<uint32_t, Feistel::kMostKeys> keys;
  for (size_t i = 0; i < keys.size(); ++i) keys[i] = philox.word(i);
  for (int64_t i = 0; i < call.param.size; ++i)
    store_index(dst, {i}, call.problem.feistel(i, keys.data()));
}

}  // namespace
}  // namespace naive

template <>
KernelTable<Permutation> kernel_table<Permutation, Backend::naive>() {
  return naive::only_kernel<Permutation, naive::permutation>;
}

}  // namespace tenon::detail
