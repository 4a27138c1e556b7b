#include "nn/trainer.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "nn/stream.h"

namespace nn {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

std::vector<ConstTensorND> read_only(const std::vector<TensorND>& tensors) {
  return {tensors.begin(), tensors.end()};
}

/// Appends tensors to the files of a directory, if there is one.
class Trace {
 public:
  Trace(Context& context, const std::string& directory) : context_(context), directory_(directory) {
    if (!directory.empty()) std::filesystem::create_directories(directory);
  }

  void add(const std::string& name, const Tensor& tensor) {
    if (directory_.empty()) return;
    const std::filesystem::path path = directory_ / name;
    std::ofstream& file = files_.try_emplace(name, path, std::ios::binary).first->second;
    const std::vector<float> values = context_.read(tensor);
    file.write(reinterpret_cast<const char*>(values.data()),
               static_cast<std::streamsize>(values.size() * sizeof(float)));
    if (!file.flush()) throw std::runtime_error(path.string() + " cannot be written");
  }

 private:
  Context& context_;
  std::filesystem::path directory_;
  std::map<std::string, std::ofstream> files_;
};

/// On a terminal it is one line. In a log, it is a line for each tenth.
void show_progress(int64_t done, int64_t steps, double loss, double seconds) {
  static const bool kIsTerminal = isatty(STDOUT_FILENO) != 0;
  if (!kIsTerminal && done > 1 && 10 * done / steps == 10 * (done - 1) / steps) return;
  constexpr int64_t kWidth = 30;
  const std::string bar(kWidth * done / steps, '#');
  const double left = seconds / static_cast<double>(done) * static_cast<double>(steps - done);
  std::printf("[%-*s] step %ld of %ld, loss %.4f, %.0f s left  %c", int{kWidth}, bar.c_str(), done,
              steps, loss, left, kIsTerminal && done < steps ? '\r' : '\n');
  std::fflush(stdout);
}

void show_profile(const std::map<std::string, double>& profile) {
  std::vector<std::pair<std::string, double>> rows(profile.begin(), profile.end());
  std::sort(rows.begin(), rows.end(),
            [](const auto& a, const auto& b) { return a.second > b.second; });
  for (const auto& [name, seconds] : rows)
    std::printf("  %-26s %9.2f ms\n", name.c_str(), 1e3 * seconds);
}

float rate_at(const Training& training, int64_t step) {
  const double taken = static_cast<double>(step) + 0.5;
  const double done = taken / static_cast<double>(training.steps);
  const double share = std::min({taken / training.least_warm_up, done / 0.1, (1 - done) / 0.9});
  return static_cast<float>(training.peak_rate * share);
}

}  // namespace

Context open_context(const Options& options) {
  if (options.on_gpu) return {open_gpu(), DType::bf16};
  return {Handle::x86({.require_tuned = true, .allow_winograd = true}), DType::f32};
}

Optimizer::Optimizer(const Parameters& parameters, const std::variant<Sgd, AdamW>& rule,
                     double max_norm)
    : context_(parameters.context),
      rule_(rule),
      max_norm_(max_norm),
      steps_(context_.filled({{}, DType::i64}, 0)),
      norm_(context_.filled({}, 0)),
      clip_(context_.filled({}, 1)),
      skip_(context_.filled({{}, DType::boolean}, 0)) {
  for (const auto& [weight, value, grad] : parameters.all) {
    Group& group = groups_[weight.layout.rank() > 1 ? 0 : 1];
    group.weights.push_back(weight);
    group.grads.push_back(grads_.emplace_back(grad));
    group.momenta.push_back(state_.emplace_back(context_.filled(weight.layout, 0)));
    if (std::holds_alternative<AdamW>(rule))
      group.variances.push_back(state_.emplace_back(context_.filled(weight.layout, 0)));
    if (context_.dtype != DType::f32) group.copies.push_back(value);
  }
}

void Optimizer::step(const Tensor& learning_rate) {
  if (std::isfinite(max_norm_)) context_.run(GradNorm{max_norm_}, {grads_}, {norm_, clip_, skip_});
  update(groups_[0], /*decays=*/true, learning_rate);
  update(groups_[1], /*decays=*/false, learning_rate);
}

void Optimizer::update(Group& group, bool decays, const Tensor& learning_rate) {
  const auto adjusted = [&](auto rule) {
    if (!decays) rule.weight_decay = 0;
    if (!group.copies.empty()) rule.copy_dtype = context_.dtype;
    return rule;
  };
  auto& [weights, momenta, variances, copies, grads] = group;
  if (const auto* const sgd = std::get_if<Sgd>(&rule_)) {
    return context_.run(
        adjusted(*sgd),
        {read_only(weights), grads, read_only(momenta), learning_rate, {}, clip_, skip_},
        {weights, momenta, copies});
  }
  // The last group counts the step.
  context_.run(adjusted(std::get<AdamW>(rule_)),
               {read_only(weights),
                grads,
                read_only(momenta),
                read_only(variances),
                learning_rate,
                steps_,
                {},
                clip_,
                skip_},
               {weights, momenta, variances,
                decays ? std::nullopt : std::optional<TensorND>(steps_), copies});
}

Tensor classify(Context& context, Tensor logits, const Tensor& labels, const Tensor& loss) {
  context.run(CrossEntropy{}, {logits, labels}, {loss, logits});
  return logits;
}

void train(const Options& options, const Parameters& parameters, Optimizer& optimizer,
           const Training& training) {
  Context& context = parameters.context;
  const Tensor rate = context.empty(TensorLayout());
  const Tensor loss = context.empty(TensorLayout());
  const std::function<void()> step = [&] {
    training.differentiate(loss);
    optimizer.step(rate);
  };

  Trace trace(context, options.trace);
  for (const Parameter& parameter : parameters.all) trace.add("weights", parameter.weight);
  std::function<void()> launch = step;
  std::vector<double> times;
  int64_t after_first = 0;
  double recent_loss = 0;
  const auto start = Clock::now();
  for (int64_t i = 0; i < training.steps; ++i) {
    // The first step allocates and plans. The last is run an operator at a time, to profile it.
    if (i == 1 && options.on_gpu) launch = capture(context.handle, step);
    if (i == training.steps - 1) context.profile.emplace();
    training.load_batch();
    upload(rate, std::vector{rate_at(training, i)});
    const auto before = Clock::now();
    context.profile ? step() : launch();
    float value = 0;
    loss.memory->download(&value, sizeof(value));
    context.handle.check();
    times.push_back(seconds_since(before));
    if (i == 0) after_first = context.allocations;
    if (!std::isfinite(value))
      throw std::runtime_error("the loss is not finite at step " + std::to_string(i + 1));
    recent_loss +=
        (value - recent_loss) / static_cast<double>(std::min(i + 1, training.steps / 50 + 1));
    show_progress(i + 1, training.steps, recent_loss, seconds_since(start));

    const auto profile = std::exchange(context.profile, std::nullopt);
    for (size_t k = 0; k < training.batch.size(); ++k)
      trace.add("batch" + std::to_string(k), training.batch[k]);
    trace.add("rates", rate);
    trace.add("losses", loss);
    if (!profile) continue;
    std::sort(times.begin(), times.end());
    std::printf(
        "A step takes %.2f ms on %s, in %.1f MB. Allocations after the first: %ld. The last, by "
        "operator:\n",
        1e3 * times[(times.size() - 1) / 2], to_string(context.handle).c_str(),
        static_cast<double>(context.bytes) / 1e6, context.allocations - after_first);
    show_profile(*profile);
  }
}

}  // namespace nn
