#include "common/ops/recurrent/large_products.h"

namespace tenon::detail {

// Their own files define these, and this may share a unit with one that includes define.h.
extern template struct Defined<MatrixMul>;
extern template struct Defined<Reduce>;

namespace {

/// Entry i of the first axis, without that axis.
template <class Tensor>
Tensor entry_of(const Tensor& tensor, int64_t i) {
  const Shape& shape = tensor.layout.shape();
  return tensor.slice(0, i, i + 1).reshape({shape[1], shape[2]});
}

}  // namespace

SourceProducts::SourceProducts(const Recurrence& problem, const Device& device, Arena& arena,
                               ProductKernels kernels, int64_t bytes)
    : problem_(problem), device_(device), kernels_(kernels), calls_(device) {
  // Each product reads all of weight_ih, and needs enough rows to hide that behind arithmetic.
  constexpr int64_t kFewestRows = 768;
  const Timeline& timeline = problem.timeline;
  const DType wide = wide_dtype(problem.dtype);
  const int64_t rows =
      std::max(kFewestRows, bytes / size_of(wide) / timeline.directions / problem.terms());
  const int64_t stretches = std::max<int64_t>(problem.positions() / rows, 1);
  stretch_ = ceil_div(timeline.time, stretches);
  biases_ = arena.take({{2, timeline.directions, problem.terms()}, wide});
  terms_ =
      problem.out.saved
          ? problem.out.saved->reshape(
                {timeline.directions, problem.positions(), kSavedPerUnit * timeline.hidden})
          : arena.take({{timeline.directions, stretch_ * timeline.batch, problem.terms()}, wide});
  if (problem.positions() == 0) return;
  calls_.plan(product_of(0, 0, stretch_));
  if (const int64_t rest = timeline.time % stretch_; rest > 0) calls_.plan(product_of(0, 0, rest));
  calls_.take_workspace(arena);
}

InnerCalls::Call<MatrixMul> SourceProducts::product_of(int64_t direction, int64_t first_time,
                                                       int64_t times) const {
  const InputsOf<Lstm>& in = problem_.in;
  const int64_t rows = times * problem_.timeline.batch;
  const int64_t first_row = problem_.out.saved ? first_time * problem_.timeline.batch : 0;
  return {{},
          {in.src.slice(0, first_time, first_time + times).reshape({rows, problem_.inputs}),
           entry_of(in.weight_ih, direction).permute({1, 0})},
          {entry_of(terms_, direction)
               .slice(0, first_row, first_row + rows)
               .slice(1, 0, problem_.terms())},
          kernels_.for_positions};
}

void SourceProducts::run(MapEngine map, FunctionRef<void(const SourceTerms&)> take_steps) const {
  const Timeline& timeline = problem_.timeline;
  if (timeline.batch == 0) return;
  for (const int64_t i : {0, 1}) {
    const std::optional<ConstTensorND>& bias = i == 0 ? problem_.in.bias_ih : problem_.in.bias_hh;
    map(device_, {Elemwise::Mode::identity,
                  biases_.layout.dtype(),
                  {bias ? Operand(*bias) : Operand(Scalar(0))},
                  entry_of(biases_, i)});
  }
  const int64_t pitch = terms_.layout.shape()[2];
  int64_t first = 0;
  do {  // Even with no time, step -1 gives the final state.
    const int64_t end = std::min(first + stretch_, timeline.time);
    SourceTerms terms{{first == 0 ? -1 : first, end}, terms_.data, {}, pitch};
    for (int64_t direction = 0; direction < timeline.directions && first < end; ++direction) {
      const int64_t earliest = timeline.goes_backwards(direction) ? timeline.time - end : first;
      const int64_t skipped = problem_.out.saved ? 0 : earliest * timeline.batch;
      terms.origins[direction] = (direction * terms_.layout.shape()[1] - skipped) * pitch;
      calls_.run(product_of(direction, earliest, end - first));
    }
    take_steps(terms);
    first = end;
  } while (first < timeline.time);
}

template <class F>
void GradientProducts::for_each_call(const F& f) const {
  using Product = InnerCalls::Call<MatrixMul>;
  using Sum = InnerCalls::Call<Reduce>;
  const OutputsOf<LstmBackward>& out = problem_.out;
  const int64_t positions = problem_.positions();
  const int64_t directions = problem_.timeline.directions;
  const auto as_matrix = [&](const auto& tensor) {
    return tensor.reshape({positions, tensor.layout.shape()[2]});
  };
  const auto by_direction = [&](const TensorND& tensor) {
    return tensor.reshape({positions, directions, tensor.layout.shape()[2] / directions});
  };
  const ConstTensorND src = own_src_ ? *own_src_ : problem_.in.src;
  if (out.grad_src) {
    f(Product{{},
              {as_matrix(of_src_terms_),
               problem_.in.weight_ih.reshape({directions * problem_.terms(), problem_.inputs})},
              {as_matrix(*out.grad_src)},
              kernels_.for_positions});
  }
  f(Product{{},
            {by_direction(of_src_terms_).permute({1, 2, 0}), as_matrix(src)},
            {out.grad_weight_ih},
            kernels_.for_weights});
  f(Product{{},
            {by_direction(of_hidden_terms_).permute({1, 2, 0}),
             by_direction(hidden_before_).permute({1, 0, 2})},
            {out.grad_weight_hh},
            kernels_.for_weights});
  if (out.grad_bias_ih) f(Sum{{.axes = {0}}, {by_direction(of_src_terms_)}, {*out.grad_bias_ih}});
  if (out.grad_bias_hh && !copies_bias_)
    f(Sum{{.axes = {0}}, {by_direction(of_hidden_terms_)}, {*out.grad_bias_hh}});
}

GradientProducts::GradientProducts(const RecurrenceBackward& problem, const Device& device,
                                   Arena& arena, ProductKernels kernels, bool cell_adds_terms)
    : problem_(problem),
      device_(device),
      kernels_(kernels),
      calls_(device),
      copies_bias_(cell_adds_terms && problem.out.grad_bias_ih && problem.out.grad_bias_hh) {
  const Timeline& timeline = problem.timeline;
  const auto take_rows = [&](int64_t width, DType dtype) {
    return arena.take({{timeline.time, timeline.batch, width}, dtype});
  };
  const int64_t all_terms = timeline.directions * problem.terms();
  of_src_terms_ = take_rows(all_terms, problem.dtype);
  of_hidden_terms_ = cell_adds_terms ? of_src_terms_ : take_rows(all_terms, problem.dtype);
  hidden_before_ = take_rows(timeline.directions * timeline.hidden, problem.dtype);
  if (problem.in.lengths) is_taken_ = take_rows(1, DType::boolean);
  if (problem.in.lengths || !problem.in.src.layout.is_contiguous())
    own_src_ = take_rows(problem.inputs, problem.dtype);
  for_each_call([&](const auto& call) { calls_.plan(call); });
  calls_.take_workspace(arena);
}

StepGradients GradientProducts::of_steps() const {
  return {of_src_terms_, of_hidden_terms_, hidden_before_, is_taken_.as<uint8_t>()};
}

void GradientProducts::run(MapEngine map) const {
  using enum Elemwise::Mode;
  const DType wide = wide_dtype(problem_.dtype);
  const ConstTensorND& src = problem_.in.src;
  const OutputsOf<LstmBackward>& out = problem_.out;
  if (own_src_ && !src.layout.empty()) {
    map(device_, problem_.in.lengths ? Mapping{where, wide, {is_taken_, src, Scalar(0)}, *own_src_}
                                     : Mapping{identity, wide, {src}, *own_src_});
  }
  for_each_call([&](const auto& call) { calls_.run(call); });
  if (copies_bias_ && out.grad_bias_ih && out.grad_bias_hh)
    map(device_, {identity, wide, {*out.grad_bias_ih}, *out.grad_bias_hh});
}

}  // namespace tenon::detail
