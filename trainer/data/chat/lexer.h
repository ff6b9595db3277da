#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace gpurun::jinja {

struct Token {
  enum class Type { text, name, string, integer, fraction, symbol, end };
  Type type = Type::end;
  std::string text;  ///< The tags "{{", "}}", "{%" and "%}" are symbols.
  int line = 0;
};

/// Cuts a template up as Jinja does with `trim_blocks` and `lstrip_blocks`. The last token is an
/// `end`. `line` follows the reading, so that it gives the place of a refusal.
[[nodiscard]] std::vector<Token> tokenize(std::string_view source, int& line);

}  // namespace gpurun::jinja
