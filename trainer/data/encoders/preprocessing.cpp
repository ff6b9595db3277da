#include "trainer/data/encoders/preprocessing.h"

#include <fmt/core.h>

#include <utility>

#include "common/core/json.h"
#include "trainer/data/encoders/feature_layout.h"
#include "trainer/data/encoders/json_form.h"
#include "trainer/data/encoders/record.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

using namespace json_form;

/// Versions 1 and 2 are of `PreprocessingRules::first`, the second for dates and units.
constexpr int kPreprocessingVersion = 3;
/// Only pretrained models have it, for their tokenizer or their framing.
constexpr int kPretrainedVersion = 4;
/// Only language models have it.
constexpr int kLanguageVersion = 5;
/// Only models with bags, or with features beside another input, have it.
constexpr int kMixedVersion = 6;

constexpr std::string_view kShapeKinds[] = {"vector", "tokens", "sequence", "image"};
constexpr std::string_view kEncodings[] = {"floats", "pixels", "tokens16", "tokens32", "packed"};
constexpr std::string_view kColumnTypes[] = {"number", "category", "date", "text"};
constexpr std::string_view kDateOrders[] = {"ymd", "dmy", "mdy"};

bool has_version(std::string_view json, int version) {
  return json.starts_with(fmt::format(R"({{"version":{},)", version));
}

Feature feature_from(const Json& json) {
  Feature feature{json.at("column").get<std::string>(), json.at("missing").get<Strings>()};
  const auto type = named<ColumnType>(kColumnTypes, json.at("type"));
  if (type == ColumnType::number) feature.encoder = NumberEncoder::read(json);
  if (type == ColumnType::category) feature.encoder = CategoryEncoder::read(json);
  if (type == ColumnType::date) feature.encoder = DateEncoder::read(json);
  if (type == ColumnType::text) feature.encoder = BagEncoder::read(json);
  return feature;
}

/// The encoders must fill a record of the input exactly.
void require_agreement(const Preprocessing& read) {
  const Shape& input = read.input;
  const bool tokens = input.kind == ShapeKind::tokens;
  const auto& [channels_first, scalings] = read.array;
  require(!channels_first || input.kind == ShapeKind::image || input.kind == ShapeKind::sequence,
          "the input has no channels");
  require(scalings.empty() ||
              (std::ssize(scalings) == input.channels && read.encoding == Encoding::floats),
          "the scalings do not fit the input");
  require(!read.text || (tokens && read.features.empty() && input.height * input.channels == 1 &&
                         kFirstToken + read.text->tokens.size() <= input.vocabulary),
          "the text does not fit the input");
  require(read.image.column.empty() ||
              (input.kind == ShapeKind::image && read.encoding == Encoding::pixels),
          "the image column does not fit the input");
  require(
      !read.image.framing || (input.kind == ShapeKind::image && read.encoding == Encoding::pixels),
      "the framing does not fit the input");
  require(input.height * input.width <= kWidestRow / input.channels, "the input is too large");
  require(input.packed == (read.subwords || read.language) &&
              (!input.packed || (tokens && !read.text && input.height * input.channels == 1)),
          "the tokenizer does not fit the input");
  require(
      tokens
          ? read.encoding == (input.packed ? Encoding::packed : token_encoding(input.vocabulary))
          : read.encoding == Encoding::floats || (read.encoding == Encoding::pixels &&
                                                  (!read.of_table() || !read.image.column.empty())),
      "the encoding does not fit the input");
  require(read.format().width == input.count() + (input.packed ? 1 : 0) + (read.language ? 1 : 0) &&
              (read.features.empty() || !tokens || read.subwords) &&
              read.format().further.vocabulary <= 1 << 16,
          "the features do not fit the input");
}

Preprocessing preprocessing_from(const Json& json, const std::string& where) {
  Preprocessing read{.input = shape_from(json.at("input")),
                     .encoding = named<Encoding>(kEncodings, json.at("encoding")),
                     .columns = json.at("columns").get<Strings>(),
                     .image = ImageEncoder::read(json),
                     .array = ArrayEncoder::read(json)};
  if (json.at("version") < kPreprocessingVersion) read.rules = PreprocessingRules::first;
  for (const Json& feature : json.at("features")) read.features.push_back(feature_from(feature));
  if (json.contains("text")) read.text = TextEncoder::read(json["text"], read.input, read.rules);
  if (json.at("version") == kLanguageVersion) {
    read.language.emplace(json, read.input, where);
  } else if (json.contains("tokenizer")) {
    read.subwords.emplace(json, read.input, where);
  }
  if (json.contains("dialect")) read.dialect = dialect_from(json["dialect"]);
  require_agreement(read);
  return read;
}

}  // namespace

