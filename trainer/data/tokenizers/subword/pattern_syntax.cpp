#include <fmt/core.h>

#include "trainer/data/tokenizers/subword/pattern.h"

namespace gpurun::subword {
namespace {

constexpr std::size_t kMostPatternBytes = 4096;
constexpr std::string_view kDecimalDigits = "0123456789";

/// Each of its functions takes one item off the front of the expression, and gives PCRE2's form.
class Translator {
 public:
  explicit Translator(const Setting& expression)
      : setting_(expression), rest_(expression.text(kMostPatternBytes)) {}

  std::string whole() {
    std::string result;
    while (!rest_.empty()) {
      switch (rest_.front()) {
        case '\\':
          result += escaped();
          break;
        case '[':
          result += character_class();
          break;
        case '(':
          result += group_start();
          break;
        case '{':
          result += counted_repeat();
          break;
        default:
          result += take(1);
      }
    }
    return result;
  }

 private:
  std::string take(std::size_t size) {
    std::string taken(rest_.substr(0, size));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  [[noreturn]] void refuse(std::size_t size) const {
    refuse_unbuilt(setting_.where(), shown(rest_.substr(0, size)) + " in a pattern");
  }

  std::string escaped() {
    if (rest_.size() < 2) refuse(1);
    const char letter = rest_[1];
    const std::size_t close = rest_.substr(2).starts_with('{') ? rest_.find('}') : 0;
    const bool braces = close != 0 && close != std::string_view::npos;
    if ((letter == 'p' || letter == 'P') && braces) {
      // A longer name is a script's. PCRE2 would add the characters that it shares with others.
      const bool script = close - 3 > 2;
      std::string start = take(3);
      return start + (script ? "sc:" : "") + take(close - 2);
    }
    if (letter == 'x' && braces) return take(close + 1);
    // Above \x7f, Oniguruma means a byte.
    if (letter == 'x' && rest_.size() > 3 && rest_[2] >= '0' && rest_[2] <= '7') return take(3);
    if (letter == 'u' && rest_.size() >= 6 &&
        rest_.substr(2, 4).find_first_not_of("0123456789abcdefABCDEF") == std::string_view::npos) {
      return fmt::format("\\x{{{}}}", take(6).substr(2));
    }
    if (letter == 's' || letter == 'S') {  // PCRE2's own \s has U+180E too.
      take(2);
      return letter == 's' ? "\\p{White_Space}" : "\\P{White_Space}";
    }
    if (std::string_view("dDfnrtAzZ !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~").find(letter) ==
        std::string_view::npos) {
      refuse(2);
    }
    return take(2);
  }

  std::string character_class() {
    std::string result = take(rest_.starts_with("[^") ? 2 : 1);
    if (rest_.starts_with(']')) result += take(1);
    while (!rest_.empty() && !rest_.starts_with(']')) {
      if (rest_.starts_with('[') || rest_.starts_with("&&")) {
        refuse_unbuilt(setting_.where(), "a class within a class of a pattern");
      }
      result += rest_.starts_with('\\') ? escaped() : take(1);
    }
    return result + take(1);
  }

  std::string group_start() {
    if (!rest_.starts_with("(?") && !rest_.starts_with("(*")) return take(1);
    for (const std::string_view start : {"(?:", "(?i:", "(?=", "(?!", "(?<=", "(?<!", "(?>"}) {
      if (rest_.starts_with(start)) return take(start.size());
    }
    refuse(4);
  }

  std::string counted_repeat() {
    const std::size_t close = rest_.find_first_not_of("0123456789, ", 1);
    if (close == std::string_view::npos || rest_[close] != '}') return take(1);
    const std::size_t least_digits = rest_.find_first_not_of(kDecimalDigits, 1) - 1;
    const std::string_view repeat = rest_.substr(0, close + 1);
    const std::string_view after = rest_.substr(close + 1);
    const bool exact = repeat.find(',') == std::string_view::npos;
    // A repeat that falls short of a large count does work that no limit sees.
    if (least_digits == 0 || least_digits > 2 || repeat.find(' ') != std::string_view::npos) {
      refuse(close + 1);
    }
    if (after.starts_with('+') || (exact && after.starts_with('?'))) refuse(close + 2);
    return take(close + 1);
  }

  const Setting& setting_;
  std::string_view rest_;
};

}  // namespace

std::string in_pcre2_syntax(const Setting& expression) { return Translator(expression).whole(); }

}  // namespace gpurun::subword
