#include "trainer/data/text/tokens.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "common/core/units.h"
#include "common/text/utf8.h"
#include "trainer/data/text/characters.h"

namespace gpurun {
namespace {

constexpr std::size_t kCountingBytes = 48U << 20U;
constexpr std::int64_t kDefaultVocabulary = 20'000;
/// Room for a few convolutions and poolings, however short the texts are.
constexpr std::int64_t kShortestDefaultLength = 16;
/// By the first rules: with fewer texts, a token that occurs once is still worth an id.
constexpr std::int64_t kManyTexts = 200;

}  // namespace

Tokenizer::Tokenizer(std::string_view text, TextSpec::Unit unit, Rules rules)
    : text_(comparable(text, unit, rules)), unit_(unit), rules_(rules) {}

std::optional<std::string_view> Tokenizer::next() {
  using Sort = CharacterSort;
  word_.clear();
  while (at_ < text_.size()) {
    const std::string_view rest = std::string_view(text_).substr(at_);
    const auto [code, size] = first_character(rest);
    const std::string_view character = rest.substr(0, std::max<std::size_t>(size, 1));
    const std::string_view after = rest.substr(character.size());
    const Sort sort = unit_ == TextSpec::Unit::character ? Sort::mark : sort_of(code, rules_);
    if (sort == Sort::letter) {
      word_ += character;
    } else if (!word_.empty()) {
      const bool inner = sort == Sort::apostrophe && !after.empty() &&
                         sort_of(first_character(after).code, rules_) == Sort::letter;
      if (!inner) break;
      word_ += '\'';
    } else if (sort != Sort::space && !(code == '\r' && after.starts_with('\n'))) {
      at_ += character.size();
      return character;
    }
    at_ += character.size();
  }
  if (word_.empty()) return std::nullopt;
  return word_;
}

TextFitter::TextFitter(TextSpec spec, Rules rules) : spec_(std::move(spec)), rules_(rules) {}

void TextFitter::add(std::string_view text) {
  std::size_t length = 0;
  ++texts_;
  Tokenizer tokenizer(text, spec_.unit, rules_);
  while (const auto token = tokenizer.next()) {
    const std::int32_t id = tokens_.add(*token);
    counts_.resize(tokens_.size());
    ++counts_[id];
    owners_.resize(tokens_.size(), texts_);
    if (owners_[id] != texts_) owners_[id] = kShared;
    ++length;
  }
  length = std::min<std::size_t>(length, kLongestText + 1);
  if (length >= texts_by_length_.size()) texts_by_length_.resize(length + 1);
  ++texts_by_length_[length];
  if (tokens_.bytes() > kCountingBytes) forget_rare_tokens();
}

void TextFitter::forget_rare_tokens() {
  Dictionary kept;
  std::vector<std::int64_t> counts;
  std::vector<std::int64_t> owners;
  for (const std::int32_t id : tokens_.most_frequent(counts_, 1, tokens_.size())) {
    if (kept.bytes() > kCountingBytes / 2) break;
    kept.add(tokens_[id]);
    counts.push_back(counts_[id]);
    owners.push_back(owners_[id]);
  }
  tokens_ = std::move(kept);
  counts_ = std::move(counts);
  owners_ = std::move(owners);
}

std::int64_t TextFitter::longer_than(std::int64_t length) const {
  if (length + 1 >= std::ssize(texts_by_length_)) return 0;
  return std::accumulate(texts_by_length_.begin() + length + 1, texts_by_length_.end(),
                         std::int64_t{0});
}

TextFeature TextFitter::settle(Dataset& dataset) const {
  TextFeature feature{.column = spec_.column, .unit = spec_.unit};
  std::vector<std::int64_t> counts = counts_;
  const bool repeats = std::ranges::any_of(counts, [](auto count) { return count > 1; });
  std::int64_t least = spec_.vocabulary || texts_ < kManyTexts || !repeats ? 1 : 2;
  if (rules_ != Rules::first && spec_.unit == TextSpec::Unit::word) {
    // A word of a single row may be a name or a card's number, and the model is passed on.
    for (std::size_t id = 0; id < counts.size(); ++id) {
      if (owners_[id] != kShared) counts[id] = 0;
    }
    least = 2;
  }
  const std::int64_t limit = spec_.vocabulary.value_or(kDefaultVocabulary) - kFirstToken;
  for (const std::int32_t id : tokens_.most_frequent(counts, least, limit)) {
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

Preprocessing text_preprocessing(TextFeature text, std::vector<std::string> columns, Rules rules) {
  return {.input = {.kind = ShapeKind::tokens, .width = text.length, .vocabulary = text.vocabulary},
          .encoding = token_encoding(text.vocabulary),
          .columns = std::move(columns),
          .text = std::move(text),
          .rules = rules};
}

TextEncoder::TextEncoder(const TextFeature& feature, Rules rules)
    : unit_(feature.unit),
      rules_(rules),
      encoding_(token_encoding(feature.vocabulary)),
      tokens_(feature.tokens) {}

void TextEncoder::encode(std::string_view text, std::span<std::byte> record) const {
  std::ranges::fill(record, std::byte{kPaddingToken});
  const std::int64_t length = std::ssize(record) / value_bytes(encoding_);
  Tokenizer tokenizer(text, unit_, rules_);
  for (std::int64_t position = 0; position < length; ++position) {
    const auto token = tokenizer.next();
    if (!token) break;
    const std::int32_t id = tokens_.find(*token);
    put_token(record, position, encoding_,
              id == Dictionary::kAbsent ? kUnknownToken : kFirstToken + id);
  }
}

}  // namespace gpurun
