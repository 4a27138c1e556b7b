// Routes for nn.LSTM and nn.GRU, whose operators are composite: see composite.h.
//
// A call is a stack of layers with dropout between them. Each layer is one call of Lstm or Gru, and
// one node for autograd. The rest is done with ATen's own operators, in PyTorch's order, so dropout
// draws the same masks.

#include <ATen/autocast_mode.h>
#include <ATen/ops/gru_compositeimplicitautograd_dispatch.h>
#include <ATen/ops/lstm_compositeimplicitautograd_dispatch.h>
#include <torch/csrc/autograd/custom_function.h>

#include "../composite.h"
#include "../routes.h"

namespace tenon::shim::recurrent {
namespace {

namespace composite = at::compositeimplicitautograd;

/// Converts between the rows of a packed sequence and a padded batch. Without `batch_sizes`, the
/// batch is not packed, and this does nothing.
class Padding {
 public:
  /// Whether these describe `rows` rows, with the longest sequence first.
  static bool describe(const Tensor& batch_sizes, int64_t rows) {
    if (batch_sizes.dim() != 1 || batch_sizes.scalar_type() != at::kLong ||
        !batch_sizes.is_contiguous())
      return false;
    int64_t before = rows;
    for (const int64_t size : sizes_in(batch_sizes)) {
      if (size <= 0 || size > std::min(before, rows)) return false;
      rows -= size;
      before = size;
    }
    return rows == 0;
  }

  explicit Padding(const Tensor& batch_sizes) {
    if (!batch_sizes.defined()) return;
    const IntArrayRef sizes = sizes_in(batch_sizes);
    const int64_t batch = sizes[0];
    std::vector<int64_t> lengths(batch), rows(sizes.size() * batch), positions;
    for (size_t time = 0; time < sizes.size(); ++time) {
      for (int64_t i = 0; i < sizes[time]; ++i) {
        ++lengths[i];
        rows[time * batch + i] = std::ssize(positions);
        positions.push_back(static_cast<int64_t>(time) * batch + i);
      }
    }
    lengths_ = at::tensor(lengths);
    rows_ = at::tensor(rows);
    positions_ = at::tensor(positions);
  }

  const Tensor& lengths() const { return lengths_; }

  /// The padding repeats the first row, which has no effect there.
  Tensor padded(const Tensor& x) const {
    return rows_.defined() ? x.index_select(0, rows_).unflatten(0, {-1, lengths_.numel()}) : x;
  }

  Tensor packed(const Tensor& x) const {
    return rows_.defined() && x.defined() ? x.flatten(0, 1).index_select(0, positions_) : x;
  }

 private:
  static IntArrayRef sizes_in(const Tensor& batch_sizes) {
    return {batch_sizes.const_data_ptr<int64_t>(), static_cast<size_t>(batch_sizes.numel())};
  }

  Tensor lengths_, rows_, positions_;
};

/// One layer. Its inputs are src, each state, and then PyTorch's parameters for each direction. Its
/// results are dst and each state.
struct Layer {
  int64_t states;  ///< 2 for an LSTM, and 1 for a GRU.
  int64_t directions;
  bool has_biases;
  Tensor batch_sizes;  ///< If the sequences are packed.

  int64_t kinds_of_parameter() const { return has_biases ? 4 : 2; }
  int64_t place_of_parameter(int64_t direction, int64_t kind) const {
    return 1 + states + direction * kinds_of_parameter() + kind;
  }

  /// One kind of parameter for all the directions, in Tenon's order of kinds, which is PyTorch's.
  Tensor stacked(at::TensorList in, int64_t kind) const {
    if (kind >= kinds_of_parameter()) return {};
    const Tensor& first = in[place_of_parameter(0, kind)];
    return directions == 1 ? first.unsqueeze(0)
                           : at::stack({first, in[place_of_parameter(1, kind)]});
  }

