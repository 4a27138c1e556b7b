// Trains a GPT on the bytes of a text file, on Tenon alone, and writes in its style.

#include <random>

#include "nn/gpt.h"
#include "nn/text.h"
#include "nn/trainer.h"

namespace {

using namespace nn;

constexpr const char* kUsage = R"(usage: byte_gpt [OPTION...] FILE

Trains on the bytes of FILE, and prints a sample. At full size it is GPT-2 124M, and prints none.
)";

struct Recipe {
  Gpt::Sizes model;
  int64_t batch, time, steps;
  double rate;
};

Recipe recipe_for(const Options& options) {
  if (options.size == Size::tiny) return {{256, 8, 16, 2, 1}, 2, 8, 20, 1e-2};
  if (options.size == Size::small) return {{256, 128, 128, 4, 4}, 16, 128, 600, 3e-3};
  // A GPU's tensor cores want the vocabulary padded.
  if (options.on_gpu) return {{50304, 1024, 768, 12, 12}, 16, 1024, 10, 1e-4};
  return {{50257, 1024, 768, 12, 12}, 2, 128, 10, 1e-4};
}

/// Continues `text`, which fills the model's window.
std::string sample(Context& context, Gpt& model, std::string text, int64_t count,
                   std::mt19937& random) {
  constexpr double kTemperature = 0.7;
  const int64_t time = std::ssize(text);
  const Tensor window = context.empty({{1, time}, DType::i32});
  for (int64_t i = 0; i < count; ++i) {
    std::vector<int32_t> tokens;
    append_tokens(tokens, text.substr(i));
    upload(window, tokens);
    const Tensor last = context.apply(Elemwise{Elemwise::Mode::div, kTemperature},
                                      {model.forward(window).slice(0, time - 1, time)});
    const std::vector<float> chances = context.read(context.apply(Softmax{}, {last}));
    const int byte = std::discrete_distribution(chances.begin(), chances.end())(random);
    text += static_cast<char>(byte);
  }
  return text.substr(time);
}

void learn_text(const Options& options) {
  const Recipe recipe = recipe_for(options);
  const std::string text = read_text(options.data, recipe.time + 1);
  Context context = open_context(options);
  Parameters parameters(context);
  Gpt model(parameters, recipe.model);
  Optimizer optimizer(parameters, AdamW{.beta2 = 0.95, .weight_decay = 0.1}, /*max_norm=*/1);

  const Tensor tokens = context.empty({{recipe.batch, recipe.time}, DType::i32});
  const Tensor labels = context.empty({{recipe.batch * recipe.time}, DType::i32});
  std::mt19937 random(0);
  const auto load_batch = [&] {
    std::vector<int32_t> given;
    std::vector<int32_t> next;
    for (int64_t i = 0; i < recipe.batch; ++i) {
      const int64_t start =
          std::uniform_int_distribution<int64_t>(0, std::ssize(text) - recipe.time - 1)(random);
      append_tokens(given, text.substr(start, recipe.time));
      append_tokens(next, text.substr(start + 1, recipe.time));
    }
    upload(tokens, given);
    upload(labels, next);
  };
  train(options, parameters, optimizer,
        {.steps = options.steps.value_or(recipe.steps),
         .peak_rate = recipe.rate,
         .least_warm_up = 40,  // Any quicker, and the loss spikes.
         .batch = {tokens, labels},
         .load_batch = load_batch,
         .differentiate = [&](const Tensor& loss) {
           model.backward(classify(context, model.forward(tokens), labels, loss));
         }});
  if (options.size == Size::full) return;
  show_sample(sample(context, model, text.substr(0, recipe.time), 3 * recipe.time, random));
}

}  // namespace

int main(int argc, char** argv) { return run_program(argc, argv, kUsage, learn_text); }
