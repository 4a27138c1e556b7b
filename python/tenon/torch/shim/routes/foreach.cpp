// Routes for the `_foreach_` operators. On the CPU, PyTorch dispatches a single operator for each
// item of a list, and those calls can be routed too. Going straight to Elemwise is quicker where
// the items are small, as most of a model's parameters are.

#include <ATen/MemoryOverlap.h>

#include "../routes.h"

namespace tenon::shim::foreach {
namespace {

using Mode = Elemwise::Mode;
using Tensors = std::vector<Tensor>;

/// The operand beside each item of the first list: nothing, a number, or an item of another list.
struct Partners {
  Partners() = default;
  Partners(const at::Scalar& number) : numbers(number), is_one_for_all(true) {}
  Partners(at::ArrayRef<at::Scalar> list) : numbers(list), count(list.size()) {}
  Partners(at::TensorList list) : tensors(list), count(list.size()) {}

  at::ArrayRef<at::Scalar> numbers;
  at::TensorList tensors;
  bool is_one_for_all = false;
  std::optional<size_t> count;
};

/// PyTorch would repeat the whole list after a failure, so all that can fail is checked first.
std::optional<Decline> objection_to(const Call& call, at::TensorList list,
                                    const Partners& partners) {
  if (partners.count.value_or(list.size()) != list.size()) return Decline::arguments;
  if (std::ranges::any_of(partners.numbers, [](const auto& x) { return x.isBoolean(); }))
    return Decline::arguments;
  // What is saved is a fixed time for each item, and large items run as fast in PyTorch.
  constexpr int64_t kLargeItem = 1 << 13;
  if (!call.always() && elements_of(list) > kLargeItem * std::ssize(list)) return Decline::slower;
  for (size_t i = 0; i < list.size(); ++i) {
    const Tensor& x = list[i];
    if (!x.is_floating_point()) return Decline::dtype;
    if (!x.is_non_overlapping_and_dense() || x.device() != call.device()) return Decline::tensor;
    if (partners.tensors.empty()) continue;
    const Tensor& other = partners.tensors[i];
    if (!have_one_dtype(x, other)) return Decline::dtype;
    if (other.sizes() != x.sizes() || other.strides() != x.strides() ||
        other.device() != x.device() ||
        at::get_overlap_status(x, other) == at::MemOverlapStatus::Partial)
      return Decline::tensor;
  }
  return {};
}

/// `factor`, if it is not 1, multiplies the partners of a sum.
Result<Tensors> map_list(const Call& call, bool in_place, Mode mode, at::TensorList list,
                         const Partners& partners, double factor = 1) {
  if (const auto objection = objection_to(call, list, partners)) return *objection;
  Tensors results;
  for (size_t i = 0; i < list.size(); ++i) {
    const Tensor& x = list[i];
    if (!in_place) results.push_back(at::empty_strided(x.sizes(), x.strides(), x.options()));
    const TensorND dst = output(in_place ? x : results.back());
    if (factor != 1) {
      const Elemwise op{.mode = Mode::fma, .b = factor};
      call.run(op, {.a = input(partners.tensors[i]), .c = input(x)}, {dst});
    } else if (!partners.tensors.empty()) {
      call.run(Elemwise{mode}, {input(x), input(partners.tensors[i])}, {dst});
    } else {
      Elemwise op{mode};
      if (!partners.numbers.empty())
        op.b = constant(partners.numbers[partners.is_one_for_all ? 0 : i]);
      call.run(op, {input(x)}, {dst});
    }
    if (in_place && !x.is_inference()) x.unsafeGetTensorImpl()->bump_version();
  }
  return results;
}

/// The routes of one mode. `Value` is Done for the overloads that work in place.
template <Mode kMode, class Value>
struct Each {
  static Result<Value> unary(const Call& call, at::TensorList list) {
    return finish(call, kMode, list, {}, 1);
  }
  static Result<Value> binary(const Call& call, at::TensorList list, const Partners& partners) {
    return finish(call, kMode, list, partners, 1);
  }
  static Result<Value> scaled(const Call& call, at::TensorList list, at::TensorList others,
                              const at::Scalar& alpha) {
    if (alpha.isBoolean()) return Decline::arguments;
    const double factor = kMode == Mode::sub ? -alpha.toDouble() : alpha.toDouble();
    return finish(call, Mode::add, list, others, factor);
  }

