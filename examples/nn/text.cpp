#include "nn/text.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <fstream>
#include <stdexcept>

namespace nn {

std::string read_text(const std::string& path, int64_t least) {
  if (path.empty()) throw std::invalid_argument("name a text file");
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error(path + " cannot be opened");
  std::string text;
  std::array<char, 1 << 16> piece{};
  while (file.read(piece.data(), piece.size()).gcount() > 0)
    text.append(piece.data(), file.gcount());
  if (file.bad()) throw std::runtime_error(path + " cannot be read");
  if (text.empty()) throw std::runtime_error(path + " is empty");
  if (std::ssize(text) < least) {
    throw std::runtime_error(path + " has " + std::to_string(text.size()) +
                             " bytes, and needs at least " + std::to_string(least));
  }
  return text;
}

void append_tokens(std::vector<int32_t>& tokens, std::string_view text) {
  for (const char byte : text) tokens.push_back(static_cast<uint8_t>(byte));
}

void show_sample(std::string text) {
  // Control characters would act on the terminal.
  std::replace_if(
      text.begin(), text.end(),
      [](uint8_t byte) { return byte < ' ' && byte != '\n' && byte != '\t'; }, '?');
  std::printf("A sample:\n%s\n", text.c_str());
}

}  // namespace nn
