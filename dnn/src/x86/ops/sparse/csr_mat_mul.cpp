#include "common/ops/sparse/csr_mat_mul.h"

#include "x86/engines/ranking/long_sort.h"
#include "x86/ops/sparse/csr.h"
#include "x86/simd/runs.h"

// A sparse matrix in CSR form times a dense one. A row of dst is a weighted sum of the dense rows
// that its entries name. It is summed in registers, a strip of up to eight vectors of columns at a
// time, so dst is written once and never read. The dense rows lie anywhere, but the indices say
// which come next, so they are prefetched.
//
// A task is some whole rows, and one very long row would keep a single thread busy. So the entries
// are also cut into chunks at every multiple of 1024. A first parallel step sums each chunk that
// lies wholly within one row, and the row then adds that sum in place of the chunk's entries. The
// chunks do not depend on the number of threads, so neither does the result.
//
// The transposed product would have threads add into the same rows. It builds the CSR form of the
// transpose instead, and then proceeds as above. A small one is quicker on one thread, which adds
// each entry's term straight to dst.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// A valid CSR matrix.
template <class Sum>
struct Matrix {
  int64_t rows;
  IndexArray indptr, indices;
  const Sum* weights;  // Null for ones.
  bool mean;
  int64_t heads;  // An entry has a weight for each, and each takes an equal share of the columns.
};

/// The two steps of the product: first the chunks, and then the rows.
template <class T>
class SparseProduct {
 public:
  using Sum = Wide<T>;
  static constexpr int64_t kChunk = 1024;

  SparseProduct(const Matrix<Sum>& matrix, const T* dense, int64_t width, Sum* chunk_sums, T* dst)
      : matrix_(matrix),
        end_(matrix.indptr[matrix.rows]),
        width_(width),
        head_width_(width / matrix.heads),
        dense_(dense),
        chunk_sums_(chunk_sums),
        dst_(dst) {}

  void run(const Device& device) const {
    const IndexArray indptr = matrix_.indptr;
    const int64_t entries_in_task =
        ceil_div(4 * kTaskBytes, std::max<int64_t>(width_ * sizeof(T), kLine));
    parallel_for(device, end_ / kChunk, ceil_div(entries_in_task, kChunk),
                 [&](int64_t first, int64_t last) {
                   for (int64_t begin = first * kChunk; begin < last * kChunk; begin += kChunk) {
                     if (begin < indptr[0]) continue;
                     if (indptr[row_of_entry(indptr, matrix_.rows, begin) + 1] < begin + kChunk)
                       continue;
                     sum({begin, begin + kChunk, nullptr});
                   }
                 });
    const int64_t average = 1 + (end_ - indptr[0]) / matrix_.rows;
    // Rows differ in length, so the threads take them in small helpings.
    const int64_t even =
        even_chunk(device, matrix_.rows, average * std::max<int64_t>(width_ * sizeof(T), kLine));
    parallel_for(device, matrix_.rows, even < matrix_.rows ? ceil_div(even, int64_t{8}) : even,
                 [&](int64_t first, int64_t last) {
                   for (int64_t row = first; row < last; ++row) {
                     sum({indptr[row], indptr[row + 1], dst_ + row * width_});
                   }
                 });
  }

 private:
  struct Entries {
    int64_t begin, end;
    T* row;  // Null for a chunk.
  };

  void sum(const Entries& entries) const {
    for (int64_t head = 0; head < matrix_.heads; ++head) sum_head(entries, head);
  }

