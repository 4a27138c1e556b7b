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

/// Cuts the time into equal stretches, and gives their number of steps.
int64_t stretch_for(const RecurrentLayer& layer, int64_t bytes) {
  // Each product passes over all of its weights, and needs enough rows to hide that.
  constexpr int64_t kFewestRows = 1024;
  const int64_t row_bytes =
      layer.timeline.directions * layer.terms() * size_of(wide_dtype(layer.dtype));
  const int64_t rows = std::max(kFewestRows, bytes / row_bytes);
  return ceil_div(layer.timeline.time, std::max<int64_t>(layer.positions() / rows, 1));
}

/// For a buffer that has `rows` for each direction, and starts with the earliest time of `steps`.
Stretch stretch_of(const Timeline& timeline, Interval steps, int64_t rows) {
  Stretch stretch{steps};
  for (int64_t direction = 0; direction < timeline.directions; ++direction) {
    stretch.origins[direction] =
        direction * rows - timeline.times_of(direction, steps).begin * timeline.batch;
  }
  return stretch;
}

/// Some times of a contiguous [time, batch, columns], with a row for each position.
template <class Tensor>
Tensor rows_at(const Tensor& tensor, Interval times) {
  const Shape& shape = tensor.layout.shape();
  return tensor.slice(0, times.begin, times.end).reshape({times.size() * shape[1], shape[2]});
}

}  // namespace

SourceProducts::SourceProducts(const Recurrence& problem, const Device& device, Arena& arena,
                               const ProductSetting& setting)
    : problem_(problem),
      device_(device),
      setting_(setting),
      calls_(device),
      stretch_(stretch_for(problem, setting.stretch_bytes)) {
  const Timeline& timeline = problem.timeline;
  const DType wide = wide_dtype(problem.dtype);
  biases_ = arena.take({{2, timeline.directions, problem.terms()}, wide});
  if (const std::optional<TensorND>& saved = problem.out.saved) {
    terms_ = saved->reshape({timeline.directions, problem.positions(), saved->layout.shape()[3]});
  } else {
    terms_ = arena.take({{timeline.directions, stretch_ * timeline.batch, problem.terms()}, wide});
  }
  if (problem.positions() == 0) return;
  calls_.plan(product_of(0, {0, stretch_}));
  if (const int64_t rest = timeline.time % stretch_; rest > 0)
    calls_.plan(product_of(0, {0, rest}));
  calls_.take_workspace(arena);
}

InnerCalls::Call<MatrixMul> SourceProducts::product_of(int64_t direction, Interval times) const {
  const int64_t batch = problem_.timeline.batch;
  const int64_t first = problem_.out.saved ? times.begin * batch : 0;
  const TensorND rows = entry_of(terms_, direction).slice(0, first, first + times.size() * batch);
  return {
      {},
      {rows_at(problem_.in.src, times), entry_of(problem_.in.weight_ih, direction).permute({1, 0})},
      {rows.slice(1, 0, problem_.terms())},
      setting_.for_positions};
}

void SourceProducts::run(FunctionRef<void(const SourceTerms&)> take_steps) const {
  const Timeline& timeline = problem_.timeline;
  if (timeline.batch == 0) return;
  for (const int64_t i : {0, 1}) {
    const std::optional<ConstTensorND>& bias = i == 0 ? problem_.in.bias_ih : problem_.in.bias_hh;
    setting_.map(device_, {Elemwise::Mode::identity,
                           biases_.layout.dtype(),
                           {bias ? Operand(*bias) : Operand(Scalar(0))},
                           entry_of(biases_, i)});
  }
  const Shape& shape = terms_.layout.shape();
  Interval steps;
  do {  // Even with no time, step -1 gives the final state.
    steps = {steps.end, std::min(steps.end + stretch_, timeline.time)};
    for (int64_t direction = 0; direction < timeline.directions && steps.size() > 0; ++direction)
      calls_.run(product_of(direction, timeline.times_of(direction, steps)));
    Stretch stretch =
        problem_.out.saved ? Stretch{steps, {0, shape[1]}} : stretch_of(timeline, steps, shape[1]);
    if (steps.begin == 0) stretch.steps.begin = -1;
    take_steps({stretch, terms_.data, shape[2]});
  } while (steps.end < timeline.time);
}

