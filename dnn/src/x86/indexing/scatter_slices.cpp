#include "x86/indexing/index_range.h"
#include "x86/indexing/offsets.h"
#include "x86/indexing/slices.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

template <class T>
void store_elements(OffsetBatches& batches, const T* src, uint8_t* table) {
  while (batches.next()) {
    const int64_t* const offsets = batches.offsets();
    const T* const values = src + batches.first();
    const int64_t size = batches.size();
    for (int64_t i = 0; i < size; ++i) {
      prefetch(table, offsets[i + OffsetBatches::kAhead]);
      if (offsets[i] != kOutside) *reinterpret_cast<T*>(table + offsets[i]) = values[i];
    }
  }
}

}  // namespace

bool all_allowed(const Device& device, const Lookup& lookup, IndexArray index) {
  const IndexRule& rule = lookup.rule;
  if (rule.bounds == Bounds::skip) return true;
  const int64_t lowest = rule.bounds == Bounds::wrap ? -rule.extent(0) : 0;
  return visit_index(index.wide ? DType::i64 : DType::i32, [&]<class Index>(Index) {
    return all_between(device, static_cast<const Index*>(index.data), lookup.count(), lowest,
                       rule.extent(0) - 1);
  });
}

void scatter_distinct(const Device& device, const Lookup& lookup, const void* src, IndexArray index,
                      void* table) {
  if (!all_allowed(device, lookup, index)) check_indices(lookup.rule, index, 0, lookup.count());
  parallel_for(device, lookup.count(), 4 * kTaskBytes / kLine, [&](int64_t begin, int64_t end) {
    OffsetBatches batches(lookup, index, begin, end);
    visit_size(lookup.element_size, [&]<class T>(T) {
      store_elements(batches, static_cast<const T*>(src), static_cast<uint8_t*>(table));
    });
  });
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
