#include "trainer/data/text/tokens.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "trainer/core/units.h"
#include "trainer/data/text/utf8.h"

namespace gpurun {
namespace {

constexpr std::size_t kCountingBytes = 48U << 20U;
constexpr std::int64_t kDefaultVocabulary = 20'000;
/// Room for a few convolutions and poolings, however short the texts are.
constexpr std::int64_t kShortestDefaultLength = 16;
/// With fewer texts, a token that occurs once is still worth an id.
constexpr std::int64_t kManyTexts = 200;

enum class Sort { space, letter, apostrophe, mark };

struct Character {
  char32_t code;
  std::size_t size;
};

Character first_character(std::string_view text) {
  const std::size_t size = utf8_character_size(text);
  if (size == 0) return {0xfffd, 1};
  return {utf8_code_point(text.substr(0, size)), size};
}

Sort sort_of(char32_t code) {
  const auto within = [&](char32_t first, char32_t last) { return code >= first && code <= last; };
  if (within('a', 'z') || within('A', 'Z') || within('0', '9') || code == '_') return Sort::letter;
  if (code <= ' ' || within(0x7f, 0xa0) || within(0x2000, 0x200b) || code == 0x3000) {
    return Sort::space;
  }
  if (code == '\'' || code == 0x2019) return Sort::apostrophe;
  // Punctuation and symbols; then Chinese and Japanese, which put no spaces between words; emoji.
  const bool alone = code < 0xc0 || within(0x2010, 0x2bff) || within(0x3001, 0x9fff) ||
                     within(0xff00, 0xff20) || within(0x1f000, 0x1faff);
  return alone ? Sort::mark : Sort::letter;
}

}  // namespace

std::optional<std::string_view> Tokenizer::next() {
  word_.clear();
  while (!rest_.empty()) {
    const auto [code, size] = first_character(rest_);
    const std::string_view character = rest_.substr(0, size);
    const std::string_view after = rest_.substr(size);
    const Sort sort = unit_ == TextSpec::Unit::character ? Sort::mark : sort_of(code);
    if (sort == Sort::letter) {
      append_utf8(lower_case(code), word_);
    } else if (!word_.empty()) {
      const bool inner = sort == Sort::apostrophe && !after.empty() &&
                         sort_of(first_character(after).code) == Sort::letter;
      if (!inner) break;
      word_ += '\'';
    } else if (sort != Sort::space && !(code == '\r' && after.starts_with('\n'))) {
      rest_ = after;
      return character;
    }
    rest_ = after;
  }
  if (word_.empty()) return std::nullopt;
  return word_;
}

TextFitter::TextFitter(TextSpec spec) : spec_(std::move(spec)) {}

void TextFitter::add(std::string_view text) {
  std::size_t length = 0;
  Tokenizer tokenizer(text, spec_.unit);
  while (const auto token = tokenizer.next()) {
    const std::int32_t id = tokens_.add(*token);
    counts_.resize(tokens_.size());
    ++counts_[id];
    ++length;
  }
  length = std::min<std::size_t>(length, kLongestText + 1);
  if (length >= texts_by_length_.size()) texts_by_length_.resize(length + 1);
  ++texts_by_length_[length];
  ++texts_;
  if (tokens_.bytes() > kCountingBytes) forget_rare_tokens();
}

void TextFitter::forget_rare_tokens() {
  Dictionary kept;
  std::vector<std::int64_t> counts;
  for (const std::int32_t id : tokens_.most_frequent(counts_, 1, tokens_.size())) {
    if (kept.bytes() > kCountingBytes / 2) break;
    kept.add(tokens_[id]);
    counts.push_back(counts_[id]);
  }
  tokens_ = std::move(kept);
  counts_ = std::move(counts);
}

std::int64_t TextFitter::longer_than(std::int64_t length) const {
  if (length + 1 >= std::ssize(texts_by_length_)) return 0;
  return std::accumulate(texts_by_length_.begin() + length + 1, texts_by_length_.end(),
                         std::int64_t{0});
}

TextFeature TextFitter::settle(Dataset& dataset) const {
  TextFeature feature{.column = spec_.column, .unit = spec_.unit};
  const bool repeats = std::ranges::any_of(counts_, [](auto count) { return count > 1; });
  const std::int64_t least = spec_.vocabulary || texts_ < kManyTexts || !repeats ? 1 : 2;
  const std::int64_t limit = spec_.vocabulary.value_or(kDefaultVocabulary) - kFirstToken;
  for (const std::int32_t id : tokens_.most_frequent(counts_, least, limit)) {
    feature.tokens.emplace_back(tokens_[id]);
  }
  feature.vocabulary = spec_.vocabulary.value_or(
      kFirstToken + std::max<std::int64_t>(std::ssize(feature.tokens), 1));

  const std::int64_t longest = spec_.unit == TextSpec::Unit::word ? 512 : 1024;
  std::int64_t length = kShortestDefaultLength;
  while (length < longest && longer_than(length) * 100 > texts_) ++length;
  feature.length = spec_.length.value_or(length);

  if (const std::int64_t cut = longer_than(feature.length); cut > 0) {
    dataset.notices.push_back(
        {"texts_cut",
         fmt::format("{} cut to the length of {}", counted(cut, "training text"), feature.length),
         "raise `data.text.length`"});
  }
  dataset.resolved.text = {spec_.column, spec_.unit, feature.length, feature.vocabulary};
  return feature;
}

Preprocessing text_preprocessing(TextFeature text, std::vector<std::string> columns) {
  return {.input = {.kind = InputKind::tokens, .width = text.length, .vocabulary = text.vocabulary},
          .encoding = token_encoding(text.vocabulary),
          .columns = std::move(columns),
          .text = std::move(text)};
}

TextEncoder::TextEncoder(const TextFeature& feature)
    : unit_(feature.unit), encoding_(token_encoding(feature.vocabulary)), tokens_(feature.tokens) {}

void TextEncoder::encode(std::string_view text, std::span<std::byte> record) const {
  std::ranges::fill(record, std::byte{kPaddingToken});
  const std::int64_t length = std::ssize(record) / value_bytes(encoding_);
  Tokenizer tokenizer(text, unit_);
  for (std::int64_t position = 0; position < length; ++position) {
    const auto token = tokenizer.next();
    if (!token) break;
    const std::int32_t id = tokens_.find(*token);
    put_token(record, position, encoding_,
              id == Dictionary::kAbsent ? kUnknownToken : kFirstToken + id);
  }
}

}  // namespace gpurun
