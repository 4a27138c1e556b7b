#include "common/math/formulas.h"
#include "cuda/device/any_dtype.cuh"
#include "cuda/engines/reducer/reducer.h"
#include "cuda/engines/reducer/sweep.cuh"

namespace tenon::detail::cuda {
namespace {

/// A Fold whose mode is chosen at run time, so that one kernel serves them all.
template <class W>
struct AnyFold {
  W value, scale;
  Reduce::Mode mode;

  /// Calls `f(Fold{})` with the type that `how` needs.
  template <class F>
  __device__ static void visit(Reduce::Mode how, const F& f) {
    visit_fold<W>(how, [&]<class Known>(Known) { f(scalar::Fold<Known::value, W>{}); });
  }

  __device__ static AnyFold of_nothing(Reduce::Mode how) {
    AnyFold any{0, 0, how};
    visit(how, [&]<class Fold>(Fold) { any.assign(Fold::of_nothing()); });
    return any;
  }

  template <class Fold>
  __device__ void merge_known(Fold other) {
    Fold own = as<Fold>();
    own.merge(other);
    assign(own);
  }

  __device__ void merge(const AnyFold& other) {
    visit(mode, [&]<class Fold>(Fold) { merge_known(other.template as<Fold>()); });
  }

  __device__ W result() const {
    W found = value;
    visit(mode, [&]<class Fold>(Fold) { found = as<Fold>().result(); });
    return found;
  }

 private:
  template <class Fold>
  __device__ Fold as() const {
    if constexpr (sizeof(Fold) == sizeof(W)) {
      return {value};
    } else {
      return {value, scale};
    }
  }

  template <class Fold>
  __device__ void assign(Fold fold) {
    value = fold.value;
    if constexpr (sizeof(Fold) != sizeof(W)) scale = fold.scale;
  }
};

/// One format for boolean and all the integers. Folding them in 64 bits wraps to the same result.
struct IntegerFormat {
  static constexpr int kLanes = 4;
  using W = int64_t;
  using Values = Pack<W, kLanes>;
  using Raw = Values;

  __device__ static int skew(ConstArray /*array*/, int64_t /*at*/) { return 0; }
  __device__ static Values unpack(const Raw& raw, DType /*dtype*/) { return raw; }

  [[gnu::noinline]] __device__ static Raw fetch(ConstArray array, Slot slot) {
    return visit_any(array.dtype, [&]<class T>(T) {
      if constexpr (std::is_integral_v<Wide<T>>) {
        return convert<W>(Format<T, kLanes>::load(array, slot));
      } else {
        return Raw{};
      }
    });
  }
};

/// Where results go. Those of parts are stored as the terms of a later `merge_terms`, for which
/// this is also the job. Complete ones are divided, for a mean, and written to dst with the addend.
template <class W>
struct FoldResults : StoredTerms<AnyFold<W>> {
  Reduce::Mode mode;
  W divisor;
  ConstArray addend;
  Array dst;

  __device__ AnyFold<W> nothing() const { return AnyFold<W>::of_nothing(mode); }

  __device__ void finish(int64_t i, const AnyFold<W>& total, Team team) const {
    if (team.leads()) store(i, total);
  }

  [[gnu::noinline]] __device__ void store(int64_t i, AnyFold<W> total) const {
    W value = total.result();
    if constexpr (std::is_floating_point_v<W>) value /= divisor;
    write_as(dst, i, addend ? scalar::add(value, read_as<W>(addend, i)) : value);
  }
};

/// The pass of the sweep: each lane folds the elements that it reads.
template <class SrcFormat>
struct FoldPass {
  using F = SrcFormat;
  using State = AnyFold<typename F::W>;

  std::array<ConstArray, 1> inputs;
  FoldResults<typename F::W> results;
  bool is_parted;

  __device__ State open(int64_t /*cell*/) const { return results.nothing(); }

  __device__ void take(State (&states)[F::kLanes], const typename F::Values (&x)[1],
                       Slot slot) const {
    State::visit(results.mode, [&]<class Fold>(Fold) {
#pragma unroll
      for (int i = 0; i < F::kLanes; ++i) {
        if (slot.has(i)) states[i].merge_known(Fold::of(x[0][i]));
      }
    });
  }

  __device__ void close(int64_t cell, int64_t part, const State& total) const {
    if (is_parted) {
      results.term(cell, part) = total;
    } else {
      results.store(cell, total);
    }
  }
};

template <class F>
void visit_source_format(DType dtype, const F& f) {
  if (!is_float(dtype)) return f(IntegerFormat{});
  visit_stored(dtype, [&]<class T>(T) { f(Format<T>{}); });
}

}  // namespace

Reducer::Reducer(const Reducing& job, const Device& device, Arena& arena)
    : job_(job), gpu_(gpu_of(device)) {
  if (job.is_empty) return;
  visit_source_format(job.src_dtype, [&]<class F>(F) {
    const int64_t parts = Sweep(job, F::kLanes, gpu_).parts();
    if (parts > 1) partials_ = arena.take<AnyFold<typename F::W>>(parts, job.outputs);
  });
}

void Reducer::run(const void* src, const void* addend, void* dst) const {
  visit_source_format(job_.src_dtype, [&]<class F>(F) {
    using W = typename F::W;
    const FoldResults<W> results{{static_cast<AnyFold<W>*>(partials_), job_.outputs},
                                 job_.mode,
                                 static_cast<W>(job_.divisor()),
                                 {addend, job_.dst_dtype},
                                 {dst, job_.dst_dtype}};
    if (job_.is_empty) return merge_terms(gpu_, results, job_.outputs, 0);
    const Sweep sweep(job_, F::kLanes, gpu_);
    const bool is_parted = sweep.parts() > 1;
    run_sweep(gpu_, sweep, FoldPass<F>{{ConstArray(src, job_.src_dtype)}, results, is_parted});
    if (is_parted) merge_terms(gpu_, results, job_.outputs, sweep.parts());
  });
}

}  // namespace tenon::detail::cuda
