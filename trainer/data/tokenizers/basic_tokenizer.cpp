#include "trainer/data/tokenizers/basic_tokenizer.h"

#include <algorithm>
#include <utility>

#include "common/text/utf8.h"

namespace gpurun {
namespace {

/// The part that a character plays when a text is cut into words. A mark is a word by itself.
enum class CharacterKind { space, letter, apostrophe, mark };

bool within(char32_t code, std::initializer_list<std::pair<char32_t, char32_t>> ranges) {
  return std::ranges::any_of(
      ranges, [&](auto range) { return code >= range.first && code <= range.second; });
}

/// Of a script that puts no spaces between its words.
bool is_unspaced(char32_t code) {
  return within(code, {{0x0e00, 0x109f},      // Thai, Lao, Tibetan, Myanmar
                       {0x1780, 0x17ff},      // Khmer
                       {0x1950, 0x1b7f},      // The Tai scripts, Buginese, Balinese
                       {0x2e80, 0xa4cf},      // Chinese, Japanese, Yi
                       {0xa980, 0xaadf},      // Javanese, Cham, Tai Viet
                       {0xf900, 0xfaff},      // More Chinese
                       {0xff66, 0xff9f},      // Narrow kana
                       {0x1b000, 0x1b2ff},    // More kana
                       {0x20000, 0x3ffff}});  // Rare Chinese
}

CharacterKind kind_by_first_rules(char32_t code) {
  if (within(code, {{0x80, 0xa0}, {0x2000, 0x200b}, {0x3000, 0x3000}})) return CharacterKind::space;
  const bool alone = within(
      code, {{0, 0xbf}, {0x2010, 0x2bff}, {0x3001, 0x9fff}, {0xff00, 0xff20}, {0x1f000, 0x1faff}});
  return alone ? CharacterKind::mark : CharacterKind::letter;
}

std::string lower_by_first_rules(std::string_view text) {
  std::string lower;
  while (!text.empty()) {
    auto [code, size] = first_character(text);
    if (within(code, {{'A', 'Z'}, {0xc0, 0xd6}, {0xd8, 0xde}, {0x391, 0x3a9}, {0x410, 0x42f}})) {
      code += 0x20;
    } else if (within(code, {{0x400, 0x40f}})) {
      code += 0x50;
    }
    append_utf8(size == 0 ? 0xfffd : code, lower);
    text.remove_prefix(std::max<std::size_t>(size, 1));
  }
  return lower;
}

CharacterKind kind_of(char32_t code, PreprocessingRules rules) {
  if (code == '\'' || code == 0x2019) return CharacterKind::apostrophe;
  if (code < 0x80) {
    if (within(code, {{'a', 'z'}, {'0', '9'}, {'A', 'Z'}, {'_', '_'}}))
      return CharacterKind::letter;
    return code <= ' ' || code == 0x7f ? CharacterKind::space : CharacterKind::mark;
  }
  if (rules == PreprocessingRules::first) return kind_by_first_rules(code);
  // A variation selector only picks the style of the emoji before it.
  if (is_blank(code) || within(code, {{0xfe00, 0xfe0f}})) return CharacterKind::space;
  return is_alphanumeric(code) && !is_unspaced(code) ? CharacterKind::letter : CharacterKind::mark;
}

/// The text in the form in which its tokens are looked up.
std::string normalize(std::string_view text, TextSpec::Unit unit, PreprocessingRules rules) {
  const bool words = unit == TextSpec::Unit::word;
  if (rules == PreprocessingRules::first)
    return words ? lower_by_first_rules(text) : std::string(text);
  return words ? folded(text) : normalized(text);
}

}  // namespace

BasicTokenizer::BasicTokenizer(std::string_view text, TextSpec::Unit unit, PreprocessingRules rules)
    : text_(normalize(text, unit, rules)), unit_(unit), rules_(rules) {}

std::optional<std::string_view> BasicTokenizer::next() {
  word_.clear();
  while (at_ < text_.size()) {
    const std::string_view rest = std::string_view(text_).substr(at_);
    const auto [code, size] = first_character(rest);
    const std::string_view character = rest.substr(0, std::max<std::size_t>(size, 1));
    const std::string_view after = rest.substr(character.size());
    const CharacterKind kind =
        unit_ == TextSpec::Unit::character ? CharacterKind::mark : kind_of(code, rules_);
    if (kind == CharacterKind::letter) {
      word_ += character;
    } else if (!word_.empty()) {
      const bool inner = kind == CharacterKind::apostrophe && !after.empty() &&
                         kind_of(first_character(after).code, rules_) == CharacterKind::letter;
      if (!inner) break;
      word_ += '\'';
    } else if (kind != CharacterKind::space && !(code == '\r' && after.starts_with('\n'))) {
      at_ += character.size();
      return character;
    }
    at_ += character.size();
  }
  if (word_.empty()) return std::nullopt;
  return word_;
}

}  // namespace gpurun