std::int64_t Feature::values() const {
  if (category()) return 0;
  return date() ? date()->values() : number()->values();
}

Strings Preprocessing::input_columns() const {
  Strings names;
  for (const Feature& feature : features) {
    if (names.empty() || names.back() != feature.column) names.push_back(feature.column);
  }
  if (text) names.push_back(text->column);
  if (subwords) {
    for (const SubwordEncoder::Column& column : subwords->columns) names.push_back(column.name);
  }
  if (!image.column.empty()) names.push_back(image.column);
  return names;
}

RecordFormat Preprocessing::format() const {
  RecordFormat format{.encoding = encoding};
  FurtherFields& own = format.further;
  for (const Feature& feature : features) {
    own.values += feature.values();
    if (const CategoryEncoder* category = feature.category()) {
      ++own.slots;
      own.width += category->width();
    } else if (const BagEncoder* bag = feature.bag()) {
      own.terms += bag->length;
      own.vocabulary = std::max<std::int64_t>(own.vocabulary, 1) + bag->terms.size();
    }
  }
  own.width += own.values;
  if (encoding == Encoding::floats && !features.empty()) {
    format.values = std::exchange(own.values, 0);
    format.slots = std::exchange(own.slots, 0);
    format.width = std::exchange(own.width, 0);
    return format;
  }
  format.values = input.count();
  if (encoding == Encoding::packed) format.values += language ? 2 : 1;
  format.width = format.values;
  return format;
}

void Preprocessing::encode_text(std::string_view given, std::string_view where,
                                std::span<std::byte> record) const {
  if (subwords) {
    subwords->encode({&given, 1}, where, record);
  } else if (text) {
    text->encode(given, record);
  } else {
    const BagEncoder& bag = *features.front().bag();
    const double size = bag.encode(given, FeatureLayout(*this).place_of_bag(0, record));
    bag.size.encode({&size, 1}, record, {});
  }
}

Preprocessing feature_preprocessing(std::vector<Feature> features, std::vector<std::string> columns,
                                    PreprocessingRules rules) {
  Preprocessing preprocessing{
      .columns = std::move(columns), .features = std::move(features), .rules = rules};
  preprocessing.input.channels = preprocessing.format().width;
  return preprocessing;
}

Preprocessing text_preprocessing(TextEncoder text, std::vector<std::string> columns) {
  const PreprocessingRules rules = text.rules;
  return {.input = {.kind = ShapeKind::tokens, .width = text.length, .vocabulary = text.vocabulary},
          .encoding = token_encoding(text.vocabulary),
          .columns = std::move(columns),
          .text = std::move(text),
          .rules = rules};
}

Preprocessing text_preprocessing(SubwordEncoder text, std::vector<std::string> columns) {
  return {.input = {.kind = ShapeKind::tokens,
                    .width = text.length,
                    .vocabulary = text.vocabulary,
                    .packed = true},
          .encoding = Encoding::packed,
          .columns = std::move(columns),
          .subwords = std::move(text)};
}

Preprocessing language_preprocessing(LanguageEncoder language, std::int64_t length) {
  return {.input = {.kind = ShapeKind::tokens,
                    .width = length,
                    .vocabulary = language.vocabulary(),
                    .packed = true},
          .encoding = Encoding::packed,
          .language = std::move(language)};
}

bool is_of_language_model(std::string_view json) { return has_version(json, kLanguageVersion); }

Json json_form::json_of(const Shape& input) {
  Json json = {{"kind", name_in(kShapeKinds, input.kind)},
               {"height", input.height},
               {"width", input.width},
               {"channels", input.channels},
               {"vocabulary", input.vocabulary}};
  if (input.packed) json["packed"] = true;
  return json;
}

Shape json_form::shape_from(const Json& json) {
  return {.kind = named<ShapeKind>(kShapeKinds, json.at("kind")),
          .height = count_in(json.at("height"), 1, kWidestRow),
          .width = count_in(json.at("width"), 1, kWidestRow),
          .channels = count_in(json.at("channels"), 1, kWidestRow),
          .vocabulary = count_in(json.at("vocabulary"), 0, kLargestVocabulary),
          .packed = json.value("packed", false)};
}

