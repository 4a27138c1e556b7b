#include "common/ops/optimizer/sparse_optimizer.h"
#include "x86/engines/ranking/long_sort.h"
#include "x86/runtime/either_width.h"
#include "x86/simd/casts.h"
#include "x86/simd/index_range.h"
#include "x86/simd/math.h"

// The index is sorted, stably, which makes the entries of each row a run of neighbours. A thread
// adds the gradients of a run in the cache, and updates that row at once. So each row is read and
// written once, by one thread. The sorted entries say which rows come next, and those are
// prefetched.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// Updates rows of the outputs where they lie.
template <class W>
class RowUpdater {
 public:
  using Entries = std::span<const Keyed<int64_t>>;
  static constexpr int64_t kBuffers = 3;

  RowUpdater(const SparseUpdate& problem, const Tensors<SparseAdam>& tensors,
             const Coefficients<W>& k)
      : method_(problem.method),
        rows_(problem.rows),
        width_(problem.width),
        k_(k),
        grads_(run_of(tensors.in.grads)),
        weights_(run_of(tensors.out.new_weights)),
        momenta_(tensors.out.new_momenta.as<W>()),
        variances_(tensors.out.new_variances.as<W>()) {}

  /// Takes the runs that start among entries begin..end-1. `room` holds kBuffers rows.
  HWY_FLATTEN void update_runs(Entries all, int64_t begin, int64_t end, W* room) const {
    const int64_t size = std::ssize(all);
    while (begin > 0 && begin < end && all[begin].key == all[begin - 1].key) ++begin;
    for (int64_t stop = begin; begin < end && all[begin].key < rows_; begin = stop) {
      while (stop < size && all[stop].key == all[begin].key) ++stop;
      update(all[begin].key, sum_of(all, begin, stop, room), room + 2 * room_for(width_));
    }
  }

 private:
  using Method = SparseUpdate::Method;

  HWY_INLINE const W* gradient(Entries all, int64_t i, W* buffer) const {
    const Keyed<int64_t> next = all[std::min(i + 6, std::ssize(all) - 1)];
    const auto fetch = [&](const void* table, int64_t row, int64_t bytes) {
      for (int64_t byte = 0; table != nullptr && byte < std::min<int64_t>(bytes, 1024);
           byte += kLine)
        prefetch(table, row * bytes + byte);
    };
    fetch(grads_.data, static_cast<int64_t>(next.position), width_ * size_of(grads_.dtype));
    fetch(weights_.data, next.key, width_ * size_of(weights_.dtype));
    fetch(momenta_, next.key, width_ * sizeof(W));
    fetch(variances_, next.key, (method_ == Method::row_wise_adagrad ? 1 : width_) * sizeof(W));
    return view_run(grads_.at(static_cast<int64_t>(all[i].position) * width_), width_, buffer);
  }

  /// A long run is summed in blocks, which bounds its rounding.
  HWY_INLINE const W* sum_of(Entries all, int64_t begin, int64_t end, W* room) const {
    constexpr int64_t kBlock = 256;
    const int64_t pitch = room_for(width_);
    const auto add = [&](const W* a, const W* b, W* sum) {
      for_lanes<W>(width_, [&](auto at) { store(sum, Whole{at.i}, load(a, at) + load(b, at)); });
      return sum;
    };
    const W* total = nullptr;
    for (int64_t first = begin; first < end; first += kBlock) {
      W* const into = first == begin ? room : room + pitch;
      const W* block = gradient(all, first, into);
      for (int64_t i = first + 1; i < std::min(first + kBlock, end); ++i)
        block = add(block, gradient(all, i, room + 2 * pitch), into);
      total = first == begin ? block : add(total, block, room);
    }
    return total;
  }

