#pragma once

#include "common/ops/selection/sort.h"
#include "cuda/engines/ranking/keys.cuh"

namespace tenon::detail::cuda {

/// The tensors of a call of Sort or TopK.
template <class T>
struct SortedLines : Keys<T> {
  T* values;
  int64_t* index;
  int64_t k;

  template <class Op>
  explicit SortedLines(const Call<Op>& call)
      : Keys<T>(call.problem, call.in.src.data),
        values(call.out.values.template as<T>()),
        index(call.out.index.template as<int64_t>()),
        k(call.problem.k) {}

  __device__ void write(int64_t of_line, int64_t rank, int64_t position, T value) const {
    const int64_t at = this->start(of_line, k) + rank * this->lines.inner;
    __stcs(values + at, value);
    __stcs(index + at, position);
  }
  __device__ void write(int64_t of_line, int64_t rank, Keyed<KeyFor<T>> item) const {
    const auto position = static_cast<int64_t>(item.position);
    write(of_line, rank, position, this->element(of_line, position, item.key));
  }
};

}  // namespace tenon::detail::cuda