Json json_form::json_of(const Dialect& dialect) {
  Json json = Json::object();
  if (dialect.decimal) json["decimal"] = std::string(1, *dialect.decimal);
  if (dialect.date_order) json["date_order"] = name_in(kDateOrders, *dialect.date_order);
  if (!dialect.encoding.empty()) json["encoding"] = dialect.encoding;
  if (!dialect.exact_columns.empty()) json["exact_columns"] = dialect.exact_columns;
  if (!dialect.signs.empty()) json["signs"] = dialect.signs;
  if (!dialect.subheaders.empty()) json["subheaders"] = dialect.subheaders;
  return json;
}

Dialect json_form::dialect_from(const Json& json) {
  Dialect dialect{.encoding = json.value("encoding", ""),
                  .exact_columns = json.value("exact_columns", Strings{}),
                  .subheaders = json.value("subheaders", Strings{})};
  if (json.contains("signs")) json["signs"].get_to(dialect.signs);
  if (json.contains("decimal")) {
    require(json["decimal"] == "." || json["decimal"] == ",", "a decimal mark is unknown");
    dialect.decimal = json["decimal"] == "." ? '.' : ',';
  }
  if (json.contains("date_order")) {
    dialect.date_order = named<DateOrder>(kDateOrders, json["date_order"]);
  }
  return dialect;
}

std::string write_preprocessing(const Preprocessing& preprocessing) {
  const bool plain = std::ranges::all_of(preprocessing.features, [](const Feature& feature) {
    return feature.category() || (!feature.date() && feature.number()->unit.empty());
  });
  int version = kPreprocessingVersion;
  if (preprocessing.rules == PreprocessingRules::first) version = plain ? 1 : 2;
  if (preprocessing.subwords || preprocessing.image.framing) version = kPretrainedVersion;
  if (preprocessing.language) version = kLanguageVersion;
  if (preprocessing.format().further.bytes() > 0) version = kMixedVersion;
  Json json = {{"version", version},
               {"input", json_of(preprocessing.input)},
               {"encoding", name_in(kEncodings, preprocessing.encoding)},
               {"columns", preprocessing.columns},
               {"features", Json::array()}};
  for (const Feature& feature : preprocessing.features) {
    Json entry = {{"column", feature.column},
                  {"type", name_in(kColumnTypes, feature.type())},
                  {"missing", feature.missing}};
    std::visit([&](const auto& encoder) { encoder.write(entry); }, feature.encoder);
    json["features"].push_back(std::move(entry));
  }
  preprocessing.image.write(json);
  preprocessing.array.write(json);
  if (preprocessing.text) preprocessing.text->write(json["text"]);
  if (preprocessing.dialect != Dialect{}) json["dialect"] = json_of(preprocessing.dialect);
  // Last, so that `without_dialect` need not parse the tokenizer's megabytes.
  if (preprocessing.subwords) preprocessing.subwords->write(json);
  if (preprocessing.language) preprocessing.language->write(json);
  return dump(json);
}

std::string without_dialect(const std::string& json) {
  const bool pretrained = has_version(json, kPretrainedVersion) || has_version(json, kMixedVersion);
  const std::size_t last =
      pretrained && json.ends_with("\"}") ? json.rfind(R"(,"tokenizer":")") : std::string::npos;
  const std::string head = last == std::string::npos ? json : json.substr(0, last) + '}';
  if (head.find("\"dialect\":") == std::string::npos) return json;
  Json parsed = Json::parse(head);
  parsed.erase("dialect");
  std::string text = dump(parsed);
  if (last != std::string::npos) text.replace(text.size() - 1, 1, json, last);
  return text;
}

Preprocessing read_preprocessing(std::string_view json, const std::string& where) {
  std::int64_t version = 0;
  try {
    require(json_is_bounded(json, kMostCardValues), "it is too large, or nested too deeply");
    const Json parsed = Json::parse(json);
    version = count_in(parsed.at("version"), 1, INT32_MAX);
    if (version <= kMixedVersion) return preprocessing_from(parsed, where);
  } catch (const std::exception& error) {
    refuse_data(where,
                fmt::format("the preprocessing in the weights file is damaged: {}", error.what()),
                "use a weights file as gpurun wrote it");
  }
  refuse_data(where,
              fmt::format("the preprocessing in the weights file has version {}, and this gpurun "
                          "reads up to version {}",
                          version, kMixedVersion),
              "use a newer gpurun");
}

}  // namespace gpurun
