// oneDNN called directly, and the processor's peak, for ctypes. A job holds all its memory and
// primitives, so that running it is the least that the library can take on the caller's layouts.

#include <omp.h>

#include <array>
#include <oneapi/dnnl/dnnl.hpp>

namespace {

using dnnl::memory;

struct Tensor {
  void* data;
  int64_t rank;
  std::array<int64_t, 5> shape, strides;

  memory::dims dims() const { return {shape.begin(), shape.begin() + rank}; }
  memory::desc given() const {
    return {dims(), memory::data_type::f32, memory::dims(strides.begin(), strides.begin() + rank)};
  }
  memory::desc any() const { return {dims(), memory::data_type::f32, memory::format_tag::any}; }
};

const dnnl::engine kEngine(dnnl::engine::kind::cpu, 0);

template <class Operation, class... Hint, class... Arguments>
typename Operation::primitive_desc describe(const std::tuple<Hint...>& hint,
                                            const Arguments&... arguments) {
#if DNNL_VERSION_MAJOR >= 3
  return {kEngine, arguments..., std::get<Hint>(hint)...};
#else
  return {typename Operation::desc(arguments...), kEngine, std::get<Hint>(hint)...};
#endif
}

class Job {
 public:
  /// The last of the tensors is the result.
  Job(const dnnl::primitive_desc_base& descriptor,
      const std::vector<std::pair<int, Tensor>>& tensors) {
    Arguments arguments;
    std::vector<Step> after;
    for (const auto& [name, tensor] : tensors) {
      const memory given(tensor.given(), kEngine, tensor.data);
      const memory::desc wanted = descriptor.query_md(dnnl::query::exec_arg_md, name);
      const memory& used = arguments[name] =
          wanted == tensor.given() ? given : memory(wanted, kEngine);
      if (wanted == tensor.given()) continue;
      name == tensors.back().first ? after.push_back(reorder(used, given))
                                   : steps_.push_back(reorder(given, used));
    }
    steps_.emplace_back(dnnl::primitive(descriptor.get()), arguments);
    steps_.insert(steps_.end(), after.begin(), after.end());
  }

  void run() const {
    for (const auto& [primitive, arguments] : steps_) primitive.execute(stream_, arguments);
  }

 private:
  using Arguments = std::unordered_map<int, memory>;
  using Step = std::pair<dnnl::primitive, Arguments>;

  static Step reorder(const memory& from, const memory& to) {
    return {dnnl::reorder(from, to), {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}}};
  }

  dnnl::stream stream_{kEngine};
  std::vector<Step> steps_;
};

Job* unless_reference(const dnnl::primitive_desc_base& descriptor,
                      const std::vector<std::pair<int, Tensor>>& tensors) {
  return std::string_view(descriptor.impl_info_str()).starts_with("ref")
             ? nullptr
             : new Job(descriptor, tensors);
}

}  // namespace

extern "C" {

/// Null if oneDNN has only reference code. The direction is forward, data or filter.
Job* convolution(const Tensor* src, const Tensor* weight, const Tensor* dst, int direction,
                 int stride, int padding, int any_format) {
  const memory::desc x = any_format != 0 ? src->any() : src->given();
  const memory::desc y = any_format != 0 ? dst->any() : dst->given();
  const memory::dims strides = {stride, stride};
  const memory::dims sides = {padding, padding};
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  const auto forward =
      describe<dnnl::convolution_forward>(std::tuple(), dnnl::prop_kind::forward_training, kDirect,
                                          x, weight->any(), y, strides, sides, sides);
  if (direction == 0) {
    return unless_reference(
        forward, {{DNNL_ARG_SRC, *src}, {DNNL_ARG_WEIGHTS, *weight}, {DNNL_ARG_DST, *dst}});
  }
  if (direction == 1) {
    return unless_reference(
        describe<dnnl::convolution_backward_data>(std::tuple(forward), kDirect, x, weight->any(), y,
                                                  strides, sides, sides),
        {{DNNL_ARG_DIFF_DST, *dst}, {DNNL_ARG_WEIGHTS, *weight}, {DNNL_ARG_DIFF_SRC, *src}});
  }
  return unless_reference(
      describe<dnnl::convolution_backward_weights>(std::tuple(forward), kDirect, x, weight->any(),
                                                   y, strides, sides, sides),
      {{DNNL_ARG_DIFF_DST, *dst}, {DNNL_ARG_SRC, *src}, {DNNL_ARG_DIFF_WEIGHTS, *weight}});
}

Job* product(const Tensor* a, const Tensor* b, const Tensor* dst) {
  return unless_reference(
      describe<dnnl::matmul>(std::tuple(), a->given(), b->given(), dst->given()),
      {{DNNL_ARG_SRC, *a}, {DNNL_ARG_WEIGHTS, *b}, {DNNL_ARG_DST, *dst}});
}

void run(const Job* job) { job->run(); }
void release(const Job* job) { delete job; }

/// Fused multiply-adds in registers, on every thread. It returns how many operations that was.
double peak(int64_t rounds) {
#ifdef __AVX512F__
  using Vector = float __attribute__((vector_size(64)));
#else
  using Vector = float __attribute__((vector_size(32)));
#endif
  constexpr int kChains = 12;
#pragma omp parallel
  {
    Vector half = Vector{} + 0.5F;
    asm volatile("" : "+v"(half));
    Vector sums[kChains];
#pragma GCC unroll 12
    for (int i = 0; i < kChains; ++i) sums[i] = half * static_cast<float>(i);
    for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
      for (Vector& sum : sums) sum = sum * half + half;
    }
#pragma GCC unroll 12
    for (const Vector sum : sums) asm volatile("" : : "v"(sum));
  }
  return 2.0 * kChains * sizeof(Vector) / sizeof(float) * omp_get_max_threads() *
         static_cast<double>(rounds);
}
}
