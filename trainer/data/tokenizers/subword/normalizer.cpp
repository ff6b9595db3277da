#include "trainer/data/tokenizers/subword/normalizer.h"

#include "trainer/data/tokenizers/subword/code_ranges.h"
#include "trainer/data/tokenizers/subword/precompiled.h"
#include "trainer/data/tokenizers/subword/unicode.h"

namespace gpurun::subword {
namespace {

/// A step in which `write(code, character, result)` appends what becomes of each character.
template <typename Write>
Normalizer::Step for_each_character(Write write) {
  return [write](std::string_view text, const GrowthLimit&) {
    std::string result;
    result.reserve(text.size());
    for (std::size_t at = 0; at < text.size();) {
      const std::size_t start = at;
      const char32_t code = next_code(text, at);
      write(code, text.substr(start, at - start), result);
    }
    return result;
  };
}

/// Faster than `append` for so few bytes.
void append_character(std::string_view character, std::string& text) {
  for (const char byte : character) text += byte;
}

Normalizer::Step remove_step(bool (*unwanted)(char32_t)) {
  return for_each_character([=](char32_t code, std::string_view character, std::string& result) {
    if (!unwanted(code)) append_character(character, result);
  });
}

Normalizer::Step normal_form_step(NormalForm form) {
  return [form](std::string_view text, const GrowthLimit&) { return in_normal_form(text, form); };
}

std::string lowercase_step(std::string_view text, const GrowthLimit& /*unused*/) {
  return lowercased(text);
}

/// The blocks that BERT counts as Chinese.
constexpr CodeRange kIdeographs[] = {{0x3400, 0x4dbf},   {0x4e00, 0x9fff},   {0xf900, 0xfaff},
                                     {0x20000, 0x2a6df}, {0x2a700, 0x2b81f}, {0x2b920, 0x2ceaf},
                                     {0x2f800, 0x2fa1f}};

}  // namespace

Normalizer::Normalizer(const Setting& setting) : where_(setting.where()) {
  for (const Setting& step : setting.steps("normalizers")) add(step);
}

void Normalizer::add_bert(const Setting& step) {
  step.allow({"clean_text", "handle_chinese_chars", "strip_accents", "lowercase"});
  const bool clean = step["clean_text"].flag(true);
  const bool chinese = step["handle_chinese_chars"].flag(true);
  const bool lowercase = step["lowercase"].flag(true);
  steps_.push_back(
      for_each_character([=](char32_t code, std::string_view character, std::string& result) {
        const bool layout = code == '\t' || code == '\n' || code == '\r';
        if (clean && !layout && (code == 0xfffd || is_control(code))) return;
        if (clean && is_space(code)) {
          result += ' ';
        } else if (chinese && is_among(code, kIdeographs)) {
          result.append(" ").append(character).append(" ");
        } else {
          append_character(character, result);
        }
      }));
  if (step["strip_accents"].flag(lowercase)) {
    steps_.push_back(normal_form_step({}));
    steps_.push_back(remove_step(is_nonspacing_mark));
  }
  if (lowercase) steps_.emplace_back(lowercase_step);
}

void Normalizer::add(const Setting& step) {
  const std::string_view type = step["type"].text();
  if (type == "BertNormalizer") {
    add_bert(step);
  } else if (type == "Precompiled") {
    steps_.emplace_back(Precompiled(step));
  } else if (type == "Replace") {
    steps_.emplace_back(Replace(step));
  } else if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
    step.allow({});
    steps_.push_back(
        normal_form_step({.compatible = type[2] == 'K', .composed = type.back() == 'C'}));
  } else if (type == "Lowercase") {
    step.allow({});
    steps_.emplace_back(lowercase_step);
  } else if (type == "StripAccents") {
    step.allow({});
    steps_.push_back(remove_step(is_mark));
  } else if (type == "Prepend") {
    step.allow({"prepend"});
    steps_.emplace_back(
        [start = std::string(step["prepend"].text())](std::string_view text, const GrowthLimit&) {
          return text.empty() ? std::string() : start + std::string(text);
        });
  } else if (type == "Strip") {
    step.allow({"strip_left", "strip_right"});
    const bool left = step["strip_left"].flag(true);
    const bool right = step["strip_right"].flag(true);
    steps_.emplace_back([=](std::string_view text, const GrowthLimit&) {
      if (left) text.remove_prefix(skip_spaces(text, 0));
      return std::string(right ? without_last_spaces(text) : text);
    });
  } else {
    step.refuse_type("normalizer");
  }
}

std::string Normalizer::apply(std::string_view text, std::size_t* work) const {
  const GrowthLimit limit = limit_for(text.size());
  std::string result(text);
  for (const Step& step : steps_) {
    result = step(result, limit);
    limit.check(result.size());
    if (work != nullptr) *work += result.size();
  }
  return result;
}

}  // namespace gpurun::subword