  void sum_head(const Entries& entries, int64_t head) const {
    int64_t column = head * head_width_;
    const int64_t end = column + head_width_;
    const Tag<Sum> whole;
    const auto take_strips = [&]<int kVectors>(std::integral_constant<int, kVectors>) {
      for (; end - column >= kVectors * kLanes<Sum>; column += kVectors * kLanes<Sum>)
        sum_strip<kVectors>(whole, entries, column, head);
    };
    take_strips(std::integral_constant<int, 8>());
    take_strips(std::integral_constant<int, 6>());
    take_strips(std::integral_constant<int, 4>());
    take_strips(std::integral_constant<int, 2>());
    // The rest is done with the widest vector that fits. The last overlaps the one before it.
    const auto take_rest = [&](auto d) {
      for (const int64_t step = hn::MaxLanes(d); head_width_ >= step && column < end;
           column += step)
        sum_strip<1>(d, entries, std::min(column, end - step), head);
    };
    take_rest(whole);
    if constexpr (kIsa == Isa::avx512) take_rest(hn::Half<Tag<Sum>>());
    take_rest(hn::Full128<Sum>());
    take_rest(hn::CappedTag<Sum, 1>());
  }

  template <int kVectors, class D>
  HWY_NOINLINE void sum_strip(D d, const Entries& entries, int64_t column, int64_t head) const {
    constexpr int64_t kStep = hn::MaxLanes(D());
    constexpr int64_t kBytes = kVectors * kStep * sizeof(T);
    constexpr int64_t kAhead = std::min<int64_t>(32, 3072 / kBytes);
    const T* const dense = dense_ != nullptr ? dense_ + column : nullptr;  // It may have no rows.
    hn::Vec<D> sums[kVectors];
    for (auto& each : sums) each = hn::Zero(d);
    for (int64_t i = entries.begin; i < entries.end;) {
      const int64_t stop = std::min(entries.end, (i / kChunk + 1) * kChunk);
      if (entries.row != nullptr && stop - i == kChunk) {
        const Sum* const chunk = chunk_sums_ + i / kChunk * width_ + column;
        for (int v = 0; v < kVectors; ++v)
          sums[v] = hn::Add(sums[v], hn::LoadU(d, chunk + v * kStep));
        i = stop;
      }
      for (; i < stop; ++i) {
        const T* const next = dense + matrix_.indices[std::min(i + kAhead, end_ - 1)] * width_;
        for (int64_t byte = 0; byte < kBytes; byte += kLine) prefetch(next, byte);
        prefetch(next, kBytes - 1);
        const T* const row = dense + matrix_.indices[i] * width_;
        const auto weight =
            hn::Set(d, matrix_.weights != nullptr ? matrix_.weights[i * matrix_.heads + head] : 1);
        for (int v = 0; v < kVectors; ++v) {
          sums[v] = hn::MulAdd(weight, load_wide(d, row + v * kStep), sums[v]);
        }
      }
    }
    if (entries.row == nullptr) {
      Sum* const chunk = chunk_sums_ + entries.begin / kChunk * width_ + column;
      for (int v = 0; v < kVectors; ++v) hn::StoreU(sums[v], d, chunk + v * kStep);
      return;
    }
    if (matrix_.mean && entries.begin < entries.end) {
      const auto count = hn::Set(d, static_cast<Sum>(entries.end - entries.begin));
      for (auto& each : sums) each = hn::Div(each, count);
    }
    for (int v = 0; v < kVectors; ++v) store_narrow(sums[v], d, entries.row + column + v * kStep);
  }

  const Matrix<Sum> matrix_;
  const int64_t end_, width_, head_width_;
  const T* const dense_;
  Sum* const chunk_sums_;
  T* const dst_;
};

/// Builds the transpose by sorting the entries by column, which keeps each column's rows in order.
template <class Sum, class Key>
class Transposer {
 public:
  Transposer(const Problem<CsrMatMul>& problem, const Device& device, Arena& arena)
      : problem_(problem),
        device_(device),
        sort_(problem.entries, device, arena),
        entries_(arena.take<Entry>(problem.entries)),
        indptr_(arena.take<int64_t>(problem.columns() + 1)),
        indices_(arena.take<int64_t>(problem.entries)),
        weights_(arena.take<Sum>(problem.entries, problem.heads)) {}

