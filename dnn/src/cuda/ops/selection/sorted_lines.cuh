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

  /// Where a result lies in `values` and `index`.
  __device__ int64_t offset(int64_t of_line, int64_t rank) const {
    return this->start(of_line, k) + rank * this->lines.inner;
  }

  __device__ void write_at(int64_t at, int64_t position, T value) const {
    __stcs(values + at, value);
    __stcs(index + at, position);
  }
  __device__ void write(int64_t of_line, int64_t rank, int64_t position, T value) const {
    write_at(offset(of_line, rank), position, value);
  }
  __device__ void write(int64_t of_line, int64_t rank, Keyed<KeyFor<T>> item) const {
    const auto position = static_cast<int64_t>(item.position);
    write(of_line, rank, position, this->element(of_line, position, item.key));
  }
};

/// One launch of a selection. It takes the first k of each part of each line of its input, which
/// is src or the candidates of the round before. The last round has one part, and writes the
/// result.
template <class Key>
struct Round {
  int64_t length, part, parts;
  const Keyed<Key>* in;
  Keyed<Key>* out;

  /// `task` numbers the parts of all the lines.
  template <class T>
  __device__ void write(const SortedLines<T>& tensors, int64_t task, int rank,
                        Keyed<Key> item) const {
    if (parts == 1) return tensors.write(task, rank, item);
    out[task * tensors.k + rank] = item;
  }
};

}  // namespace tenon::detail::cuda