 private:
  static Result<Value> finish(const Call& call, Mode mode, at::TensorList list,
                              const Partners& partners, double factor) {
    constexpr bool kInPlace = std::is_same_v<Value, Done>;
    // PyTorch has its own error for changing these outside inference mode.
    if (kInPlace && !c10::InferenceMode::is_enabled() &&
        std::ranges::any_of(list, &Tensor::is_inference))
      return Decline::tensor;
    Result<Tensors> results = map_list(call, kInPlace, mode, list, partners, factor);
    if constexpr (kInPlace) {
      return results ? Result<Done>(Done{}) : results.reason();
    } else {
      return results;
    }
  }
};

template <Mode kMode, class Functional, class InPlace>
void add_unary_list(Table& table) {
  table.add<Each<kMode, Tensors>::unary, Functional>(rules::kLists);
  table.add<Each<kMode, Done>::unary, InPlace>(rules::kLists);
}

template <Mode kMode, class Functional, class InPlace>
void add_binary_list(Table& table) {
  table.add<Each<kMode, Tensors>::binary, Functional>(rules::kLists);
  table.add<Each<kMode, Done>::binary, InPlace>(rules::kLists);
}

template <Mode kMode, class Functional, class InPlace>
void add_scaled_list(Table& table) {
  table.add<Each<kMode, Tensors>::scaled, Functional>(rules::kLists);
  table.add<Each<kMode, Done>::scaled, InPlace>(rules::kLists);
}

Result<Tensors> list_norms(const Call& call, at::TensorList list, const at::Scalar& order,
                           std::optional<ScalarType> dtype) {
  if (!order.equal(2) || dtype) return Decline::arguments;
  Tensors norms;
  for (const Tensor& x : list) {
    if (!x.is_floating_point()) return Decline::dtype;
    const Tensor squares = call.empty({}, wide(x.scalar_type()));
    const TensorND norm = output(norms.emplace_back(call.empty({}, x.scalar_type())));
    call.run(Reduce{Reduce::Mode::sum_of_squares}, {input(x)}, {output(squares)});
    call.run(Elemwise{Mode::sqrt}, {input(squares)}, {output(squares)});
    call.run(Relayout{}, {input(squares)}, {norm});
  }
  return norms;
}

}  // namespace

void add_routes(Table& table) {
  add_unary_list<Mode::abs, ops::_foreach_abs, ops::_foreach_abs_>(table);
  add_unary_list<Mode::neg, ops::_foreach_neg, ops::_foreach_neg_>(table);
  add_unary_list<Mode::reciprocal, ops::_foreach_reciprocal, ops::_foreach_reciprocal_>(table);
  add_unary_list<Mode::sqrt, ops::_foreach_sqrt, ops::_foreach_sqrt_>(table);
  add_unary_list<Mode::rsqrt, ops::_foreach_rsqrt, ops::_foreach_rsqrt_>(table);
  add_unary_list<Mode::exp, ops::_foreach_exp, ops::_foreach_exp_>(table);
  add_unary_list<Mode::log, ops::_foreach_log, ops::_foreach_log_>(table);
  add_unary_list<Mode::sin, ops::_foreach_sin, ops::_foreach_sin_>(table);
  add_unary_list<Mode::cos, ops::_foreach_cos, ops::_foreach_cos_>(table);
  add_unary_list<Mode::erf, ops::_foreach_erf, ops::_foreach_erf_>(table);
  add_unary_list<Mode::tanh, ops::_foreach_tanh, ops::_foreach_tanh_>(table);
  add_unary_list<Mode::sigmoid, ops::_foreach_sigmoid, ops::_foreach_sigmoid_>(table);
  add_binary_list<Mode::add, ops::_foreach_add_Scalar, ops::_foreach_add__Scalar>(table);
  add_binary_list<Mode::add, ops::_foreach_add_ScalarList, ops::_foreach_add__ScalarList>(table);
  add_scaled_list<Mode::add, ops::_foreach_add_List, ops::_foreach_add__List>(table);
  add_binary_list<Mode::sub, ops::_foreach_sub_Scalar, ops::_foreach_sub__Scalar>(table);
  add_binary_list<Mode::sub, ops::_foreach_sub_ScalarList, ops::_foreach_sub__ScalarList>(table);
  add_scaled_list<Mode::sub, ops::_foreach_sub_List, ops::_foreach_sub__List>(table);
  add_binary_list<Mode::mul, ops::_foreach_mul_Scalar, ops::_foreach_mul__Scalar>(table);
  add_binary_list<Mode::mul, ops::_foreach_mul_ScalarList, ops::_foreach_mul__ScalarList>(table);
  add_binary_list<Mode::mul, ops::_foreach_mul_List, ops::_foreach_mul__List>(table);
  add_binary_list<Mode::div, ops::_foreach_div_Scalar, ops::_foreach_div__Scalar>(table);
  add_binary_list<Mode::div, ops::_foreach_div_ScalarList, ops::_foreach_div__ScalarList>(table);
  add_binary_list<Mode::div, ops::_foreach_div_List, ops::_foreach_div__List>(table);
  add_binary_list<Mode::max, ops::_foreach_maximum_List, ops::_foreach_maximum__List>(table);
  add_binary_list<Mode::min, ops::_foreach_minimum_List, ops::_foreach_minimum__List>(table);
  table.add<list_norms, ops::_foreach_norm_Scalar>({rules::kNever, rules::kNever});
}

}  // namespace tenon::shim::foreach
