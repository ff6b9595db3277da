#include "runner/job/command_words.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include "common/schema/paths.h"

namespace gpurun {
namespace {

constexpr const char* kUseShell = "have a shell run it, as in `command: [sh, -c, 'a | b > c']`";

/// The name that `text` starts with; may be empty.
std::string_view leading_name(std::string_view text) {
  const auto* end =
      std::ranges::find_if(text, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; });
  const std::string_view name(text.begin(), end);
  return schema::is_variable_name(name) ? name : "";
}

/// The NAME of a text that starts with `{NAME}`; else empty.
std::string_view braced_name(std::string_view text) {
  if (!text.starts_with('{')) return "";
  const std::string_view name = leading_name(text.substr(1));
  return text.substr(1 + name.size()).starts_with('}') ? name : "";
}

/// Removes the dollar signs at the start, and counts them.
std::size_t take_dollars(std::string_view& text) {
  const std::size_t count = std::min(text.find_first_not_of('$'), text.size());
  text.remove_prefix(count);
  return count;
}

std::string_view take_until_dollar(std::string_view& text) {
  const std::string_view start = text.substr(0, text.find('$'));
  text.remove_prefix(start.size());
  return start;
}

class CommandSplitter {
 public:
  explicit CommandSplitter(std::string_view line) : rest_(line) {}

  SplitCommand split() && {
    while (!rest_.empty() && result_.problem.empty()) {
      if (rest_.starts_with('$')) {
        read_dollars();
        continue;
      }
      const char c = take();
      if (quote_ == 0) {
        read_unquoted(c);
      } else {
        read_quoted(c);
      }
    }
    if (quote_ != 0) refuse(fmt::format("has a {} that is never closed", quote_), "close it");
    end_word();
    return std::move(result_);
  }

 private:
  char take() {
    const char c = rest_.front();
    rest_.remove_prefix(1);
    return c;
  }

  void read_unquoted(char c) {
    if (std::isspace(static_cast<unsigned char>(c)) != 0) {
      end_word();
    } else if (c == '\'' || c == '"') {
      quote_ = c;
      begun_ = true;
    } else if (c == '\\' && !rest_.empty()) {
      if (const char next = take(); next != '\n') add(next);
    } else if (std::string_view("|&;<>`").find(c) != std::string_view::npos) {
      refuse(fmt::format("has an unquoted {}{}, but no shell runs it", c,
                         rest_.starts_with(c) ? std::string(1, c) : ""),
             kUseShell);
    } else if (c == '#' && !begun_) {
      rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
    } else if (c == '~' && !begun_ && (rest_.empty() || rest_[0] == '/' || rest_[0] == ' ')) {
      add_variable("HOME");
    } else {
      add(c);
    }
  }

  void read_quoted(char c) {
    const bool escapes = quote_ == '"' && c == '\\' && rest_.find_first_of("\"\\$`\n") == 0;
    if (c == quote_) {
      quote_ = 0;
    } else if (!escapes) {
      add(c);
    } else if (const char next = take(); next != '\n') {
      add(next);
    }
  }

  void read_dollars() {
    const std::size_t count = take_dollars(rest_);
    const std::string_view braced = braced_name(rest_);
    const std::string_view name = braced.empty() && quote_ != '\'' ? leading_name(rest_) : braced;
    begun_ = true;
    text_.append(name.empty() ? count : count / 2, '$');
    if (name.empty() && quote_ == 0 && rest_.find_first_of("({") == 0) {
      refuse(fmt::format("has an unquoted ${} that only a shell could expand", rest_[0]),
             kUseShell);
    }
    if (name.empty() || count % 2 == 0) return;
    add_variable(name);
    rest_.remove_prefix(name.size() + (braced.empty() ? 0 : 2));
  }

  void add(char c) {
    begun_ = true;
    text_ += c;
  }

  void add_variable(std::string_view name) {
    begun_ = true;
    word_ += text_and_variable(std::exchange(text_, {}), name);
  }

  void end_word() {
    if (!std::exchange(begun_, false)) return;
    result_.words.push_back(std::exchange(word_, {}) + literal_word(std::exchange(text_, {})));
  }

  void refuse(std::string problem, std::string remedy) {
    if (!result_.problem.empty()) return;
    result_.problem = std::move(problem);
    result_.remedy = std::move(remedy);
  }

  std::string_view rest_;
  SplitCommand result_;
  std::string word_;  ///< Up to its last variable.
  std::string text_;  ///< What follows that.
  bool begun_ = false;
  char quote_ = 0;
};

}  // namespace

SplitCommand split_command(std::string_view line) { return CommandSplitter(line).split(); }

std::string literal_word(std::string_view text) {
  std::string word;
  while (!text.empty()) {
    const std::size_t count = take_dollars(text);
    word.append(braced_name(text).empty() ? count : 2 * count, '$');
    word += take_until_dollar(text);
  }
  return word;
}

std::string text_and_variable(std::string_view text, std::string_view name) {
  const std::size_t dollars = text.size() - (text.find_last_not_of('$') + 1);
  return fmt::format("{}{}${{{}}}", literal_word(text), std::string(dollars, '$'), name);
}

std::string expand_word(std::string_view word,
                        const std::function<std::string(const std::string&)>& value_of) {
  std::string text;
  while (!word.empty()) {
    text += take_until_dollar(word);
    const std::size_t count = take_dollars(word);
    const std::string_view name = braced_name(word);
    text.append(name.empty() ? count : count / 2, '$');
    if (name.empty() || count % 2 == 0) continue;
    text += value_of(std::string(name));
    word.remove_prefix(name.size() + 2);
  }
  return text;
}

}  // namespace gpurun
