#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "api/record.h"
#include "support/literals.h"
#include "tenon/checker.h"

// An operator's spec is data. The drivers apply it on every backend.

namespace tenon::test {

/// One input of a case: a fixed tensor, or a way to make one for the dtype under test.
class Input {
 public:
  Input() = default;
  Input(const HostTensor& fixed) : make_([fixed](DType, Generator&) { return fixed; }) {}
  explicit Input(std::function<HostTensor(DType, Generator&)> make) : make_(std::move(make)) {}

  HostTensor operator()(DType dtype, Generator& random) const { return make_(dtype, random); }

 private:
  std::function<HostTensor(DType, Generator&)> make_;
};

/// Of the dtype under test.
Input data(const Shape& shape, const Rng& rng = any_bits());
/// i32 or i64, at random, with values in lowest..highest.
Input indices(const Shape& shape, int64_t lowest, int64_t highest);

/// Of the dtype under test, such that folding them in any order gives the same bits: any integers,
/// but floats that are small whole numbers.
Input exact_terms(const Shape& shape, Reduction reduction = Reduction::add);
/// Of the dtype under test, drawn from `distinct` bit patterns, the extremes, zeros and NaNs.
Input tied(const Shape& shape, int64_t distinct = 5);
/// i32 or i64: rows of random lengths that cover entries first..last-1.
Input indptr(int64_t rows, int64_t first, int64_t last);

/// The sum of the products of the elements of two tensors of one size.
double dot(const HostTensor& a, const HostTensor& b);
/// Throws CheckFailure unless it holds.
void expect_that(bool holds, const std::string& what);

/// Mostly small extents, with an occasional 0 or 1, and one that may span several vectors.
Shape random_shape(Generator& random, int min_rank, int max_rank);

/// Any of the axes of a shape that has some, counted from either end.
int random_axis(Generator& random, const Shape& shape);

/// Past 2^16, where a GPU grid's second and third dimensions end.
inline constexpr int64_t kPastGridLimit = 65537;

/// One dtype of each size.
inline const std::vector<DType> kEachSize = {DType::boolean, DType::bf16, DType::f32, DType::i64};

inline const std::vector<DType> kFloats = {DType::f16, DType::bf16, DType::f32, DType::f64};

template <class Op>
struct Case {
  std::string name;
  Op param;
  InputsOf<Op, Input> inputs;
  std::vector<DType> dtypes{};           ///< Large cases name a few; by default, all of the spec's.
  std::optional<Tolerance> tolerance{};  ///< In place of the spec's.
  HintsOf<Op> hints{};
};

/// An answer known from elsewhere. Naive shares its analysis with the other backends, so agreeing
/// with it is not enough.
template <class Op>
struct Answer {
  std::string name;
  Op param;
  InputsOf<Op, HostTensor> inputs;
  OutputsOf<Op, HostTensor> outputs;
  HintsOf<Op> hints{};
  std::optional<Tolerance> tolerance{};  ///< In place of the spec's.
};

template <class Op>
struct Refusal {
  Op param;
  InputsOf<Op, HostTensor> inputs;
  std::string message;  ///< All of it, after the operator's name.
};

/// Throws CheckFailure if it does not hold.
struct Law {
  std::string name;
  std::function<void(const Handle&, Generator&)> check;
};

template <class Op>
struct Spec {
  std::vector<DType> dtypes{kAllDTypes.begin(), kAllDTypes.end()};
  std::optional<Tolerance> tolerance{};  ///< None: bit for bit.
  std::vector<Case<Op>> cases;
  std::function<Case<Op>(Generator&)> generate;
  std::vector<Answer<Op>> answers;
  std::vector<Refusal<Op>> layout_errors;
  std::vector<Refusal<Op>> index_errors{};
  std::vector<Law> laws{};
  std::vector<Law> gradients{};  ///< Calls of check_gradient with the backward operator.
  bool images = false;           ///< On, channels-last is checked as fully as row-major.
  bool refuses = true;           ///< Off for an operator to which all inputs are valid.
};

/// A case, answer or refusal without its operator's type.
struct AnyCase {
  std::string name;
  std::shared_ptr<const detail::Subject> subject;
  detail::OwnedFields<Input> inputs;
  std::vector<DType> dtypes{};
  std::optional<Tolerance> tolerance{};
  detail::HostTensors outputs{};
};

struct AnySpec {
  std::string name;
  std::vector<DType> dtypes;
  std::optional<Tolerance> tolerance;
  std::function<AnyCase(Generator&)> generate;
  std::vector<Law> laws, gradients;
  bool images, refuses;
  Record record;
  std::vector<AnyCase> cases{}, answers{}, layout_errors{}, index_errors{};
};

/// Registers a test for each driver and backend.
bool register_drivers(const AnySpec& spec);

/// The specs registered so far, by the name of their operator.
std::map<std::string, std::shared_ptr<const AnySpec>>& all_specs();

template <class Op, class T>
AnyCase erase(const std::string& name, const Op& param, const InputsOf<Op, T>& inputs,
              const HintsOf<Op>& hints = {}) {
  const auto as_input = [](const T& x) { return Input(x); };
  return {name, std::make_shared<detail::Subject>(detail::subject_of(param, hints)),
          detail::map_items(detail::input_fields<Op, T>(inputs), as_input)};
}

template <class Op>
bool register_spec(const Spec<Op>& spec) {
  const auto erase_case = [](const Case<Op>& given) {
    AnyCase erased = erase<Op, Input>(given.name, given.param, given.inputs, given.hints);
    erased.tolerance = given.tolerance;
    erased.dtypes = given.dtypes;
    return erased;
  };
  AnySpec any{
      Op::signature.name,
      spec.dtypes,
      spec.tolerance,
      [=, generate = spec.generate](Generator& random) { return erase_case(generate(random)); },
      spec.laws,
      spec.gradients,
      spec.images,
      spec.refuses,
      record_of<Op>()};
  for (const Case<Op>& given : spec.cases) any.cases.push_back(erase_case(given));
  for (const Answer<Op>& answer : spec.answers) {
    any.answers.push_back(
        erase<Op, HostTensor>(answer.name, answer.param, answer.inputs, answer.hints));
    any.answers.back().tolerance = answer.tolerance;
    any.answers.back().outputs = detail::copy_items(detail::output_fields<Op>(answer.outputs));
  }
  for (const auto& [param, inputs, message] : spec.layout_errors) {
    any.layout_errors.push_back(erase<Op, HostTensor>(message, param, inputs));
  }
  for (const auto& [param, inputs, message] : spec.index_errors) {
    any.index_errors.push_back(erase<Op, HostTensor>(message, param, inputs));
  }
  return register_drivers(any);
}

/// For laws: the outputs of one call on `handle`.
template <class Op>
OutputsOf<Op, HostTensor> run(const Handle& handle, const Op& param,
                              const InputsOf<Op, HostTensor>& inputs,
                              const HintsOf<Op>& hints = {}) {
  return Checker<Op>(handle).set_param(param).set_hints(hints).run(inputs);
}

}  // namespace tenon::test