  Matrix<Sum> run(const Matrix<Sum>& matrix) const {
    const IndexArray indptr = matrix.indptr;
    const int64_t origin = indptr[0];
    const int64_t stored = indptr[matrix.rows] - origin;
    const int64_t heads = matrix.heads;
    for_each_row_run(device_, matrix.rows, indptr, [&](int64_t row, int64_t begin, int64_t end) {
      const auto count = static_cast<Sum>(matrix.mean ? indptr[row + 1] - indptr[row] : 1);
      for (int64_t i = begin; i < end; ++i) {
        entries_[i - origin] = {
            row, (matrix.weights != nullptr && heads == 1 ? matrix.weights[i] : 1) / count};
      }
    });
    const Keys<Key> columns(matrix.indices.data, 1, problem_.index_dtype, KeyOrder::ascending);
    const Keyed<Key>* const items = sort_.sorted(columns.shifted(origin), stored).data();
    const auto column_at = [&](int64_t i) { return i < 0 ? -1 : int64_t{items[i].key}; };
    parallel_for(device_, stored, kTaskBytes / 16, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        prefetch(entries_ + items[std::min(i + 48, stored - 1)].position);
        const auto entry = static_cast<int64_t>(items[i].position);
        indices_[i] = entries_[entry].row;
        for (int64_t head = 0; head < heads; ++head) {
          weights_[i * heads + head] =
              entries_[entry].weight *
              (heads == 1 ? 1 : matrix.weights[(origin + entry) * heads + head]);
        }
        for (int64_t column = column_at(i - 1); column < column_at(i);) indptr_[++column] = i;
      }
    });
    std::fill(indptr_ + column_at(stored - 1) + 1, indptr_ + problem_.columns() + 1, stored);
    return {problem_.columns(), IndexArray(indptr_), IndexArray(indices_), weights_, false, heads};
  }

 private:
  struct Entry {
    int64_t row;
    Sum weight;  // With several heads, only the factor that they share.
  };

  const Problem<CsrMatMul>& problem_;
  const Device& device_;
  LongSort<Key> sort_;
  Entry* entries_;
  int64_t *indptr_, *indices_;
  Sum* weights_;
};

/// The transposed product on one thread, with no sorting.
template <class T>
class TermByTerm {
 public:
  static bool may_suit(const Problem<CsrMatMul>& problem) {
    return problem.transpose && problem.width > 0 && problem.heads == 1 && !kIsHalf<T> &&
           problem.entries <= (1 << 23) / (problem.width + 4);
  }

  TermByTerm(const Problem<CsrMatMul>& problem, Arena& arena)
      : problem_(problem),
        counts_(arena.take<int32_t>(may_suit(problem) ? problem.columns() : 0)) {}

  /// A column with more entries than a chunk would lose accuracy, if they were added one by one.
  bool suits(const Matrix<Wide<T>>& matrix) const {
    if (!may_suit(problem_)) return false;
    std::fill_n(counts_, problem_.columns(), 0);
    for (int64_t i = matrix.indptr[0], end = matrix.indptr[matrix.rows]; i < end; ++i) {
      if (++counts_[matrix.indices[i]] > SparseProduct<T>::kChunk) return false;
    }
    return true;
  }

  /// Adds the product to dst.
  HWY_FLATTEN void run(const Matrix<Wide<T>> matrix, const T* dense, T* dst) const {
    const int64_t width = problem_.width;
    for (int64_t row = 0; row < matrix.rows; ++row, dense += width) {
      const int64_t end = matrix.indptr[row + 1];
      const auto count = static_cast<Wide<T>>(matrix.mean ? end - matrix.indptr[row] : 1);
      for (int64_t i = matrix.indptr[row]; i < end; ++i) {
        const Wide<T> weight = (matrix.weights != nullptr ? matrix.weights[i] : 1) / count;
        T* const to = dst + matrix.indices[i] * width;
        // Whole stores of any width can be forwarded to the next load, where masked ones cannot.
        int64_t j = 0;
        const auto add_with = [&](auto d) {
          for (const int64_t step = hn::MaxLanes(d); j + step <= width; j += step)
            store_narrow(
                hn::MulAdd(hn::Set(d, weight), load_wide(d, dense + j), load_wide(d, to + j)), d,
                to + j);
        };
        add_with(Tag<Wide<T>>());
        add_with(hn::Full128<Wide<T>>());
        add_with(hn::CappedTag<Wide<T>, 1>());
      }
    }
  }

