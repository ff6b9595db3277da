#include "trainer/data/encoders/text.h"

#include <fmt/core.h>

#include <numeric>

#include "common/core/units.h"
#include "trainer/data/encoders/json_form.h"
#include "trainer/data/encoders/record.h"
#include "trainer/data/tokenizers/basic_tokenizer.h"

namespace gpurun {
namespace {

constexpr std::size_t kCountingBytes = 48U << 20U;
constexpr std::int64_t kLongestText = 1 << 20;
constexpr std::int64_t kDefaultVocabulary = 20'000;
/// Room for a few convolutions and poolings, however short the texts are.
constexpr std::int64_t kShortestDefaultLength = 16;
/// By the first rules: with fewer texts, a token that occurs once is still worth an id.
constexpr std::int64_t kManyTexts = 200;

}  // namespace

std::string TextEncoder::describe() const {
  return fmt::format("text, {} of a vocabulary of {}",
                     pluralize(length, unit == TextSpec::Unit::word ? "word" : "character"),
                     format_count(vocabulary));
}

void TextEncoder::encode(std::string_view text, std::span<std::byte> record) const {
  std::ranges::fill(record, std::byte{kPaddingToken});
  const Encoding encoding = token_encoding(vocabulary);
  BasicTokenizer tokenizer(text, unit, rules);
  for (std::int64_t position = 0; position < length; ++position) {
    const auto token = tokenizer.next();
    if (!token) break;
    const std::int32_t id = tokens.find(*token);
    put_token(record, position, encoding,
              id == Dictionary::kAbsent ? kUnknownToken : kFirstToken + id);
  }
}

void TextEncoder::write(Json& json) const {
  json = {{"column", column},
          {"unit", json_form::name_in(json_form::kTextUnits, unit)},
          {"missing", missing},
          {"tokens", tokens.texts()}};
}

TextEncoder TextEncoder::read(const Json& json, const Shape& input, PreprocessingRules rules) {
  return {.column = json.at("column").get<std::string>(),
          .unit = json_form::named<TextSpec::Unit>(json_form::kTextUnits, json.at("unit")),
          .missing = json.at("missing").get<json_form::Strings>(),
          .length = input.width,
          .vocabulary = input.vocabulary,
          .tokens = Dictionary(json_form::distinct_strings(json.at("tokens"))),
          .rules = rules};
}

std::string TextEncoder::export_to(onnx::Writer& graph) const {
  const char* parts =
      unit == TextSpec::Unit::word ? "words and marks, in lower case" : "characters";
  const std::string meaning = fmt::format("a text's {}; then empty strings", parts);
  const std::string strings =
      graph.input({"tokens", onnx::Type::string, {onnx::Port::kAnyLength}, meaning});
  onnx::Names keys = tokens.texts();
  onnx::Ints ids(keys.size());
  std::iota(ids.begin(), ids.end(), kFirstToken);
  keys.emplace_back();
  ids.push_back(kPaddingToken);
  const std::string known = graph.look_up(strings, std::move(keys), std::move(ids), kUnknownToken);
  const std::string padded = graph.node("Pad", {known, graph.integers({0, 0, 0, length})});
  return graph.node("Slice",
                    {padded, graph.integers({0}), graph.integers({length}), graph.integers({1})});
}

TextFitter::TextFitter(TextSpec spec, PreprocessingRules rules)
    : spec_(std::move(spec)), unit_(spec_.unit.value_or(TextSpec::Unit::word)), rules_(rules) {}

void TextFitter::add(std::string_view text) {
  std::size_t length = 0;
  ++texts_;
  BasicTokenizer tokenizer(text, unit_, rules_);
  while (const auto token = tokenizer.next()) {
    const std::int32_t id = tokens_.add(*token);
    counts_.resize(tokens_.size());
    ++counts_[id];
    only_texts_.resize(tokens_.size(), texts_);
    if (only_texts_[id] != texts_) only_texts_[id] = kShared;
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
  std::vector<std::int64_t> only_texts;
  for (const std::int32_t id : tokens_.most_frequent(counts_, 1, tokens_.size())) {
    if (kept.bytes() > kCountingBytes / 2) break;
    kept.add(tokens_[id]);
    counts.push_back(counts_[id]);
    only_texts.push_back(only_texts_[id]);
  }
  tokens_ = std::move(kept);
  counts_ = std::move(counts);
  only_texts_ = std::move(only_texts);
}

std::int64_t TextFitter::longer_than(std::int64_t length) const {
  if (length + 1 >= std::ssize(texts_by_length_)) return 0;
  return std::accumulate(texts_by_length_.begin() + length + 1, texts_by_length_.end(),
                         std::int64_t{0});
}

TextEncoder TextFitter::finish(Dataset& dataset) const {
  TextEncoder encoder{.column = spec_.column, .unit = unit_, .rules = rules_};
  std::vector<std::int64_t> counts = counts_;
  const bool repeats = std::ranges::any_of(counts, [](auto count) { return count > 1; });
  std::int64_t least = spec_.vocabulary || texts_ < kManyTexts || !repeats ? 1 : 2;
  if (rules_ != PreprocessingRules::first && unit_ == TextSpec::Unit::word) {
    // A word of a single row may be a name or a card's number, and the model is passed on.
    for (std::size_t id = 0; id < counts.size(); ++id) {
      if (only_texts_[id] != kShared) counts[id] = 0;
    }
    least = 2;
  }
  const std::int64_t limit = spec_.vocabulary.value_or(kDefaultVocabulary) - kFirstToken;
  for (const std::int32_t id : tokens_.most_frequent(counts, least, limit)) {
    encoder.tokens.add(tokens_[id]);
  }
  encoder.vocabulary =
      spec_.vocabulary.value_or(kFirstToken + std::max<std::int64_t>(encoder.tokens.size(), 1));

  const std::int64_t longest = unit_ == TextSpec::Unit::word ? 512 : 1024;
  std::int64_t length = kShortestDefaultLength;
  while (length < longest && longer_than(length) * 100 > texts_) ++length;
  encoder.length = spec_.length.value_or(length);

  if (const std::int64_t cut = longer_than(encoder.length); cut > 0) {
    dataset.notices.push_back(
        {"texts_cut",
         fmt::format("{} cut to the length of {}", pluralize(cut, "training text"), encoder.length),
         "raise `data.text.length`"});
  }
  dataset.resolved.text = {spec_.column, unit_, encoder.length, encoder.vocabulary};
  return encoder;
}

}  // namespace gpurun
