// Routes for the four fused kernels behind `scaled_dot_product_attention`.

#include <limits>

#include "../routes.h"

namespace tenon::shim::attention {
namespace {

/// What all of the kernels take. Tensors are [batch, heads, tokens, size].
struct Attending {
  const Tensor &q, &k, &v, &mask;
  double dropout;
  bool is_causal;
  std::optional<double> scale;

  std::optional<Decline> objection() const {
    if (q.dim() != 4 || k.dim() != 4 || v.dim() != 4 || q.size(3) != v.size(3) || dropout != 0)
      return Decline::arguments;
    if (k.numel() == 0) return Decline::tensor;
    if (mask.defined() && mask.dim() != 2 && mask.dim() != 4) return Decline::arguments;
    if (!q.is_floating_point() || !have_one_dtype(q, k, v)) return Decline::dtype;
    return {};
  }

  /// Tenon's tiles are mostly empty under 32 queries. Up to 8 have a kernel of their own, which
  /// gains where heads share their keys, or where the cache must be widened.
  bool pytorch_is_as_fast() const {
    const bool shares_reads = q.size(1) > k.size(1) || q.element_size() == 2;
    if (q.size(2) <= 8) return !shares_reads && k.size(2) >= 128;
    return q.size(2) < 32 || rules::has_native_products(q);
  }

  /// Some of the GPU's kernels align a causal mask at the bottom right.
  std::optional<Decline> objection_for_gpu() const {
    if (const auto found = objection()) return found;
    if (is_causal && q.size(2) != k.size(2)) return Decline::arguments;
    return {};
  }

  void forward(const Call& call, const Tensor& result, const Tensor& lse) const {
    call.run(Attention{scale, is_causal}, {input(q), input(k), input(v), optional_input(mask)},
             {output(result), output(lse)});
    // For a query with no key, Tenon saves -inf and PyTorch saves 0.
    using Limits = std::numeric_limits<double>;
    if (mask.defined()) lse.nan_to_num_(Limits::quiet_NaN(), Limits::infinity(), 0);
  }

  Result<ThreeTensors> backward(const Call& call, const Tensor& grad, const Tensor& result,
                                const Tensor& lse) const {
    const auto gradient_of = [&](const Tensor& x) {
      return call.empty({x.size(0), x.size(2), x.size(1), x.size(3)}, x.scalar_type())
          .transpose(1, 2);
    };
    const Tensor of_q = gradient_of(q), of_k = gradient_of(k), of_v = gradient_of(v);
    call.run(AttentionBackward{scale, is_causal},
             {input(grad), input(q), input(k), input(v), input(result), input(rows_of(lse)),
              optional_input(mask)},
             {output(of_q), output(of_k), output(of_v)});
    return ThreeTensors(of_q, of_k, of_v);
  }

