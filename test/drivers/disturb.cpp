#include "drivers/disturb.h"

#include <array>
#include <limits>

namespace tenon::test {
namespace {

template <class Items>
auto& one_of(Items& items, Generator& random) {
  return items[random.between(0, std::ssize(items) - 1)];
}

TensorLayout with_other_shape(const TensorLayout& layout, Generator& random) {
  Shape shape = layout.shape();
  const auto axis = static_cast<int>(random.between(0, shape.size()));
  if (axis == shape.size()) {
    shape = Shape{random.between(0, 2)}.append(shape.from(0));
  } else if (random.chance(0.3)) {
    shape = shape.without(axis);
  } else {
    shape[axis] = random.chance(0.5) ? shape[axis] ^ 1 : wild_extent(random);
  }
  return {shape, layout.dtype()};
}

/// Shapes that agreed still do, so the call tends to stay valid.
void replace_an_extent(const std::vector<TensorLayout*>& all, const TensorLayout& model, int64_t to,
                       Generator& random) {
  if (model.rank() == 0) return;
  const int64_t from = one_of(model.shape(), random);
  for (TensorLayout* layout : all) {
    Shape shape = layout->shape();
    std::replace(shape.begin(), shape.end(), from, to);
    *layout = {shape, layout->dtype()};
  }
}

void replace_dtype(const std::vector<TensorLayout*>& all, DType from, DType to) {
  for (TensorLayout* layout : all) {
    if (layout->dtype() == from) *layout = {layout->shape(), to};
  }
}

}  // namespace

int64_t wild_extent(Generator& random) {
  if (random.chance(0.45)) return random.between(0, 4);
  constexpr std::array kEdges = {8, 15, 16, 24, 30, 31, 32, 33, 40, 48, 56, 59, 60, 61, 62, 63};
  const uint64_t near = (uint64_t{1} << one_of(kEdges, random)) + random.between(-2, 1);
  return static_cast<int64_t>(std::min<uint64_t>(near, INT64_MAX));
}

int64_t wild_integer(Generator& random) {
  return random.chance(0.7) ? wild_extent(random) : -1 - wild_extent(random);
}

double wild_real(Generator& random) {
  using Limits = std::numeric_limits<double>;
  constexpr std::array kValues = {0.0,
                                  0.5,
                                  1.0,
                                  2.0,
                                  1e-45,
                                  1e-300,
                                  3e9,
                                  1e19,
                                  3.5e38,
                                  Limits::max(),
                                  Limits::infinity(),
                                  Limits::quiet_NaN()};
  return one_of(kValues, random) * (random.chance(0.7) ? 1 : -1);
}

void disturb(detail::Layouts& layouts, Generator& random) {
  std::vector<TensorLayout*> all;
  for (auto& items : layouts) {
    for (TensorLayout& layout : items) all.push_back(&layout);
  }
  if (all.empty()) return;
  TensorLayout& one = *one_of(all, random);
  switch (random.between(0, 8)) {
    case 0: one = with_other_shape(one, random); return;
    case 1: one = {one.shape(), one_of(kAllDTypes, random)}; return;
    case 2: return replace_dtype(all, one.dtype(), one_of(kAllDTypes, random));
    case 3: {
      auto& items = one_of(layouts, random);
      const TensorLayout copy = one;
      return items.empty() ? items.push_back(copy) : items.pop_back();
    }
    case 4:
    case 5:
      // With no elements, a call can be run whatever its other extents.
      replace_an_extent(all, one, 0, random);
      return replace_an_extent(all, one, wild_extent(random), random);
    default: return replace_an_extent(all, one, wild_extent(random), random);
  }
}

TensorLayout with_wild_strides(const TensorLayout& layout, Generator& random) {
  Strides strides = layout.strides();
  if (!strides.empty()) one_of(strides, random) = wild_integer(random);
  return {layout.shape(), strides, layout.dtype()};
}

AnyOperator ParameterChange::of_one_parameter(const AnyOperator& op) {
  std::vector<NamedParameter> parameters = op.parameters();
  if (parameters.empty()) return op;
  const int64_t chosen = random_.between(0, std::ssize(parameters) - 1);
  ParameterValue& value = parameters[chosen].value;
  value = changed(op.schema().parameters[chosen], value);
  try {
    return op.handle().create_operator(op.schema().name, parameters);
  } catch (const LayoutError&) {
    // The parameter may be an int, which gets the low bits.
    if (const auto* integer = value.get_if<int64_t>()) value = static_cast<int32_t>(*integer);
    return op.handle().create_operator(op.schema().name, parameters);
  }
}

ParameterValue ParameterChange::changed(const ParameterSchema& parameter,
                                        const ParameterValue& value) {
  if (parameter.is_optional && !value.is_none() && random_.chance(0.3)) return {};
  switch (parameter.type) {
    case ParameterType::boolean: return value != ParameterValue(true);
    case ParameterType::integer: return wild_integer(random_);
    case ParameterType::real:
    case ParameterType::scalar:
      changed_a_real_ = true;
      if (parameter.type == ParameterType::scalar && random_.chance(0.5))
        return wild_integer(random_);
      return wild_real(random_);
    case ParameterType::dims: return changed_list(value);
    case ParameterType::axes: return random_.chance(0.2) ? Axes::all() : Axes(changed_list(value));
    case ParameterType::dtype:
    case ParameterType::enumeration: break;
  }
  return one_of(parameter.choices, random_);
}

Dims ParameterChange::changed_list(const ParameterValue& value) {
  const auto* const list = value.get_if<Dims>();
  if (list == nullptr || list->empty() || random_.chance(0.3))
    return Dims::filled(static_cast<int>(random_.between(0, 4)), wild_integer(random_));
  Dims values = *list;
  one_of(values, random_) = wild_integer(random_);
  return values;
}

}  // namespace tenon::test
