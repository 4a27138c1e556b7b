#pragma once

#include "common/plans/lookup.h"
#include "cuda/device/divider.cuh"
#include "cuda/device/faults.cuh"

namespace tenon::detail::cuda {

/// Turns the number of a slice into its byte offset in the table, by reading the slice's tuple from
/// the index and checking it (see Lookup). Gathers and scatters share it. Slices are numbered in U.
template <class U>
struct Locator {
  IndexCheck index;
  OffsetMap<U> bases;
  Divider<U> tuples;
  bool index_repeats;
  int64_t index_size;
  /// A coordinate whose slices are skipped, as if outside the table, but without an error. It is -1
  /// if there is none.
  int64_t padding;
  std::array<int64_t, kMaxRank> strides{};

  Locator(const CudaDevice& gpu, const Lookup& lookup, IndexArray values, int64_t skipped = -1)
      : index{lookup.rule, values, gpu.fault_sink()},
        bases(lookup.bases, lookup.element_size),
        tuples(std::max<int64_t>(lookup.tuples, 1)),
        index_repeats(lookup.index_repeats()),
        index_size(lookup.index_size()),
        padding(skipped) {
    for (int j = 0; j < lookup.rule.arity; ++j)
      strides[j] = lookup.strides[j] * lookup.element_size;
  }

  /// Locates kInFlight slices at once, so that their index loads overlap. For each k with
  /// `inside[k]` set, it adds the slice's offset to `offsets[k]`, or clears `inside[k]` if the
  /// tuple is outside the table or is padding. It reads nothing for the others. Returns whether it
  /// met an index that is an error.
  __device__ bool locate(const U (&slices)[kInFlight], int64_t (&offsets)[kInFlight],
                         bool (&inside)[kInFlight]) const {
    const IndexRule& rule = index.rule;
    bool bad = false;
#pragma unroll 1
    for (int j = 0; j < rule.arity; ++j) {
      const auto position = [&](int k) {
        U tuple = slices[k];
        if (index_repeats) tuple = tuples.split(tuple);
        return static_cast<int64_t>(tuple) * rule.arity + j;
      };
      const auto values =
          load_indices<kInFlight>(index.values, position, [&](int k) { return inside[k]; });
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        const int64_t at = wrapped(values[k], rule.extent(j), rule.bounds);
        const bool in_range = is_inside(at, rule.extent(j));
        bad |= inside[k] && !in_range;
        inside[k] = inside[k] && in_range && at != padding;
        if (inside[k]) offsets[k] += at * strides[j];
      }
    }
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      if (inside[k]) offsets[k] += bases(slices[k]);
    }
    return bad && rule.bounds != Bounds::skip;
  }

  /// Every lane of a warp calls this at the end of the kernel, with whether `locate` ever returned
  /// true.
  __device__ void report(bool met_bad) const { index.report(met_bad, 0, index_size); }
};

/// The widest unit in which every slice is aligned, both in the table and in `packed`.
inline int64_t unit_for(const Lookup& lookup, const void* table, const void* packed) {
  const int64_t size = lookup.element_size;
  uint64_t bits = address_of(table) | address_of(packed) | unit_constraints(lookup.slice, size);
  for (const int64_t stride : lookup.bases.strides) bits |= stride * size;
  for (const int64_t stride : lookup.strides) bits |= stride * size;
  // An empty table may have any pointer.
  return std::max(widest_unit(bits), size);
}

}  // namespace tenon::detail::cuda
