// Trains a residual network on Fashion-MNIST, on Tenon alone.

#include <algorithm>
#include <cstdio>
#include <numeric>
#include <random>

#include "idx_file.h"
#include "nn/resnet.h"
#include "nn/trainer.h"

namespace {

using namespace nn;

constexpr const char* kUsage = R"(usage: fashion_resnet [OPTION...] [DIRECTORY]

Trains on the Fashion-MNIST files in DIRECTORY, and tests. At full size it is ResNet-18, on random
224 x 224 images, and reads no files.
)";

constexpr int64_t kEpochs = 4;

struct Dataset {
  IdxFile images, labels;

  int64_t size() const { return labels.shape[0]; }
};

Dataset read_dataset(const std::string& prefix) {
  Dataset set{read_idx(prefix + "-images-idx3-ubyte", 3),
              read_idx(prefix + "-labels-idx1-ubyte", 1)};
  const std::string labels = prefix + "-labels-idx1-ubyte";
  if (set.images.shape[0] != set.size())
    throw std::runtime_error(labels + " does not have a label for each image");
  if (*std::max_element(set.labels.bytes.begin(), set.labels.bytes.end()) > 9)
    throw std::runtime_error(labels + " has a label above 9");
  return set;
}

/// Images as bytes, and their labels, on the device.
struct Batch {
  Tensor pixels, labels;

  Batch(Context& context, const Shape& shape)
      : pixels(context.empty(channels_last(shape, DType::u8))),
        labels(context.empty({{shape[0]}, DType::i32})) {}
  Batch(Context& context, const Dataset& set, int64_t size)
      : Batch(context, {size, 1, set.images.shape[1], set.images.shape[2]}) {}

  /// `next()` gives the number of each sample.
  void load(const Dataset& set, const std::function<int64_t()>& next) const {
    const int64_t area = set.images.shape[1] * set.images.shape[2];
    std::vector<uint8_t> bytes;
    std::vector<int32_t> classes;
    while (std::ssize(classes) < labels.shape()[0]) {
      const int64_t sample = next();
      bytes.insert(bytes.end(), &set.images.bytes[sample * area],
                   &set.images.bytes[sample * area] + area);
      classes.push_back(set.labels.bytes[sample]);
    }
    upload(pixels, bytes);
    upload(labels, classes);
  }

  Tensor images(Context& context) const {
    Tensor x = context.apply(Relayout{}, {pixels}, {context.dtype});
    context.run(Elemwise{Elemwise::Mode::fma, 1.0 / 64, -1.0}, {x}, {x});
    return x;
  }
};

void fit(const Options& options, Parameters& parameters, ResNet& model, const Batch& batch,
         int64_t steps, const std::function<void()>& load_batch) {
  Optimizer optimizer(parameters, Sgd{.momentum = 0.9, .weight_decay = 5e-4});
  train(options, parameters, optimizer,
        {.steps = options.steps.value_or(steps),
         .peak_rate = options.steps ? 0.02 : 0.15,  // A short run has no time to warm up.
         .batch = {batch.pixels, batch.labels},
         .load_batch = load_batch,
         .differentiate = [&](const Tensor& loss) {
           Tensor logits = model.forward(batch.images(parameters.context), /*training=*/true);
           model.backward(classify(parameters.context, std::move(logits), batch.labels, loss));
         }});
}

double accuracy(Context& context, ResNet& model, const Dataset& set) {
  int64_t right = 0;
  for (int64_t done = 0; done < set.size();) {
    const Batch batch(context, set, std::min<int64_t>(set.size() - done, 250));
    batch.load(set, [&] { return done++; });
    const Tensor guesses = context.empty({batch.labels.shape(), DType::i64});
    context.run(Argmax{}, {model.forward(batch.images(context), /*training=*/false)}, {guesses});
    const Tensor hits =
        context.apply(Elemwise{Elemwise::Mode::equal},
                      {guesses, context.apply(Relayout{}, {batch.labels}, {DType::i64})});
    right += static_cast<int64_t>(context.read(context.apply(Reduce{}, {hits}))[0]);
  }
  return static_cast<double>(right) / static_cast<double>(set.size());
}

void learn_fashion(const Options& options) {
  const std::string directory =
      options.data.empty() ? "/usr/share/datasets/fashion-mnist" : options.data;
  const Dataset training = read_dataset(directory + "/train");
  const Dataset test = read_dataset(directory + "/t10k");
  const bool is_tiny = options.size == Size::tiny;
  Context context = open_context(options);
  Parameters parameters(context);
  ResNet model(
      parameters,
      {1, 10, is_tiny ? std::vector<int64_t>{4, 8} : std::vector<int64_t>{16, 32, 64}, 1, is_tiny});

  const int64_t batch_size = is_tiny ? 4 : 128;
  const Batch batch(context, training, batch_size);
  std::mt19937 random(0);
  std::vector<int64_t> order(training.size());
  std::iota(order.begin(), order.end(), 0);
  size_t drawn = 0;
  const auto next = [&] {
    if (drawn % order.size() == 0) std::shuffle(order.begin(), order.end(), random);
    return order[drawn++ % order.size()];
  };
  fit(options, parameters, model, batch, kEpochs * training.size() / batch_size + 1,
      [&] { batch.load(training, next); });
  std::printf("Test accuracy: %.2f%%\n", 100 * accuracy(context, model, test));
}

void step_resnet18(const Options& options) {
  Context context = open_context(options);
  Parameters parameters(context);
  ResNet model(parameters, {3, 1000, {64, 128, 256, 512}, 2, true});
  const Batch batch(context, {options.on_gpu ? 256 : 16, 3, 224, 224});
  for (const auto& [tensor, high] : {std::pair{batch.pixels, 256.0}, {batch.labels, 1000.0}}) {
    context.run(Relayout{}, {context.apply(Random{.high = high}, {}, {.shape = tensor.shape()})},
                {tensor});
  }
  fit(options, parameters, model, batch, 10, [] {});
}

}  // namespace

int main(int argc, char** argv) {
  return run_program(argc, argv, kUsage, [](const Options& options) {
    options.size == Size::full ? step_resnet18(options) : learn_fashion(options);
  });
}