  /// It sets `*saved`, unless that is null.
  Tensors forward(const Call& call, at::TensorList in, Tensor* saved) const {
    const Padding padding(batch_sizes);
    const Tensor src = padding.padded(in[0]);
    const Tensor ih = stacked(in, 0), hh = stacked(in, 1), bias_ih = stacked(in, 2),
                 bias_hh = stacked(in, 3);
    const int64_t time = src.size(0), batch = src.size(1), hidden = in[1].size(2);
    const ScalarType dtype = src.scalar_type();
    Tensors out = {call.empty({time, batch, directions * hidden}, dtype)};
    for (int64_t i = 0; i < states; ++i) out.push_back(call.empty(in[1].sizes(), dtype));
    if (saved != nullptr) *saved = call.empty({directions, time, batch, 5 * hidden}, wide(dtype));
    const auto kept = saved != nullptr ? optional_output(*saved) : std::nullopt;
    if (states == 2) {
      call.run(Lstm{},
               {input(src), input(ih), input(hh), optional_input(bias_ih), optional_input(bias_hh),
                input(in[1]), input(in[2]), optional_input(padding.lengths())},
               {output(out[0]), output(out[1]), output(out[2]), kept});
    } else {
      call.run(Gru{},
               {input(src), input(ih), input(hh), optional_input(bias_ih), optional_input(bias_hh),
                input(in[1]), optional_input(padding.lengths())},
               {output(out[0]), output(out[1]), kept});
    }
    out[0] = padding.packed(out[0]);
    return out;
  }

  Tensors backward(const Call& call, at::TensorList in, const Tensor& saved, at::TensorList grads,
                   detail::FunctionRef<bool(int64_t)> is_wanted) const {
    const Padding padding(batch_sizes);
    const Tensor src = padding.padded(in[0]), ih = stacked(in, 0), hh = stacked(in, 1);
    const Tensor grad_dst =
        grads[0].defined()
            ? padding.padded(grads[0])
            : src.new_zeros({}).expand({src.size(0), src.size(1), directions * hh.size(2)});
    const auto room = [&](bool wanted, IntArrayRef shape) {
      return wanted ? call.empty(shape, src.scalar_type()) : Tensor();
    };
    const IntArrayRef bias = hh.sizes().slice(0, 2);
    const std::array<Tensor, 4> of = {room(true, ih.sizes()), room(true, hh.sizes()),
                                      room(has_biases, bias), room(has_biases, bias)};
    Tensors out = {room(is_wanted(0), src.sizes())};
    for (int64_t i = 1; i <= states; ++i) out.push_back(room(is_wanted(i), in[i].sizes()));
    if (states == 2) {
      call.run(
          LstmBackward{},
          {input(grad_dst), input(src), input(ih), input(hh), input(saved), input(in[1]),
           optional_input(padding.lengths()), optional_input(grads[1]), optional_input(grads[2])},
          {optional_output(out[0]), output(of[0]), output(of[1]), optional_output(of[2]),
           optional_output(of[3]), optional_output(out[1]), optional_output(out[2])});
    } else {
      call.run(GruBackward{},
               {input(grad_dst), input(src), input(ih), input(hh), input(saved), input(in[1]),
                optional_input(padding.lengths()), optional_input(grads[1])},
               {optional_output(out[0]), output(of[0]), output(of[1]), optional_output(of[2]),
                optional_output(of[3]), optional_output(out[1])});
    }
    out[0] = padding.packed(out[0]);
    for (int64_t direction = 0; direction < directions; ++direction) {
      for (int64_t kind = 0; kind < kinds_of_parameter(); ++kind)
        out.push_back(of[kind][direction]);
    }
    return out;
  }

  /// The same as `forward`, by PyTorch.
  Tensors stock(at::TensorList in) const {
    const at::TensorList hx = in.slice(1, states), parameters = in.slice(1 + states);
    const bool both = directions == 2;
    if (states == 2) {
      const auto [dst, h, c] =
          batch_sizes.defined()
              ? composite::lstm(in[0], batch_sizes, hx, parameters, has_biases, 1, 0, true, both)
              : composite::lstm(in[0], hx, parameters, has_biases, 1, 0, true, both, false);
      return {dst, h, c};
    }
    const auto [dst, h] =
        batch_sizes.defined()
            ? composite::gru(in[0], batch_sizes, hx[0], parameters, has_biases, 1, 0, true, both)
            : composite::gru(in[0], hx[0], parameters, has_biases, 1, 0, true, both, false);
    return {dst, h};
  }
};

/// It does not keep dst, so the caller may change that in place.
struct RecurrentLayer : torch::autograd::Function<RecurrentLayer> {
  using Context = torch::autograd::AutogradContext;

