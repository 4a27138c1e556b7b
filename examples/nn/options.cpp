#include "nn/options.h"

#include <charconv>
#include <iostream>
#include <stdexcept>
#include <vector>

namespace nn {
namespace {

constexpr const char* kOptions = R"(
  --device cpu|cuda        x86 in f32 (the default), or CUDA in bf16 with the step as one graph
  --size tiny|small|full   small is the default, and tiny is for tests
  --steps N
  --trace DIR              write the first weights, and each batch, rate and loss, there as f32
)";

size_t choose(const std::string& option, const std::string& value,
              const std::vector<std::string>& choices) {
  for (size_t i = 0; i < choices.size(); ++i) {
    if (value == choices[i]) return i;
  }
  throw std::invalid_argument(option + " cannot be '" + value + "'");
}

int64_t positive(const std::string& option, const std::string& value) {
  int64_t number = 0;
  const char* const end = value.data() + value.size();
  if (std::from_chars(value.data(), end, number).ptr == end && number > 0) return number;
  throw std::invalid_argument(option + " must be a positive number, not '" + value + "'");
}

Options parse(const std::vector<std::string>& words) {
  Options options;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    const auto value = [&]() -> const std::string& {
      if (++i == words.size()) throw std::invalid_argument(word + " needs a value");
      return words[i];
    };
    if (word == "--device") {
      options.on_gpu = choose(word, value(), {"cpu", "cuda"}) == 1;
    } else if (word == "--size") {
      options.size = static_cast<Size>(choose(word, value(), {"tiny", "small", "full"}));
    } else if (word == "--steps") {
      options.steps = positive(word, value());
    } else if (word == "--trace") {
      options.trace = value();
    } else if (word.starts_with('-') || !options.data.empty()) {
      throw std::invalid_argument("'" + word + "' is not an option");
    } else {
      options.data = word;
    }
  }
  return options;
}

}  // namespace

int run_program(int argc, char** argv, const char* usage,
                const std::function<void(const Options&)>& run) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  try {
    if (words == std::vector<std::string>{"--help"}) {
      std::cout << usage << kOptions;
    } else {
      run(parse(words));
    }
    return 0;
  } catch (const std::invalid_argument& error) {
    std::cerr << "error: " << error.what() << "\n\n" << usage << kOptions;
    return 2;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}

}  // namespace nn
