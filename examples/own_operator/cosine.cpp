#include "cosine.h"

#include <algorithm>
#include <array>
#include <cmath>

using namespace tenon;

auto Cosine::deduce(const Cosine& op, const Inputs<ConstTensorND>& in,
                    const Outputs<LayoutHint>& /*hints*/) -> Outputs<TensorLayout> {
  const TensorLayout& a = in.a.layout;
  const TensorLayout& b = in.b.layout;
  if (a.rank() != 2 || (a.dtype() != DType::f32 && a.dtype() != DType::f64))
    throw LayoutError("a " + to_string(a) + " must be a matrix of f32 or f64");
  if (b.shape() != a.shape() || b.dtype() != a.dtype())
    throw LayoutError("b " + to_string(b) + " must have the shape and dtype of a");
  if (!(op.eps > 0)) throw LayoutError("eps must be positive");
  return {.dst = TensorLayout({a.shape()[0]}, a.dtype())};
}

namespace {

/// The three sums that a cosine is made of.
template <class T>
struct Sums {
  T ab = 0, aa = 0, bb = 0;

  void add(T a, T b) {
    ab += a * b;
    aa += a * a;
    bb += b * b;
  }
  double cosine(double eps) const {
    return ab / std::max<double>(std::sqrt(aa) * std::sqrt(bb), eps);
  }
};

template <class T>
void plain_cosines(const KernelCall<Cosine>& call) {
  const Shape& shape = call.in.a.layout.shape();
  for (int64_t row = 0; row < shape[0]; ++row) {
    Sums<double> sums;
    for (int64_t i = row * shape[1]; i < (row + 1) * shape[1]; ++i)
      sums.add(call.in.a.as<T>()[i], call.in.b.as<T>()[i]);
    call.out.dst.as<T>()[row] = static_cast<T>(sums.cosine(call.param.eps));
  }
}

/// Several independent sums let the processor work on several elements at once.
float quick_cosine(const float* a, const float* b, int64_t width, double eps) {
  constexpr int kLanes = 8;
  std::array<Sums<float>, kLanes> lanes;
  int64_t i = 0;
  for (; i + kLanes <= width; i += kLanes) {
    for (int lane = 0; lane < kLanes; ++lane) lanes[lane].add(a[i + lane], b[i + lane]);
  }
  Sums<double> sums;
  for (const Sums<float>& lane : lanes)
    sums = {sums.ab + lane.ab, sums.aa + lane.aa, sums.bb + lane.bb};
  for (; i < width; ++i) sums.add(a[i], b[i]);
  return static_cast<float>(sums.cosine(eps));
}

void quick_cosines(const KernelCall<Cosine>& call) {
  const int64_t width = call.in.a.layout.shape()[1];
  const int64_t rows_per_task = 1 + 32768 / (width + 1);
  call.parallel_for(call.out.dst.layout.numel(), rows_per_task, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      call.out.dst.as<float>()[row] =
          quick_cosine(call.in.a.as<float>() + row * width, call.in.b.as<float>() + row * width,
                       width, call.param.eps);
    }
  });
}

const char* unless_f32(const KernelCall<Cosine>& call) {
  return call.in.a.layout.dtype() == DType::f32 ? nullptr : "it takes only f32";
}

}  // namespace

void Cosine::reference(const KernelCall<Cosine>& call) {
  if (call.in.a.layout.dtype() == DType::f32) return plain_cosines<float>(call);
  plain_cosines<double>(call);
}

void register_cosine() {
  register_operator<Cosine>();
  register_kernel<Cosine>(Backend::x86, {.name = "example.lanes",
                                         .packing = {.contiguous = {"a", "b", "dst"}},
                                         .declines = unless_f32,
                                         .run = quick_cosines});
}
