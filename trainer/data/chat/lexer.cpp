#include "trainer/data/chat/lexer.h"

#include <algorithm>
#include <charconv>

#include "common/text/utf8.h"
#include "trainer/data/chat/bounds.h"
#include "trainer/data/chat/text.h"

namespace gpurun::jinja {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_of_name(char c) {
  return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/// Jinja reads every kind of line end as "\n", and drops the last.
std::string with_plain_line_ends(std::string_view source) {
  std::string plain;
  for (std::size_t i = 0; i < source.size(); ++i) {
    if (!source.substr(i).starts_with("\r\n")) plain += source[i] == '\r' ? '\n' : source[i];
  }
  if (plain.ends_with('\n')) plain.pop_back();
  return plain;
}

/// Reads what follows a backslash as Python does, and gives the number of bytes read.
std::size_t read_escape(std::string_view rest, std::string& text) {
  const char letter = rest.front();
  if (letter == '\n') return 1;
  if (const auto at = std::string_view("\\'\"abfnrtv").find(letter); at != kNowhere) {
    text += "\\'\"\a\b\f\n\r\t\v"[at];
    return 1;
  }
  if (letter == 'N' || static_cast<unsigned char>(letter) >= 0x80) {
    unsupported("this escape in a string");
  }
  const std::size_t hex = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
  const std::string_view digits = hex > 0 ? rest.substr(1, hex) : rest.substr(0, 3);
  std::uint32_t code = 0;
  const char* end = std::from_chars(digits.begin(), digits.end(), code, hex > 0 ? 16 : 8).ptr;
  if (static_cast<std::size_t>(end - digits.begin()) < hex || code > 0x10ffff ||
      code >> 11 == 0xd800 >> 11) {
    throw Refusal("an escape in a string names no character");
  }
  append_utf8(end == rest.begin() ? U'\\' : code, text);
  return end - rest.begin();
}

class Lexer {
 public:
  Lexer(std::string_view source, int& line) : rest_(source), line_(line) {}

  std::vector<Token> run() {
    while (!rest_.empty()) {
      read_text();
      if (rest_.empty()) break;
      const std::string_view opener = take(2);
      if (rest_.starts_with('-') || rest_.starts_with('+')) take(1);
      if (opener == "{#") {
        skip_comment();
      } else {
        add(Token::Type::symbol, opener);
        read_tag(opener == "{{" ? "}}" : "%}");
      }
    }
    add(Token::Type::end, "");
    return std::move(tokens_);
  }

 private:
  std::string_view take(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    if (!taken.empty()) starts_line_ = taken.back() == '\n';
    return taken;
  }

  void add(Token::Type type, std::string_view text) {
    tokens_.push_back({type, std::string(text), line_});
  }

  void read_text() {
    std::size_t end = rest_.find('{');
    while (end != kNowhere && !is_among(rest_.substr(end, 2), "{{ {% {#"))
      end = rest_.find('{', end + 1);
    std::string_view text = rest_.substr(0, end);
    if (end != kNowhere) {
      const std::string_view sign = rest_.substr(end + 2, 1);
      const std::size_t last_line = text.rfind('\n') + 1;
      if (sign == "-") {
        text = without_last_space(text);
      } else if (sign != "+" && rest_[end + 1] != '{' && (last_line > 0 || starts_line_) &&
                 skip_space(text, last_line) == text.size()) {
        text = text.substr(0, last_line);
      }
    }
    if (!text.empty()) add(Token::Type::text, text);
    take(end);
  }

  /// `sign` is the character before the end of the tag.
  void trim_after(char sign, bool is_block) {
    if (sign == '-') {
      take(skip_space(rest_));
    } else if (sign != '+' && is_block && rest_.starts_with('\n')) {
      take(1);
    }
  }

  void skip_comment() {
    const std::size_t end = rest_.find("#}");
    if (end == kNowhere) throw Refusal("a comment is not closed");
    const std::string_view comment = take(end + 2);
    trim_after(end > 0 ? comment[end - 1] : ' ', true);
  }

  void read_tag(std::string_view closer) {
    const bool is_block = closer == "%}";
    for (int braces = 0;;) {
      take(skip_space(rest_));
      if (rest_.empty()) throw Refusal("a tag is not closed with '" + std::string(closer) + "'");
      const char first = rest_.front();
      const std::size_t signs = first == '-' || (first == '+' && is_block) ? 1 : 0;
      if (braces == 0 && rest_.substr(signs).starts_with(closer)) {
        add(Token::Type::symbol, take(signs + 2).substr(signs));
        trim_after(first, is_block);
        return;
      }
      braces += first == '{' ? 1 : first == '}' ? -1 : 0;
      read_token();
    }
  }

  void read_token() {
    if (rest_.front() == '\'' || rest_.front() == '"') {
      read_string();
    } else if (is_of_name(rest_.front())) {
      read_word();
    } else if (is_among(rest_.substr(0, 2), "== != <= >= // **")) {
      add(Token::Type::symbol, take(2));
    } else {
      add(Token::Type::symbol, take(character_end(rest_, 0)));
    }
  }

  void read_word() {
    const auto end_from = [&](std::size_t at) {
      while (at < rest_.size() && is_of_name(rest_[at])) ++at;
      return at;
    };
    const std::size_t end = end_from(0);
    check_limit(end, kMaxShort, "bytes in a name");
    if (!is_digit(rest_.front())) {
      add(Token::Type::name, take(end));
    } else if (end + 1 < rest_.size() && rest_[end] == '.' && is_digit(rest_[end + 1])) {
      add(Token::Type::fraction, take(end_from(end + 1)));
    } else {
      add(Token::Type::integer, take(end));
    }
  }

  void read_string() {
    std::string text;
    std::size_t at = 1;
    while (at < rest_.size() && rest_[at] != rest_.front()) {
      const char c = rest_[at++];
      if (c == '\\' && at < rest_.size()) {
        at += read_escape(rest_.substr(at), text);
      } else {
        text += c;
      }
    }
    if (at == rest_.size()) throw Refusal("a string is not closed");
    add(Token::Type::string, text);
    take(at + 1);
  }

  std::string_view rest_;
  int& line_;
  bool starts_line_ = true;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source, int& line) {
  check_limit(source.size(), kMaxSourceBytes, "bytes");
  if (find_non_text(source) != kNowhere) throw Refusal("it is not UTF-8 text");
  const std::string plain = with_plain_line_ends(source);
  return Lexer(plain, line).run();
}

}  // namespace gpurun::jinja
