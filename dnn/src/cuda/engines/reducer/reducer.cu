#include "common/math/formulas.h"
#include "cuda/device/any_dtype.cuh"
#include "cuda/device/zero_test.cuh"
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
  using Raw = Words<W, kLanes>;

  __device__ static int skew(ConstArray /*array*/, int64_t /*at*/) { return 0; }

  __device__ static Raw fetch(ConstArray array, Slot slot) {
    if (array.dtype == DType::i64) return Format<W, kLanes>::fetch(array, slot);
    if (array.dtype == DType::i32) return resize<Raw>(Format<int32_t, kLanes>::fetch(array, slot));
    if (array.dtype == DType::i16) return resize<Raw>(Format<int16_t, kLanes>::fetch(array, slot));
    return resize<Raw>(Format<uint8_t, kLanes>::fetch(array, slot));
  }

  __device__ static Values unpack(const Raw& raw, DType dtype) {
    const auto of = [&]<class T>(T) {
      return convert<W>(same_bits<Pack<T, kLanes>>(resize<Words<T, kLanes>>(raw)));
    };
    if (dtype == DType::i64) return of(int64_t{});
    if (dtype == DType::i32) return of(int32_t{});
    if (dtype == DType::i16) return of(int16_t{});
    return dtype == DType::i8 ? of(int8_t{}) : dtype == DType::u8 ? of(uint8_t{}) : of(Flag{});
  }
};

/// Sixteen elements of boolean, u8 or i8.
struct SixteenBytes : Format<uint8_t> {
  using Values = Pack<int32_t, kLanes>;

  __device__ static Values unpack(Raw raw, DType dtype) {
    if (dtype == DType::i8) return convert<int32_t>(same_bits<Pack<int8_t, kLanes>>(raw));
    if (dtype == DType::boolean) {
#pragma unroll
      for (uint32_t& word : raw.lanes) word = nonzero_bytes(word) >> 7;
    }
    return convert<int32_t>(same_bits<Pack<uint8_t, kLanes>>(raw));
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
  bool is_parted = false;

  __device__ AnyFold<W> nothing() const { return AnyFold<W>::of_nothing(mode); }

  __device__ void finish(int64_t i, const AnyFold<W>& total, Team team) const {
    if (team.leads()) store(i, total);
  }

  __device__ void keep(int64_t i, int64_t part, const AnyFold<W>& total) const {
    if (is_parted) {
      this->term(i, part) = total;
    } else {
      store(i, total);
    }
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

  FoldPass(ConstArray src, const FoldResults<typename F::W>& its_results)
      : inputs{src}, results(its_results) {}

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
    results.keep(cell, part, total);
  }
};

/// The pass for bytes, of which a thread must fold 16 in the time that it has for four floats. So
/// it works in 32 bits, which hold the sum of any part, and knows only sums, maxima and minima. Of
/// booleans, `any` is the maximum and `all` is the minimum.
struct BytePass {
  using F = SixteenBytes;

  struct State {
    int32_t value;
    Reduction how;

    __device__ void merge(const State& other) { value = combine(how, value, other.value); }
  };

  std::array<ConstArray, 1> inputs;
  FoldResults<int64_t> results;
  Reduction how;

  static bool takes(const Reducing& job) {
    return size_of(job.src_dtype) == 1 && job.mode != Reduce::Mode::product &&
           job.mode != Reduce::Mode::sum_of_squares;
  }

  BytePass(ConstArray src, const FoldResults<int64_t>& its_results)
      : inputs{src}, results(its_results), how(Reduction::add) {
    using enum Reduce::Mode;
    if (results.mode == any || results.mode == all) inputs[0].dtype = DType::boolean;
    if (results.mode == any || results.mode == max) how = Reduction::max;
    if (results.mode == all || results.mode == min) how = Reduction::min;
  }

  __device__ State open(int64_t /*cell*/) const { return {neutral<int32_t>(how), how}; }

  __device__ void take(State (&states)[F::kLanes], const F::Values (&x)[1], Slot slot) const {
    const auto fold = [&](Reduction known) {
#pragma unroll
      for (int i = 0; i < F::kLanes; ++i) {
        if (slot.has(i)) states[i].value = combine(known, states[i].value, x[0][i]);
      }
    };
    if (how == Reduction::add) return fold(Reduction::add);
    how == Reduction::max ? fold(Reduction::max) : fold(Reduction::min);
  }

  __device__ void close(int64_t cell, int64_t part, const State& total) const {
    results.keep(cell, part, {total.value, 0, results.mode});
  }
};

/// Calls `f.operator()<Pass, W>()` with the job's pass, and the type of its results.
template <class F>
void visit_fold_pass(const Reducing& job, const F& f) {
  if (BytePass::takes(job)) return f.template operator()<BytePass, int64_t>();
  if (!is_float(job.src_dtype)) return f.template operator()<FoldPass<IntegerFormat>, int64_t>();
  visit_stored(job.src_dtype, [&]<class T>(T) {
    f.template operator()<FoldPass<Format<T>>, typename Format<T>::W>();
  });
}

}  // namespace

Reducer::Reducer(const Reducing& job, const Device& device, Arena& arena)
    : job_(job), gpu_(gpu_of(device)) {
  if (job.is_empty) return;
  visit_fold_pass(job, [&]<class Pass, class W>() {
    const int64_t parts = Sweep(job, Pass::F::kLanes, gpu_).parts();
    if (parts > 1) partials_ = arena.take<AnyFold<W>>(parts, job.outputs);
  });
}

void Reducer::run(const void* src, const void* addend, void* dst) const {
  visit_fold_pass(job_, [&]<class Pass, class W>() {
    FoldResults<W> results{{static_cast<AnyFold<W>*>(partials_), job_.outputs},
                           job_.mode,
                           static_cast<W>(job_.divisor()),
                           {addend, job_.dst_dtype},
                           {dst, job_.dst_dtype}};
    if (job_.is_empty) return merge_terms(gpu_, results, job_.outputs, 0);
    const Sweep sweep(job_, Pass::F::kLanes, gpu_);
    results.is_parted = sweep.parts() > 1;
    run_sweep(gpu_, sweep, Pass({src, job_.src_dtype}, results));
    if (results.is_parted) merge_terms(gpu_, results, job_.outputs, sweep.parts());
  });
}

}  // namespace tenon::detail::cuda
