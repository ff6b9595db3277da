#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace gpurun::page {

/// Markup. Only `html` makes any, from a literal, so no text of a user's can become a tag.
class Html {
 public:
  Html() = default;
  /// The text, escaped.
  Html(std::string_view text);
  Html(const std::string& text) : Html(std::string_view(text)) {}
  Html(const char* text) : Html(std::string_view(text)) {}

  /// Fills the `{}` of a literal with numbers, markup, and text that it escapes.
  template <std::size_t N, typename... Parts>
  friend Html html(const char (&literal)[N], const Parts&... parts);

  Html& operator+=(const Html& more) {
    markup_ += more.markup_;
    return *this;
  }
  friend Html operator+(Html first, const Html& second) { return first += second; }

  [[nodiscard]] bool empty() const { return markup_.empty(); }
  [[nodiscard]] const std::string& markup() const { return markup_; }

 private:
  template <typename Part>
  static auto safe(const Part& part) {
    if constexpr (std::is_arithmetic_v<Part>) {
      return part;
    } else {
      return Html(part).markup_;
    }
  }

  std::string markup_;
};

template <std::size_t N, typename... Parts>
Html html(const char (&literal)[N], const Parts&... parts) {
  Html result;
  if constexpr (sizeof...(parts) == 0) {
    result.markup_ = literal;
  } else {
    result.markup_ = fmt::format(fmt::runtime(literal), Html::safe(parts)...);
  }
  return result;
}

/// A titled part of the page; nothing if its body is empty. `note` stands beside the title.
[[nodiscard]] Html section(std::string_view id, std::string_view title, const Html& note,
                           const Html& body);
[[nodiscard]] Html card(const Html& title, const Html& aside, const Html& body);
/// Cards side by side, as far as there is room; nothing without any.
[[nodiscard]] Html cards(const Html& all);
/// One large figure.
[[nodiscard]] Html tile(std::string_view label, std::string_view value, std::string_view note = "");
/// A figure, after a bar that is filled to `fraction`.
[[nodiscard]] Html meter(double fraction, std::string_view figure);
[[nodiscard]] Html status_pill(std::string_view status);

using Row = std::vector<Html>;
/// The first row is the head. `alignment` has an 'l' or 'r' per column. On a phone each row of a
/// table that `stacks` becomes a block of its own; any other scrolls sideways.
[[nodiscard]] Html table(const std::vector<Row>& rows, std::string_view alignment,
                         bool stacks = false);

/// Four significant digits, and no exponent where people would write none.
[[nodiscard]] std::string format_number(double value);
/// "macro_f1" -> "macro F1"
[[nodiscard]] std::string metric_name(std::string_view key);
/// An accuracy is a percentage.
[[nodiscard]] std::string format_metric(std::string_view key, double value);
[[nodiscard]] std::string capitalised(std::string text);

}  // namespace gpurun::page
