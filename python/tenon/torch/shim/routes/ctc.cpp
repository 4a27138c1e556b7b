// Routes for the loss of connectionist temporal classification.
//
// PyTorch's backward reads the forward's `log_alpha`, so the forward's route gives the real one.
// The backward's route needs nothing saved. Either direction can therefore be declined alone. The
// overloads that take `out`, or lengths in tensors, call these.

#include <numeric>

#include "../routes.h"

namespace tenon::shim::ctc {
namespace {

/// The integer arguments of a call, as Tenon takes them.
struct Transcripts {
  Tensor targets;  ///< Padded to the longest, and no further.
  Tensor input_lengths, target_lengths;
};

Tensor on_device(const Call& call, IntArrayRef values) {
  const Tensor host = at::empty(std::ssize(values), at::kLong);
  std::ranges::copy(values, host.mutable_data_ptr<int64_t>());
  return host.to(call.device());
}

/// Targets that lie end to end, as rows. Each is padded with whatever follows it.
Tensor padded(const Call& call, const Tensor& joined, IntArrayRef lengths, int64_t longest) {
  std::vector<int64_t> places;
  int64_t start = 0;
  for (const int64_t length : lengths) {
    for (int64_t i = 0; i < longest; ++i) places.push_back(std::min(start + i, joined.numel() - 1));
    start += length;
  }
  return joined.index_select(0, on_device(call, places)).view({std::ssize(lengths), longest});
}

/// PyTorch reports bad lengths at once, even on a GPU, so those are left to it.
Result<Transcripts> transcripts_of(const Call& call, const Tensor& log_probs, const Tensor& targets,
                                   IntArrayRef frames, IntArrayRef labels) {
  if (log_probs.scalar_type() != wide(log_probs.scalar_type())) return Decline::dtype;
  if (log_probs.dim() != 3 || (targets.dim() != 1 && targets.dim() != 2)) return Decline::arguments;
  const auto fit = [&](IntArrayRef lengths, int64_t most) {
    return std::ssize(lengths) == log_probs.size(1) &&
           std::ranges::all_of(lengths, [&](int64_t n) { return n >= 0 && n <= most; });
  };
  if (!fit(frames, log_probs.size(0)) || !fit(labels, targets.size(-1))) return Decline::arguments;
  const bool is_joined = targets.dim() == 1;
  if (is_joined && std::reduce(labels.begin(), labels.end()) != targets.numel())
    return Decline::arguments;
  const int64_t longest = std::ranges::max(labels);
  return Transcripts{
      is_joined ? padded(call, targets, labels, longest) : targets.narrow(1, 0, longest),
      on_device(call, frames), on_device(call, labels)};
}

Result<TwoTensors> losses(const Call& call, const Tensor& log_probs, const Tensor& targets,
                          IntArrayRef frames, IntArrayRef labels, int64_t blank,
                          bool /*zero_infinity*/) {
  Result<Transcripts> found = transcripts_of(call, log_probs, targets, frames, labels);
  if (!found) return found.reason();
  const auto& [rows, input_lengths, target_lengths] = *found;
  const int64_t batch = log_probs.size(1);
  const Tensor loss = call.empty(batch, log_probs.scalar_type());
  const Tensor log_alpha =
      call.empty({batch, log_probs.size(0), 2 * rows.size(1) + 1}, log_probs.scalar_type());
  // Infinite losses stay: the caller zeroes them, and PyTorch's backward looks for them.
  call.run(CtcLoss{blank, LossReduction::none},
           {input(log_probs), input(rows), input(input_lengths), input(target_lengths)},
           {.loss = output(loss), .log_alpha = output(log_alpha)});
  return TwoTensors(loss, log_alpha);
}

Result<Tensor> gradient(const Call& call, const Tensor& grad, const Tensor& log_probs,
                        const Tensor& targets, IntArrayRef frames, IntArrayRef labels,
                        const Tensor& /*losses*/, const Tensor& /*log_alpha*/, int64_t blank,
                        bool zero_infinity) {
  if (log_probs.numel() == 0) return Decline::tensor;
  if (!have_one_dtype(log_probs, grad)) return Decline::dtype;
  Result<Transcripts> found = transcripts_of(call, log_probs, targets, frames, labels);
  if (!found) return found.reason();
  const auto& [rows, input_lengths, target_lengths] = *found;
  Tensor result = call.empty(log_probs.sizes(), log_probs.scalar_type());
  call.run(
      CtcLossBackward{blank, LossReduction::none, zero_infinity, /*through_softmax=*/true},
      {input(grad), input(log_probs), input(rows), input(input_lengths), input(target_lengths)},
      {output(result)});
  return result;
}

}  // namespace

void add_routes(Table& table) {
  // PyTorch takes three exponentials and a logarithm for each state, without vectors. On a GPU, its
  // gradient is not repeatable.
  constexpr Rule kRule{1 << 8, 1 << 16};
  table.add<losses, ops::_ctc_loss>(kRule);
  table.add<gradient, ops::_ctc_loss_backward>(kRule);
}

}  // namespace tenon::shim::ctc