template <class F>
void GradientProducts::for_each_call(int64_t direction, Interval times, bool adds,
                                     const F& f) const {
  using Product = InnerCalls::Call<MatrixMul>;
  const int64_t rows = times.size() * problem_.timeline.batch;
  const auto filled = [&](const TensorND& buffer) {
    return entry_of(buffer, direction).slice(0, 0, rows);
  };
  const auto onto = [](bool is_added, const TensorND& sums) {
    return is_added ? std::optional<ConstTensorND>(sums) : std::nullopt;
  };
  const auto add_weight = [&](const TensorND& of_terms, const ConstTensorND& factors,
                              const TensorND& all) {
    const bool is_turned = !all.layout.is_contiguous() && all.layout.strides()[1] == 1;
    const TensorND sums = entry_of(all, direction).permute(is_turned ? Dims{1, 0} : Dims{0, 1});
    const ConstTensorND left = is_turned ? factors : filled(of_terms);
    const ConstTensorND right = is_turned ? filled(of_terms) : factors;
    f(Product{
        {}, {left.permute({1, 0}), right, {}, onto(adds, sums)}, {sums}, setting_.for_weights});
  };
  const auto add_bias = [&](const TensorND& of_terms, const TensorND& all) {
    const TensorND sums = all.slice(0, direction, direction + 1);
    f(InnerCalls::Call<Reduce>{
        {.axes = {0}, .keepdims = true}, {filled(of_terms), onto(adds, sums)}, {sums}});
  };

  if (sums_.grad_src) {
    const TensorND sums = rows_at(*sums_.grad_src, times);
    f(Product{{},
              {filled(of_src_terms_),
               entry_of(problem_.in.weight_ih, direction),
               {},
               onto(problem_.timeline.directions == 2, sums)},
              {sums},
              setting_.for_positions});
  }
  add_weight(of_src_terms_,
             own_src_ ? rows_at(*own_src_, {0, times.size()}) : rows_at(problem_.in.src, times),
             sums_.grad_weight_ih);
  add_weight(of_hidden_terms_, filled(hidden_before_), sums_.grad_weight_hh);
  if (sums_.grad_bias_ih) add_bias(of_src_terms_, *sums_.grad_bias_ih);
  if (sums_.grad_bias_hh) add_bias(of_hidden_terms_, *sums_.grad_bias_hh);
}

GradientProducts::GradientProducts(const RecurrenceBackward& problem, const Device& device,
                                   Arena& arena, const ProductSetting& setting,
                                   bool cell_adds_terms)
    : problem_(problem),
      device_(device),
      setting_(setting),
      calls_(device),
      stretch_(stretch_for(problem, setting.stretch_bytes)) {
  const Timeline& timeline = problem.timeline;
  const auto take_rows = [&](int64_t columns, DType dtype) {
    return arena.take({{timeline.directions, stretch_ * timeline.batch, columns}, dtype});
  };
  of_src_terms_ = take_rows(problem.terms(), problem.dtype);
  of_hidden_terms_ = cell_adds_terms ? of_src_terms_ : take_rows(problem.terms(), problem.dtype);
  hidden_before_ = take_rows(timeline.hidden, problem.dtype);
  is_taken_ = take_rows(1, DType::boolean);
  if (problem.in.lengths || !problem.in.src.layout.is_contiguous())
    own_src_ = arena.take({{stretch_, timeline.batch, problem.inputs}, problem.dtype});
  take_sums(arena, cell_adds_terms);

  const auto plan = [&](const auto& call) { calls_.plan(call); };
  for_each_call(0, {0, stretch_}, /*adds=*/false, plan);
  if (stretch_ < timeline.time) {
    for (const int64_t steps : {stretch_, (timeline.time - 1) % stretch_ + 1})
      for_each_call(0, {0, steps}, /*adds=*/true, plan);
  }
  calls_.take_workspace(arena);
}

