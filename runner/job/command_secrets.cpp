#include "runner/job/command_secrets.h"

#include <algorithm>
#include <array>

#include "common/schema/node.h"
#include "common/schema/paths.h"

namespace gpurun {
namespace {

using namespace std::string_view_literals;
using Replacement = std::function<std::string(const std::string&)>;

constexpr std::size_t kNone = std::string::npos;
constexpr const char* kBlanks = " \t\n";
constexpr const char* kInName = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";

// Each is how a name ends, in lower case and without its dashes, dots and underscores.
constexpr std::array kEndings = {"password"sv, "passwd"sv, "passphrase"sv,  "pass"sv,
                                 "secret"sv,   "token"sv,  "credentials"sv, "auth"sv,
                                 "key"sv,      "pwd"sv};
// These speak of a vocabulary, a table's column or a step of the work.
constexpr std::array kHarmless = {
    "eostoken"sv,   "bostoken"sv, "padtoken"sv, "unktoken"sv,  "masktoken"sv, "septoken"sv,
    "clstoken"sv,   "pertoken"sv, "sortkey"sv,  "textkey"sv,   "labelkey"sv,  "metrickey"sv,
    "datakey"sv,    "jsonkey"sv,  "inputkey"sv, "outputkey"sv, "targetkey"sv, "imagekey"sv,
    "primarykey"sv, "bypass"sv,   "highpass"sv, "lowpass"sv,   "bandpass"sv};

bool names_a_secret(std::string_view name) {
  std::string plain = schema::lowercase(name);
  std::erase_if(plain, [](char c) { return c == '-' || c == '_' || c == '.'; });
  const auto ends_it = [&](std::string_view ending) { return plain.ends_with(ending); };
  return std::ranges::any_of(kEndings, ends_it) && std::ranges::none_of(kHarmless, ends_it);
}

bool is_secret_flag(std::string_view word) {
  return word.starts_with('-') && word.find_first_not_of(kInName) == kNone && names_a_secret(word);
}

class SecretScanner {
 public:
  SecretScanner(std::string& word, const Replacement& replacement)
      : word_(word), replacement_(replacement) {}

  /// Returns where the text goes on.
  std::size_t replace(std::size_t start, std::size_t end) {
    end = std::min(end, word_.size());
    const std::string value = word_.substr(start, end - start);
    if (value.empty() || only_names_a_variable(value) || value.starts_with("${private:"))
      return end;
    const std::string text = replacement_(value);
    word_.replace(start, value.size(), text);
    return start + text.size();
  }

  void replace_all() {
    for (std::size_t at = 0; (at = word_.find_first_of(kInName, at)) != kNone;) {
      const std::size_t end = std::min(word_.find_first_not_of(kInName, at), word_.size());
      at = after_name(at, end);
    }
  }

 private:
  std::size_t after_name(std::size_t start, std::size_t end) {
    const std::string name = word_.substr(start, end - start);
    if (word_.compare(end, 3, "://") == 0) {
      const std::size_t login = end + 3;
      const std::size_t at = word_.rfind('@', word_.find_first_of("/ \t\n", login));
      return at != kNone && at > login ? replace(login, at) : end;
    }
    if (word_[end] == '=' && names_a_secret(name)) {
      // All of a word such as `--password=a b` is its value.
      const bool is_whole = start == 0 && name.starts_with('-');
      return is_whole ? replace(end + 1, kNone) : replace_value(end + 1);
    }
    const std::size_t next = word_.find_first_not_of(kBlanks, end);
    const bool has_value = next != kNone && next > end && word_.compare(next, 2, "--") != 0;
    return has_value && (is_secret_flag(name) || name == "Bearer") ? replace_value(next) : end;
  }

  /// Within a line, a value is quoted or ends at a blank.
  std::size_t replace_value(std::size_t start) {
    const char first = word_[start];
    if (first == '"' || first == '\'') return replace(start + 1, word_.find(first, start + 1));
    return replace(start, word_.find_first_of(kBlanks, start));
  }

  std::string& word_;
  const Replacement& replacement_;
};

}  // namespace

std::vector<std::string> replace_secrets(std::vector<std::string> words,
                                         const Replacement& replacement) {
  bool is_value = false;
  for (std::string& word : words) {
    const bool is_secret = is_value && !word.starts_with("--");
    is_value = !is_secret && is_secret_flag(word);
    if (is_secret) {
      SecretScanner(word, replacement).replace(0, kNone);
    } else {
      SecretScanner(word, replacement).replace_all();
    }
  }
  return words;
}

std::vector<std::string> secrets_in(const std::vector<std::string>& words) {
  std::vector<std::string> secrets;
  static_cast<void>(replace_secrets(
      words, [&](const std::string& secret) { return secrets.emplace_back(secret); }));
  return secrets;
}

std::vector<std::string> masked_words(const std::vector<std::string>& words) {
  return replace_secrets(words, [](const std::string& /*secret*/) { return "***"; });
}

bool only_names_a_variable(std::string_view text) {
  if (text.starts_with("${") && text.ends_with('}')) {
    return schema::is_variable_name(text.substr(2, text.size() - 3));
  }
  return text.starts_with('$') && schema::is_variable_name(text.substr(1));
}

}  // namespace gpurun