  /// Some kernels pad their statistics, or give them a last axis.
  Tensor rows_of(const Tensor& lse) const { return lse.flatten(2).narrow(2, 0, q.size(2)); }
};

Result<TwoTensors> attend_on_cpu(const Call& call, const Tensor& q, const Tensor& k,
                                 const Tensor& v, double dropout, bool is_causal,
                                 const Tensor& mask, std::optional<double> scale) {
  const Attending attending{q, k, v, mask, dropout, is_causal, scale};
  if (const auto objection = attending.objection()) return *objection;
  if (!call.always() && attending.pytorch_is_as_fast()) return Decline::slower;
  const Tensor result = at::empty_like(q);
  const Tensor lse =
      call.empty({q.size(0), q.size(2), q.size(1)}, wide(q.scalar_type())).transpose(1, 2);
  attending.forward(call, result, lse);
  return TwoTensors(result, lse);
}

Result<ThreeTensors> cpu_gradients(const Call& call, const Tensor& grad, const Tensor& q,
                                   const Tensor& k, const Tensor& v, const Tensor& result,
                                   const Tensor& lse, double dropout, bool is_causal,
                                   const Tensor& mask, std::optional<double> scale) {
  const Attending attending{q, k, v, mask, dropout, is_causal, scale};
  if (const auto objection = attending.objection()) return *objection;
  if (!call.always() && (q.size(2) <= 8 || attending.pytorch_is_as_fast())) return Decline::slower;
  return attending.backward(call, grad, result, lse);
}

Tensor without_data(const Tensor& x) {
  if (!x.defined()) return x;
  return at::empty_strided(x.sizes(), x.strides(), x.options().device(at::kMeta));
}

/// Each of the GPU's kernels has its own further results and strides. `describe` gives them without
/// data, by calling the kernel's meta function on the tensors that it is passed.
template <class Describe>
auto attend_on_gpu(const Call& call, const Attending& attending, const Describe& describe)
    -> Result<std::invoke_result_t<Describe, Tensor, Tensor, Tensor, std::optional<Tensor>>> {
  if (const auto objection = attending.objection_for_gpu()) return *objection;
  const Tensor& q = attending.q;
  const Tensor mask = without_data(attending.mask);
  auto results = describe(without_data(q), without_data(attending.k), without_data(attending.v),
                          mask.defined() ? std::optional(mask) : std::nullopt);
  const auto allocate = [&]<class T>(T& x) {
    if constexpr (std::is_same_v<T, Tensor>) {
      if (x.defined())
        x = at::empty_strided(x.sizes(), x.strides(), x.options().device(q.device()));
    }
  };
  std::apply([&](auto&... each) { (allocate(each), ...); }, results);
  const Tensor& saved = std::get<1>(results);
  const bool is_saved = saved.defined() && saved.numel() > 0;
  const Tensor lse = is_saved ? attending.rows_of(saved.zero_())
                              : call.empty(q.sizes().slice(0, 3), wide(q.scalar_type()));
  attending.forward(call, std::get<0>(results), lse);
  return results;
}

template <class Overload>
using ResultOf = Result<typename std::function<typename Overload::schema>::result_type>;
using Flash = ops::_scaled_dot_product_flash_attention;
using Cudnn = ops::_scaled_dot_product_cudnn_attention;
using Efficient = ops::_scaled_dot_product_efficient_attention;

ResultOf<Flash> attend_as_flash(const Call& call, const Tensor& q, const Tensor& k, const Tensor& v,
                                double dropout, bool is_causal, bool wants_debug_mask,
                                std::optional<double> scale) {
  if (wants_debug_mask) return Decline::arguments;
  return attend_on_gpu(call, {q, k, v, {}, dropout, is_causal, scale},
                       [&](const auto& a, const auto& b, const auto& c, const auto& /*mask*/) {
                         return Flash::call(a, b, c, dropout, is_causal, false, scale);
                       });
}

ResultOf<Cudnn> attend_as_cudnn(const Call& call, const Tensor& q, const Tensor& k, const Tensor& v,
                                const Tensor& mask, bool wants_lse, double dropout, bool is_causal,
                                bool wants_debug_mask, std::optional<double> scale) {
  if (wants_debug_mask) return Decline::arguments;
  return attend_on_gpu(call, {q, k, v, mask, dropout, is_causal, scale}, [&](const auto&... each) {
    return Cudnn::call(each..., wants_lse, dropout, is_causal, false, scale);
  });
}

ResultOf<Efficient> attend_as_efficient(const Call& call, const Tensor& q, const Tensor& k,
                                        const Tensor& v, const Tensor& mask, bool wants_lse,
                                        double dropout, bool is_causal,
                                        std::optional<double> scale) {
  return attend_on_gpu(call, {q, k, v, mask, dropout, is_causal, scale}, [&](const auto&... each) {
    return Efficient::call(each..., wants_lse, dropout, is_causal, scale);
  });
}

Result<ThreeTensors> gpu_gradients(const Call& call, const Attending& attending, const Tensor& grad,
                                   const Tensor& result, const Tensor& lse) {
  if (const auto objection = attending.objection_for_gpu()) return *objection;
  return attending.backward(call, grad, result, lse);
}

// The arguments without names describe packed batches, and the random state of dropout.

Result<ThreeTensors> flash_gradients(const Call& call, const Tensor& grad, const Tensor& q,
                                     const Tensor& k, const Tensor& v, const Tensor& result,
                                     const Tensor& lse, const Tensor&, const Tensor&, int64_t,
                                     int64_t, double dropout, bool is_causal, const Tensor&,
                                     const Tensor&, std::optional<double> scale) {
  return gpu_gradients(call, {q, k, v, {}, dropout, is_causal, scale}, grad, result, lse);
}

Result<ThreeTensors> cudnn_gradients(const Call& call, const Tensor& grad, const Tensor& q,
                                     const Tensor& k, const Tensor& v, const Tensor& result,
                                     const Tensor& lse, const Tensor&, const Tensor&,
                                     const Tensor& mask, const Tensor&, const Tensor&, int64_t,
                                     int64_t, double dropout, bool is_causal,
                                     std::optional<double> scale) {
  return gpu_gradients(call, {q, k, v, mask, dropout, is_causal, scale}, grad, result, lse);
}

ResultOf<ops::_scaled_dot_product_efficient_attention_backward> efficient_gradients(
    const Call& call, const Tensor& grad, const Tensor& q, const Tensor& k, const Tensor& v,
    const Tensor& mask, const Tensor& result, const Tensor& lse, const Tensor&, const Tensor&,
    double dropout, std::array<bool, 4> wanted, bool is_causal, std::optional<double> scale) {
  if (wanted[3]) return Decline::arguments;  // That is the gradient of the mask.
  auto found = gpu_gradients(call, {q, k, v, mask, dropout, is_causal, scale}, grad, result, lse);
  if (!found) return found.reason();
  return std::tuple_cat(*found, std::tuple(Tensor()));
}

template <auto kRoute, class Overload>
void add_attention(Table& table) {
  table.add<kRoute, Overload>(rules::kAttention, Switches::attention);
}

}  // namespace

void add_routes(Table& table) {
  add_attention<attend_on_cpu, ops::_scaled_dot_product_flash_attention_for_cpu>(table);
  add_attention<cpu_gradients, ops::_scaled_dot_product_flash_attention_for_cpu_backward>(table);
  add_attention<attend_as_flash, Flash>(table);
  add_attention<flash_gradients, ops::_scaled_dot_product_flash_attention_backward>(table);
  add_attention<attend_as_cudnn, Cudnn>(table);
  add_attention<cudnn_gradients, ops::_scaled_dot_product_cudnn_attention_backward>(table);
  add_attention<attend_as_efficient, Efficient>(table);
  add_attention<efficient_gradients, ops::_scaled_dot_product_efficient_attention_backward>(table);
}

}  // namespace tenon::shim::attention