  HWY_INLINE void update(int64_t row, const W* grad, W* buffer) const {
    const Coefficients<W> k = k_;
    const Run to = weights_.at(row * width_);
    W* const w = to.as<W>() != nullptr ? to.as<W>() : buffer;
    if (w == buffer) load_run({to.data, to.dtype}, width_, buffer);
    const auto for_weights = [&](const auto& step) {
      for_lanes<W>(width_, [&](auto at) {
        Lanes<W> weight = load(w, at);
        step(at, load(grad, at), weight);
        store(w, at, weight);
      });
    };
    if (method_ == Method::sgd) {
      for_weights([&](auto /*at*/, Lanes<W> g, Lanes<W>& weight) {
        weight = weight - g * k.grad_scale * k.step_size;
      });
    } else if (method_ == Method::row_wise_adagrad) {
      const double squares = sum_pair<W>(width_, [&](auto at) {
        const Lanes<W> g = load(grad, at) * k.grad_scale;
        return Terms<W>{g * g};
      })[0];
      const W v = variances_[row] += static_cast<W>(squares / static_cast<double>(width_));
      const W factor = k.step_size / (std::sqrt(v) + k.eps);
      for_weights([&](auto /*at*/, Lanes<W> g, Lanes<W>& weight) {
        weight = weight - g * k.grad_scale * factor;
      });
    } else if (method_ == Method::adagrad) {
      for_weights(
          [&, variances = variances_ + row * width_](auto at, Lanes<W> given, Lanes<W>& weight) {
            const Lanes<W> g = given * k.grad_scale;
            const Lanes<W> v = fma(g, g, load(variances, at));
            adagrad_step(k, g, weight, v);
            store(variances, at, v);
          });
    } else {
      for_weights([&, momenta = momenta_ + row * width_, variances = variances_ + row * width_](
                      auto at, Lanes<W> g, Lanes<W>& weight) {
        Lanes<W> m = load(momenta, at);
        Lanes<W> v = load(variances, at);
        adamw_step(k, g, weight, m, v);
        store(momenta, at, m);
        store(variances, at, v);
      });
    }
    if (w == buffer) store_run(buffer, width_, to, /*stream=*/false);
  }

  Method method_;
  int64_t rows_, width_;
  Coefficients<W> k_;
  ConstRun grads_;
  Run weights_;
  W *momenta_, *variances_;
};

template <class W>
class SparseStep {
 public:
  SparseStep(const SparseUpdate& problem, const Device& device, Arena& arena)
      : problem_(problem),
        device_(device),
        named_(arena.take<int64_t>(problem.entries)),
        sort_(problem.entries, device, arena),
        chunk_(ceil_div(kTaskBytes / 16, problem.width + 32)),
        room_(RowUpdater<W>::kBuffers * room_for(problem.width)),
        rooms_(arena.take<W>(workers_for(device, problem.entries, chunk_), room_)) {}

  void run(const Tensors<SparseAdam>& tensors) const {
    const StepScalars scalars(problem_, SparseUpdate::scalars_in(tensors.in), tensors.out.new_step);
    const IndexArray index(tensors.in.index);
    copy_tables(device_, tensors);
    const bool is_valid = index.visit([&](const auto* values) { return name_rows(values); });
    if (is_valid && !scalars.skips() && problem_.width > 0 && problem_.entries > 0) {
      const auto entries =
          sort_.sorted(Keys<int64_t>(named_, 1, DType::i64, KeyOrder::ascending), problem_.entries);
      const RowUpdater<W> updater(problem_, tensors, sparse_coefficients<W>(scalars));
      parallel_work(device_, problem_.entries, chunk_, [&](int worker, int64_t begin, int64_t end) {
        updater.update_runs(entries, begin, end, rooms_ + worker * room_);
      });
    }
    scalars.count_step(!is_valid);
    if (!is_valid) check_indices(problem_.rule, index, 0, problem_.entries);
  }

 private:
  /// Gives each entry its row, or the number of rows if it has none. Returns whether all are valid.
  template <class Index>
  bool name_rows(const Index* values) const {
    const Bounds bounds = problem_.rule.bounds;
    return parallel_all(device_, problem_.entries, even_chunk(device_, problem_.entries, 16),
                        [&, rows = problem_.rows, named = named_](int64_t begin, int64_t end) {
                          bool all_inside = true;
                          for (int64_t i = begin; i < end; ++i) {
                            const int64_t row = wrapped(values[i], rows, bounds);
                            all_inside &= is_inside(row, rows);
                            named[i] = is_inside(row, rows) ? row : rows;
                          }
                          return all_inside || bounds == Bounds::skip;
                        });
  }

  const SparseUpdate& problem_;
  const Device& device_;
  int64_t* named_;
  LongSort<int64_t> sort_;
  int64_t chunk_, room_;
  W* rooms_;
};

template <class Op>
void sparse_step(const Call<Op>& call) {
  call.template scratch<EitherWidth<SparseStep>>().run(Tensors<SparseAdam>(call));
}

template <class Op>
constexpr Kernel<Op> kSparseStepKernels[] = {{"x86.sorted_rows", kSparseUpdatePacking, nullptr,
                                              reserve<EitherWidth<SparseStep>>, sparse_step<Op>}};

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<SparseSgd> kernel_table<SparseSgd, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kSparseStepKernels<SparseSgd>;
}

template <>
KernelTable<SparseAdagrad> kernel_table<SparseAdagrad, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kSparseStepKernels<SparseAdagrad>;
}

template <>
KernelTable<SparseAdam> kernel_table<SparseAdam, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kSparseStepKernels<SparseAdam>;
}

}  // namespace tenon::detail
