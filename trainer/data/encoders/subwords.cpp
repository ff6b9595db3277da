#include "trainer/data/encoders/subwords.h"

#include <fmt/core.h>

#include <mutex>
#include <optional>

#include "trainer/data/encoders/json_form.h"
#include "trainer/data/encoders/record.h"
#include "trainer/data/refuse.h"
#include "trainer/data/tokenizers/subword/subword_tokenizer.h"

namespace gpurun {
namespace {

EncodedText encode_texts(const SubwordTokenizer& tokenizer, std::span<const std::string_view> texts,
                         const EncodeOptions& options) {
  return texts.size() == 1 ? tokenizer.encode(texts[0], options)
                           : tokenizer.encode_pair(texts[0], texts[1], options);
}

}  // namespace

struct SubwordEncoder::Parsed {
  explicit Parsed(std::string name) : where(std::move(name)) {}

  std::string where;
  std::mutex mutex;
  std::optional<SubwordTokenizer> tokenizer;
};

SubwordEncoder::SubwordEncoder(const DataRequest& request, std::vector<Column> inputs,
                               Dataset& dataset)
    : columns(std::move(inputs)) {
  const PretrainedInput& model = request.pretrained.value();
  TextSpec spec = request.spec.text.value_or(TextSpec{});
  length = spec.length.value_or(model.shape.width);
  vocabulary = model.shape.vocabulary;
  tokenizer_json = model.tokenizer;
  parsed_ = std::make_shared<Parsed>("the tokenizer of " + model.name);

  const std::vector<std::string_view> nothing(columns.size());
  if (const auto own = std::ssize(encode_texts(tokenizer(), nothing, {}).ids); length <= own) {
    refuse_key(request.places.of("data.text.length"),
               fmt::format("a length of {} leaves no room for text, since {} adds {} of its own",
                           length, model.name, pluralize(own, "token")),
               "raise `data.text.length`, or remove it");
  }
  spec.length = length;
  dataset.resolved.text = std::move(spec);
}

SubwordEncoder::SubwordEncoder(const Json& json, const Shape& input, const std::string& where)
    : length(input.width),
      vocabulary(input.vocabulary),
      tokenizer_json(json.at("tokenizer").get<std::string>()),
      parsed_(std::make_shared<Parsed>("the tokenizer in " + where)) {
  for (const Json& column : json.at("texts")) {
    columns.push_back(
        {column.at("column").get<std::string>(), column.at("missing").get<json_form::Strings>()});
  }
  json_form::require(columns.size() == 1 || takes_pairs(), "the texts are neither one nor two");
}

void SubwordEncoder::write(Json& json) const {
  for (const Column& column : columns) {
    json["texts"].push_back({{"column", column.name}, {"missing", column.missing}});
  }
  json["tokenizer"] = tokenizer_json;
}

std::string SubwordEncoder::describe() const {
  return fmt::format("{}, up to {} of the model's tokens",
                     takes_pairs() ? "text of a pair" : "text", format_count(length));
}

const SubwordTokenizer& SubwordEncoder::tokenizer() const {
  const std::scoped_lock lock(parsed_->mutex);
  if (!parsed_->tokenizer) parsed_->tokenizer.emplace(tokenizer_json, parsed_->where);
  return *parsed_->tokenizer;
}

PackedTokens SubwordEncoder::tokens_of(std::span<const std::string_view> texts,
                                       std::string_view where) const {
  constexpr const char* kMismatch = "use the tokenizer that was published with the model";
  ensure(texts.size() == columns.size(), "there is a text for each column");
  EncodedText text = encode_texts(tokenizer(), texts, {.max_length = length});
  if (text.ids.empty()) {
    refuse_data(std::string(where),
                fmt::format("{} gives no token for the text {}", parsed_->where, excerpt(texts[0])),
                "fill the text in, or leave it out");
  }
  for (std::size_t i = 0; i < text.ids.size(); ++i) {
    if (text.ids[i] >= vocabulary) {
      refuse_data(std::string(where),
                  fmt::format("{} gives the id {} for this text, and the model knows only {}",
                              parsed_->where, text.ids[i], pluralize(vocabulary, "token")),
                  kMismatch);
    }
    if (text.type_ids[i] > 1) {
      refuse_data(parsed_->where,
                  fmt::format("it gives the token type {}, and gpurun takes only 0 and 1",
                              text.type_ids[i]),
                  kMismatch);
    }
    if (text.type_ids[i] == 1) text.ids[i] |= kMarked;
  }
  return {std::move(text.ids), text.cut};
}

void SubwordEncoder::encode(std::span<const std::string_view> texts, std::string_view where,
                            std::span<std::byte> record) const {
  put_packed(tokens_of(texts, where).ids, record);
}

onnx::Names SubwordEncoder::export_to(onnx::Writer& graph, bool token_types) const {
  const auto add = [&](const char* name, const std::string& meaning) {
    return graph.input({name, onnx::Type::int64, {onnx::Port::kAnyLength}, meaning});
  };
  onnx::Names names = {
      add("input_ids",
          fmt::format("the tokenizer's ids, at most {} of them, padded on the right", length)),
      add("attention_mask", "1 for a token, and 0 for padding")};
  if (takes_pairs() && token_types)
    names.push_back(add("token_type_ids", "the tokenizer's type of each token"));
  return names;
}

void put_packed(std::span<const std::int32_t> ids, std::span<std::byte> record) {
  ensure(ids.size_bytes() < record.size(), "a record has room for its tokens");
  put_value(record, 0, static_cast<std::int32_t>(ids.size()));
  const auto end = std::ranges::copy(std::as_bytes(ids), record.begin() + sizeof(std::int32_t)).out;
  std::fill(end, record.end(), std::byte{});
}

}  // namespace gpurun