void GradientProducts::take_sums(Arena& arena, bool cell_adds_terms) {
  const OutputsOf<LstmBackward>& out = problem_.out;
  const DType wide = wide_dtype(problem_.dtype);
  const bool has_stretches = stretch_ < problem_.timeline.time;
  const auto sums_for = [&](const TensorND& output, bool is_added) {
    return is_added && problem_.dtype != wide ? arena.take({output.layout.shape(), wide}) : output;
  };
  // Products are slow at a result of few columns, so a narrow gradient is summed as its transpose.
  const auto for_weight = [&](const TensorND& output) {
    constexpr int64_t kNarrow = 128, kFewestRows = 256;
    const Shape& shape = output.layout.shape();
    if (shape[2] > kNarrow || problem_.positions() < kFewestRows)
      return sums_for(output, has_stretches);
    return arena.take({{shape[0], shape[2], shape[1]}, wide}).permute({0, 2, 1});
  };
  if (out.grad_src) sums_.grad_src = sums_for(*out.grad_src, problem_.timeline.directions == 2);
  sums_.grad_weight_ih = for_weight(out.grad_weight_ih);
  sums_.grad_weight_hh = for_weight(out.grad_weight_hh);
  if (out.grad_bias_ih) sums_.grad_bias_ih = sums_for(*out.grad_bias_ih, has_stretches);
  // The two biases may have one gradient, which is then summed only once.
  if (out.grad_bias_hh && !(cell_adds_terms && out.grad_bias_ih))
    sums_.grad_bias_hh = sums_for(*out.grad_bias_hh, has_stretches);
}

void GradientProducts::assign(const Operand& from, const TensorND& to) const {
  if (to.layout.empty() || (from.tensor && from.tensor->data == to.data)) return;
  setting_.map(device_, {Elemwise::Mode::identity, wide_dtype(problem_.dtype), {from}, to});
}

void GradientProducts::copy_src(int64_t direction, Interval times) const {
  if (!own_src_ || own_src_->layout.empty()) return;
  const int64_t batch = problem_.timeline.batch;
  const TensorND is_taken = entry_of(is_taken_, direction).slice(0, 0, times.size() * batch);
  setting_.map(device_, {Elemwise::Mode::where,
                         wide_dtype(problem_.dtype),
                         {is_taken.reshape({times.size(), batch, 1}),
                          problem_.in.src.slice(0, times.begin, times.end), Scalar(0)},
                         own_src_->slice(0, 0, times.size())});
}

void GradientProducts::run(FunctionRef<void(const StepGradients&)> take_steps) const {
  const Timeline& timeline = problem_.timeline;
  const OutputsOf<LstmBackward>& out = problem_.out;
  if (sums_.grad_src && timeline.directions == 2) assign(Scalar(0), *sums_.grad_src);
  Interval steps{timeline.time, timeline.time};
  do {  // Even with no time, one stretch writes the gradients.
    steps = {std::max<int64_t>(steps.begin - stretch_, 0), steps.begin};
    Stretch stretch = stretch_of(timeline, steps, stretch_ * timeline.batch);
    if (steps.begin == 0 && problem_.wants_initial_gradients()) stretch.steps.begin = -1;
    if (timeline.batch > 0) {
      take_steps({stretch, first_matrix(of_src_terms_), first_matrix(of_hidden_terms_),
                  first_matrix(hidden_before_), is_taken_.as<uint8_t>()});
    }
    for (int64_t direction = 0; direction < timeline.directions; ++direction) {
      const Interval times = timeline.times_of(direction, steps);
      copy_src(direction, times);
      for_each_call(direction, times, /*adds=*/steps.end < timeline.time,
                    [&](const auto& call) { calls_.run(call); });
    }
  } while (steps.begin > 0);

  const auto write = [&](const std::optional<TensorND>& sums, const std::optional<TensorND>& to) {
    if (sums && to) assign(*sums, *to);
  };
  write(sums_.grad_src, out.grad_src);
  write(sums_.grad_weight_ih, out.grad_weight_ih);
  write(sums_.grad_weight_hh, out.grad_weight_hh);
  write(sums_.grad_bias_ih, out.grad_bias_ih);
  write(sums_.grad_bias_hh ? sums_.grad_bias_hh : sums_.grad_bias_ih, out.grad_bias_hh);
}

}  // namespace tenon::detail
