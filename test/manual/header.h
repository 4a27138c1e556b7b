#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tenon::test {

/// The comments of a public header. It relies on the way in which clang-format lays those out.
class Header {
 public:
  using Lines = std::vector<std::string>;

  /// `path` is as an #include has it.
  explicit Header(const std::string& path);
  /// The header under tenon/ops that declares an operator.
  static Header of_operator(std::string_view name);

  const std::string& path() const { return path_; }
  /// What it says of all its operators, before the namespace opens.
  Lines shared_comment() const;
  Lines comment_on(std::string_view op) const;

  struct Member {
    std::string type, comment;
  };
  Member member_of(std::string_view op, std::string_view name) const;

  /// The declaration of an enum, if it is here and comments on its values. Otherwise nothing.
  Lines commented_enum(std::string_view name) const;

 private:
  /// The first line from `start` on that has `text`, or the number of lines.
  size_t find(const std::string& text, size_t start = 0) const;
  size_t find_struct(std::string_view op) const;
  Lines comment_above(size_t line) const;

  std::string path_;
  Lines lines_;
};

}  // namespace tenon::test
