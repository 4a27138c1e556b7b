#pragma once

#include "cuda/device/vectors.cuh"

// Access to arrays whose dtype is an argument of the kernel, not a template parameter. One kernel
// then serves every mix of dtypes, for the price of a branch that all threads take the same way.
// `read_as` and `write_as` convert one element of any dtype, and are not inlined, so that their
// switch is not repeated at each use. MixedFormat moves whole vectors, for fewer dtypes.

namespace tenon::detail::cuda {

/// As visit_element, for device code.
template <class F>
__device__ auto visit_any(DType dtype, const F& f) {
  switch (dtype) {
    case DType::boolean: return f(Flag{});
    case DType::u8: return f(uint8_t{});
    case DType::i8: return f(int8_t{});
    case DType::i16: return f(int16_t{});
    case DType::i32: return f(int32_t{});
    case DType::i64: return f(int64_t{});
    case DType::f16: return f(float16{});
    case DType::bf16: return f(bfloat16{});
    case DType::f32: return f(float{});
    case DType::f64: break;
  }
  return f(double{});
}

template <class W>
[[gnu::noinline]] __device__ W read_as(ConstArray array, int64_t i) {
  return visit_any(array.dtype,
                   [&]<class T>(T) { return cast<W>(static_cast<const T*>(array.data)[i]); });
}

template <class W>
[[gnu::noinline]] __device__ void write_as(Array array, int64_t i, W value) {
  visit_any(array.dtype, [&]<class T>(T) { static_cast<T*>(array.data)[i] = cast<T>(value); });
}

/// The same Words, cut short or followed by zeros.
template <class To, class From>
__device__ To resize(const From& from) {
  constexpr int kWords = std::min(sizeof(To), sizeof(From)) / 4;
  To to{};
#pragma unroll
  for (int i = 0; i < kWords; ++i) to[i] = from[i];
  return to;
}

/// Like a Format, but it looks at each array's dtype when it runs. It takes the dtypes that are
/// computed in W and of which kWidth lanes fit in 16 bytes, and booleans if there are four lanes or
/// more. Integers of 16 bits or less need eight lanes. `takes` says whether a dtype is one of them.
template <class W, int kWidth>
struct MixedFormat {
  static constexpr int kLanes = kWidth;
  using Values = Pack<W, kLanes>;
  using Raw = Pack<uint32_t, 4>;

  static bool takes(DType dtype) {
    if (dtype == DType::boolean) return kTakesFlags;
    if (!is_float(dtype) && size_of(dtype) <= 2) return kTakesShorts;
    return is_half(dtype) ? kTakesHalves : kTakesWide && dtype == dtype_of<W>;
  }

  __device__ static Raw fetch(ConstArray array, Slot slot) {
    Raw raw{};
    visit(array.dtype, [&]<class F>(F) { raw = resize<Raw>(F::fetch(array, slot)); });
    return raw;
  }

  __device__ static Raw fetch_whole(ConstArray array, int64_t at) {
    Raw raw{};
    visit(array.dtype, [&]<class F>(F) { raw = resize<Raw>(F::fetch_whole(array, at)); });
    return raw;
  }

  /// Two single elements, whose loads overlap.
  __device__ static Pack<W, 2> load_two(ConstArray array, int64_t first, int64_t second) {
    Pack<W, 2> two;
    const auto load = [&]<class T>(T) {
      const T* const data = static_cast<const T*>(array.data);
      two = convert<W>(Pack<T, 2>{{data[first], data[second]}});
    };
    visit(array.dtype, [&]<class F>(F) {
      if constexpr (std::is_same_v<typename F::Element, Half>) {
        array.dtype == DType::bf16 ? load(bfloat16{}) : load(float16{});
      } else {
        load(typename F::Element{});
      }
    });
    return two;
  }

  __device__ static Values unpack(const Raw& raw, DType dtype) {
    Values values;
    visit(dtype,
          [&]<class F>(F) { values = convert<W>(F::unpack(resize<typename F::Raw>(raw), dtype)); });
    return values;
  }

  __device__ static void store(Array array, Slot slot, const Values& values) {
    visit(array.dtype, [&]<class F>(F) { F::store(array, slot, values_for<F>(values)); });
  }

  __device__ static void store_whole(Array array, int64_t at, const Values& values) {
    visit(array.dtype, [&]<class F>(F) { F::store_whole(array, at, values_for<F>(values)); });
  }

 private:
  static constexpr bool kTakesFlags = kLanes >= 4;
  static constexpr bool kTakesHalves = std::is_same_v<W, float>;
  static constexpr bool kTakesShorts = std::is_same_v<W, int32_t> && kLanes == 8;
  static constexpr bool kTakesWide = sizeof(Values) == sizeof(Raw);

  template <class F>
  __device__ static void visit(DType dtype, const F& f) {
    if constexpr (kTakesFlags) {
      if (dtype == DType::boolean) return f(Format<Flag, kLanes>{});
    }
    if constexpr (kTakesShorts) {
      if (dtype == DType::u8) return f(Format<uint8_t, kLanes>{});
      return dtype == DType::i8 ? f(Format<int8_t, kLanes>{}) : f(Format<int16_t, kLanes>{});
    }
    if constexpr (kTakesHalves) {
      if (!kTakesWide || dtype != DType::f32) return f(Format<Half, kLanes>{});
    }
    if constexpr (kTakesWide) f(Format<W, kLanes>{});
  }

  template <class F>
  __device__ static typename F::Values values_for(const Values& values) {
    if constexpr (std::is_same_v<typename F::Element, Flag>) {
      return convert<uint8_t>(convert<Flag>(values));
    } else {
      return convert<typename F::W>(values);
    }
  }
};

}  // namespace tenon::detail::cuda
