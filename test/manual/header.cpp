#include "manual/header.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <stdexcept>

namespace tenon::test {
namespace {

constexpr std::string_view kIncludes = TENON_SOURCE "/dnn/include/";

std::string trimmed(const std::string& line) {
  return line.substr(std::min(line.find_first_not_of(' '), line.size()));
}

/// The text of a comment's line, which keeps any indentation of its own.
std::string without_slashes(const std::string& line) {
  return line.substr(std::min(line.find_first_not_of('/', line.find('/')), line.size() - 1) + 1);
}

bool declares(const std::string& line, std::string_view name) {
  const std::string code = line.substr(0, line.find("//"));
  const std::string word = ' ' + std::string(name);
  return code.find(word + " = ") != std::string::npos || code.find(word + "{") != std::string::npos;
}

}  // namespace

Header::Header(const std::string& path) : path_(path) {
  std::ifstream file(std::string(kIncludes) + path);
  for (std::string line; std::getline(file, line);) lines_.push_back(line);
}

Header Header::of_operator(std::string_view name) {
  for (const auto& entry :
       std::filesystem::directory_iterator(std::string(kIncludes) + "tenon/ops")) {
    Header header("tenon/ops/" + entry.path().filename().string());
    if (header.find_struct(name) < header.lines_.size()) return header;
  }
  throw std::runtime_error("no header under tenon/ops declares " + std::string(name));
}

Header::Lines Header::shared_comment() const {
  Lines comment;
  for (size_t i = 0; i < find("namespace tenon"); ++i) {
    if (lines_[i].starts_with("//")) comment.push_back(without_slashes(lines_[i]));
  }
  return comment;
}

Header::Lines Header::comment_on(std::string_view op) const {
  return comment_above(find_struct(op));
}

Header::Member Header::member_of(std::string_view op, std::string_view name) const {
  size_t at = find_struct(op);
  while (!declares(lines_.at(at), name)) ++at;
  const std::string line = trimmed(lines_[at]);
  Member member{line.substr(0, line.find(' ')), ""};
  if (const size_t mark = line.find("///< "); mark != std::string::npos)
    member.comment = line.substr(mark + 5);
  for (const std::string& each : comment_above(at))
    member.comment += (member.comment.empty() ? "" : " ") + each;
  return member;
}

Header::Lines Header::commented_enum(std::string_view name) const {
  const size_t first = find("enum class " + std::string(name) + " ");
  const size_t last = find("};", first);
  if (find("//", first) > last || first == lines_.size()) return {};
  const size_t indent = lines_[first].find('e');
  Lines declaration;
  for (size_t i = first - comment_above(first).size(); i <= last; ++i)
    declaration.push_back(lines_[i].substr(std::min(indent, lines_[i].size())));
  return declaration;
}

size_t Header::find(const std::string& text, size_t start) const {
  while (start < lines_.size() && lines_[start].find(text) == std::string::npos) ++start;
  return start;
}

size_t Header::find_struct(std::string_view op) const {
  return find("struct TENON_API " + std::string(op) + " {");
}

Header::Lines Header::comment_above(size_t line) const {
  Lines comment;
  while (line > 0 && trimmed(lines_[line - 1]).starts_with("///"))
    comment.insert(comment.begin(), without_slashes(lines_[--line]));
  return comment;
}

}  // namespace tenon::test