  static Tensors forward(Context* context, at::TensorList in, const Call& call,
                         const Layer& layer) {
    Tensor saved;
    Tensors out = layer.forward(call, in, &saved);
    Tensors kept = in.vec();
    kept.insert(kept.end(), {layer.batch_sizes, saved});
    context->save_for_backward(std::move(kept));
    context->saved_data["states"] = layer.states;
    context->saved_data["has_biases"] = layer.has_biases;
    context->set_materialize_grads(false);
    return out;
  }

  static Tensors backward(Context* context, const Tensors& grads) {
    const Tensors kept = context->get_saved_variables();
    const at::TensorList in = at::TensorList(kept).slice(0, kept.size() - 2);
    const Tensor& saved = kept.back();
    const Layer layer{context->saved_data["states"].toInt(), saved.size(0),
                      context->saved_data["has_biases"].toBool(), kept[in.size()]};
    Tensors all = kept;
    all.insert(all.end(), grads.begin(), grads.end());
    const std::optional<Call> call = backward_call(all, Switches::recurrent);
    Tensors out = call ? layer.backward(*call, in, saved, grads,
                                        [&](int64_t i) { return context->needs_input_grad(i); })
                       : gradients_through([&](at::TensorList given) { return layer.stock(given); },
                                           in, grads);
    out.resize(in.size() + 2);  // The Call and the Layer have none.
    return out;
  }
};

/// The dtypes in which a call is computed and returned.
struct Precision {
  ScalarType of_layers, of_results;
};

Result<Precision> precision_of(const Call& call, const Layer& layer, const Tensor& x,
                               at::TensorList hx, at::TensorList parameters) {
  const bool casts = at::autocast::is_autocast_enabled(call.device().type());
  const auto fits = [&](const Tensor& each) {
    return each.is_floating_point() &&
           (casts ? each.scalar_type() != at::kDouble : each.scalar_type() == x.scalar_type());
  };
  if (!fits(x) || !std::ranges::all_of(hx, fits) || !std::ranges::all_of(parameters, fits))
    return Decline::dtype;
  if (!casts) return Precision{x.scalar_type(), x.scalar_type()};
  // Autocast narrows all of oneDNN's LSTM. Elsewhere it narrows only the products, and the state
  // keeps the results wide.
  if (!x.is_cpu() || at::autocast::get_autocast_dtype(at::kCPU) != at::kBFloat16)
    return Decline::dtype;
  const bool is_onednns = layer.states == 2 && !layer.batch_sizes.defined() && at::hasMKLDNN() &&
                          at::globalContext().userEnabledMkldnn();
  return Precision{at::kBFloat16, is_onednns
                                      ? at::kBFloat16
                                      : at::promote_types(at::kBFloat16, hx.back().scalar_type())};
}

/// `x` is [time, batch, inputs], or the rows of a packed sequence. It gives dst and each state.
Result<Tensors> run_layers(const Call& call, const Layer& layer, Tensor x, at::TensorList hx,
                           at::TensorList parameters, int64_t layers, double dropout) {
  const int64_t each = layer.directions * layer.kinds_of_parameter();
  const auto is_state = [&](const Tensor& state) {
    return state.dim() == 3 && state.size(0) / layer.directions == layers &&
           state.size(0) % layer.directions == 0;
  };
  // An LSTM with projections has more parameters.
  if (layers < 1 || std::ssize(hx) != layer.states || !std::ranges::all_of(hx, is_state) ||
      std::ssize(parameters) != layers * each)
    return Decline::arguments;
  Result<Precision> precision = precision_of(call, layer, x, hx, parameters);
  if (!precision) return precision.reason();
  const auto [dtype, result_dtype] = *precision;

  std::vector<Tensors> finals(layer.states);
  for (int64_t i = 0; i < layers; ++i) {
    Tensors in = {i > 0 && dropout != 0 ? at::dropout(x, dropout, /*train=*/true) : x};
    for (const Tensor& state : hx)
      in.push_back(layers == 1 ? state : state.narrow(0, i * layer.directions, layer.directions));
    in.insert(in.end(), parameters.begin() + i * each, parameters.begin() + (i + 1) * each);
    for (Tensor& given : in) given = given.to(dtype);
    const at::TensorList list = in;
    const Tensors out = records_gradient(list) ? RecurrentLayer::apply(list, call, layer)
                                               : layer.forward(call, list, nullptr);
    x = out[0];
    for (int64_t j = 0; j < layer.states; ++j) finals[j].push_back(out[1 + j]);
  }
  Tensors results = {x};
  for (const Tensors& state : finals) results.push_back(layers == 1 ? state[0] : at::cat(state));
  for (Tensor& result : results) result = result.to(result_dtype);
  return results;
}

/// What an operator takes as its state, and how it returns its results.
struct OfLstm {
  using State = at::TensorList;
  using Returned = ThreeTensors;
  static constexpr int64_t kStates = 2;
  static Returned returned(const Tensors& out) { return {out[0], out[1], out[2]}; }
};

struct OfGru {
  using State = const Tensor&;
  using Returned = TwoTensors;
  static constexpr int64_t kStates = 1;
  static Returned returned(const Tensors& out) { return {out[0], out[1]}; }
};

template <class Of>
Result<typename Of::Returned> padded(const Call& call, const Tensor& x, typename Of::State hx,
                                     at::TensorList parameters, bool has_biases, int64_t layers,
                                     double dropout, bool train, bool both_ways, bool batch_first) {
  if (x.dim() != 3) return Decline::arguments;
  Result<Tensors> out =
      run_layers(call, {Of::kStates, both_ways ? 2 : 1, has_biases, {}},
                 batch_first ? x.transpose(0, 1) : x, hx, parameters, layers, train ? dropout : 0);
  if (!out) return out.reason();
  if (batch_first) (*out)[0] = (*out)[0].transpose(0, 1);
  return Of::returned(*out);
}

template <class Of>
Result<typename Of::Returned> packed(const Call& call, const Tensor& x, const Tensor& batch_sizes,
                                     typename Of::State hx, at::TensorList parameters,
                                     bool has_biases, int64_t layers, double dropout, bool train,
                                     bool both_ways) {
  if (x.dim() != 2 || !Padding::describe(batch_sizes, x.size(0))) return Decline::arguments;
  // The large products also run over the padding.
  constexpr int64_t kMostGrowth = 3;
  const int64_t batch = *batch_sizes.const_data_ptr<int64_t>();
  if (!call.always() && batch_sizes.numel() * batch > kMostGrowth * x.size(0))
    return Decline::slower;
  Result<Tensors> out = run_layers(call, {Of::kStates, both_ways ? 2 : 1, has_biases, batch_sizes},
                                   x, hx, parameters, layers, train ? dropout : 0);
  if (!out) return out.reason();
  return Of::returned(*out);
}

}  // namespace

void add_routes(Table& table) {
  // On a GPU, PyTorch has cuDNN's kernels.
  constexpr Rule kRule{1, rules::kNever};
  add_composite<padded<OfLstm>, ops::lstm_input, composite::lstm>(table, kRule,
                                                                  Switches::recurrent);
  add_composite<packed<OfLstm>, ops::lstm_data, composite::lstm>(table, kRule, Switches::recurrent);
  add_composite<padded<OfGru>, ops::gru_input, composite::gru>(table, kRule, Switches::recurrent);
  add_composite<packed<OfGru>, ops::gru_data, composite::gru>(table, kRule, Switches::recurrent);
}

}  // namespace tenon::shim::recurrent
