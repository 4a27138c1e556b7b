// Trains a decoder with experts on packed documents, and then generates from a KV cache.

#include <random>

#include "nn/decoder.h"
#include "nn/text.h"
#include "nn/trainer.h"

namespace {

using namespace nn;

constexpr const char* kUsage = R"(usage: moe_decoder [OPTION...] FILE

Trains on the bytes of FILE, as documents of random lengths that are packed into one sequence. It then
prints a sample.
)";

struct Recipe {
  Decoder::Sizes model;
  int64_t tokens, documents, steps;
  double rate;
};

Recipe recipe_for(Size size) {
  if (size == Size::tiny) return {{256, 32, 6, 16, 2, 1, 16, 4, 1}, 16, 3, 20, 1e-2};
  if (size == Size::small) return {{256, 2048, 128, 128, 4, 2, 128, 8, 4}, 2048, 16, 600, 3e-3};
  return {{256, 8192, 1024, 768, 12, 4, 1024, 8, 12}, 8192, 16, 600, 6e-4};
}

/// Cuts a batch into documents at random, and fills each from a random place of the text.
void load_documents(const std::string& text, const Decoder::Batch& batch, const Tensor& labels,
                    std::mt19937& random) {
  const auto count = static_cast<int32_t>(batch.tokens.layout.numel());
  std::vector<int32_t> offsets(batch.offsets.layout.numel(), count);
  offsets[0] = 0;
  std::generate(offsets.begin() + 1, offsets.end() - 1,
                [&] { return std::uniform_int_distribution<int32_t>(0, count)(random); });
  std::sort(offsets.begin(), offsets.end());
  std::vector<int32_t> given;
  std::vector<int32_t> next;
  std::vector<int32_t> positions;
  for (size_t i = 1; i < offsets.size(); ++i) {
    const int32_t length = offsets[i] - offsets[i - 1];
    const int64_t start =
        std::uniform_int_distribution<int64_t>(0, std::ssize(text) - length - 1)(random);
    append_tokens(given, text.substr(start, length));
    append_tokens(next, text.substr(start + 1, length));
    for (int32_t position = 0; position < length; ++position) positions.push_back(position);
  }
  upload(batch.tokens, given);
  upload(batch.positions, positions);
  upload(batch.offsets, offsets);
  upload(labels, next);
}

/// Continues a prompt to `total` bytes. Each token is drawn on the device, and stays there until
/// the last has been written.
std::string generate(Context& context, Decoder& model, std::string_view prompt, int64_t total) {
  constexpr Sample kSample{.temperature = 0.7, .top_p = 0.95};
  const Tensor written = context.empty({{total}, DType::i64});
  const Tensor numbers = context.empty({{total}, DType::i64});
  std::vector<int64_t> tokens(total);
  std::transform(prompt.begin(), prompt.end(), tokens.begin(), [](uint8_t byte) { return byte; });
  upload(written, tokens);
  context.run(Arange{0, total}, {}, {numbers});
  const auto at = [](const Tensor& tensor, int64_t i) {
    return tensor.view(tensor.slice(0, i, i + 1));
  };
  for (int64_t i = 0; i + 1 < total; ++i) {
    const Tensor logits = model.next_logits(at(written, i), at(numbers, i), at(numbers, i + 1));
    if (i + 1 >= std::ssize(prompt))
      context.run(kSample, {logits, at(numbers, i).reshape({})}, {at(written, i + 1)});
  }
  std::string text;
  for (const float token : context.read(written))
    text += static_cast<char>(static_cast<int>(token));
  return text;
}

void learn_documents(const Options& options) {
  const Recipe recipe = recipe_for(options.size);
  const std::string text = read_text(options.data, recipe.tokens + 1);
  Context context = open_context(options);
  Parameters parameters(context);
  Decoder model(parameters, recipe.model);
  Optimizer optimizer(parameters, AdamW{.beta2 = 0.95, .weight_decay = 0.1}, /*max_norm=*/1);

  const auto integers = [&](int64_t count) { return context.empty({{count}, DType::i32}); };
  const Decoder::Batch batch{integers(recipe.tokens), integers(recipe.tokens),
                             integers(recipe.documents + 1)};
  const Tensor labels = integers(recipe.tokens);
  std::mt19937 random(0);
  train(options, parameters, optimizer,
        {.steps = options.steps.value_or(recipe.steps),
         .peak_rate = recipe.rate,
         .least_warm_up = 40,
         .batch = {batch.tokens, labels, batch.offsets},
         .load_batch = [&] { load_documents(text, batch, labels, random); },
         .differentiate = [&](const Tensor& loss) { model.differentiate(batch, labels, loss); }});
  const int64_t total = std::min<int64_t>(recipe.model.positions, 400);
  show_sample(
      generate(context, model, std::string_view(text).substr(text.size() / 2, total / 8), total));
}

}  // namespace

int main(int argc, char** argv) { return run_program(argc, argv, kUsage, learn_documents); }