 private:
  const Problem<CsrMatMul>& problem_;
  int32_t* counts_;
};

template <class T>
struct ProductScratch {
  using Sum = Wide<T>;
  Sum *chunk_sums, *wide_values;
  TermByTerm<T> term_by_term;
  std::optional<Transposer<Sum, int32_t>> narrow_transposer;
  std::optional<Transposer<Sum, int64_t>> wide_transposer;

  ProductScratch(const Problem<CsrMatMul>& problem, const Device& device, Arena& arena)
      : chunk_sums(arena.take<Sum>(problem.entries / SparseProduct<T>::kChunk, problem.width)),
        wide_values(
            arena.take<Sum>(kIsHalf<T> && problem.has_values ? problem.entries : 0, problem.heads)),
        term_by_term(problem, arena) {
    if (!problem.transpose || problem.width == 0) return;
    if (problem.index_dtype == DType::i32) narrow_transposer.emplace(problem, device, arena);
    if (problem.index_dtype == DType::i64) wide_transposer.emplace(problem, device, arena);
  }
};

void reserve_product(const Problem<CsrMatMul>& problem, const Device& device, Arena& arena) {
  visit_float(problem.dtype,
              [&]<class T>(T) { reserve<ProductScratch<T>>(problem, device, arena); });
}

const char* too_many_to_transpose(const Problem<CsrMatMul>& problem) {
  const bool fits = problem.index_dtype == DType::i64 || problem.entries <= UINT32_MAX;
  return !problem.transpose || fits ? nullptr : "i32 indices has 2^32 entries or more";
}

template <class T>
void multiply(const Call<CsrMatMul>& call) {
  const Problem<CsrMatMul>& problem = call.problem;
  const auto scratch = call.scratch<ProductScratch<T>>();
  Matrix<Wide<T>> matrix{
      problem.rows, IndexArray(call.in.indptr), IndexArray(call.in.indices), nullptr, problem.mean,
      problem.heads};
  if (call.in.values) {
    const T* const values = call.in.values->as<T>();
    if constexpr (kIsHalf<T>) {
      parallel_for(call.device, problem.entries * problem.heads, kTaskBytes / 4,
                   [&](int64_t begin, int64_t end) {
                     convert(values + begin, end - begin, scratch.wide_values + begin);
                   });
      matrix.weights = scratch.wide_values;
    } else {
      matrix.weights = values;
    }
  }
  if (scratch.term_by_term.suits(matrix)) {
    clear(call.device, call.out.dst);
    return scratch.term_by_term.run(matrix, call.in.dense.as<T>(), call.out.dst.as<T>());
  }
  if (scratch.narrow_transposer) matrix = scratch.narrow_transposer->run(matrix);
  if (scratch.wide_transposer) matrix = scratch.wide_transposer->run(matrix);
  SparseProduct<T>(matrix, call.in.dense.as<T>(), problem.width, scratch.chunk_sums,
                   call.out.dst.as<T>())
      .run(call.device);
}

void csr_mat_mul(const Call<CsrMatMul>& call) {
  const IndexArray indptr(call.in.indptr);
  check_rows(call.device, call.problem, indptr, call.out.dst);
  check_columns(call.device, call.problem, indptr, IndexArray(call.in.indices), call.out.dst);
  if (call.out.dst.layout.empty()) return;
  visit_float(call.problem.dtype, [&]<class T>(T) { multiply<T>(call); });
}

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<CsrMatMul> kernel_table<CsrMatMul, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<CsrMatMul> kTable[] = {
      {.name = "x86.row_sums",
       .packing = {.contiguous = {"indptr", "indices", "values", "dense", "dst"}},
       .declines = decline_if<CsrMatMul, x86::simd::too_many_to_transpose>,
       .workspace = x86::simd::reserve_product,
       .run = x86::simd::csr_mat_mul}};
  return kTable;
}

}  // namespace tenon::detail
