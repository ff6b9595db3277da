// The JSON forms of preprocessing.h and store/description.h. They share a source because they
// share types, and because the JSON library is slow to compile.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "common/core/json.h"
#include "common/core/json_bounds.h"
#include "trainer/data/dictionary.h"
#include "trainer/data/preprocessing.h"
#include "trainer/data/refuse.h"
#include "trainer/data/store/description.h"

namespace gpurun {
namespace {

/// Versions 1 and 2 are of `Rules::first`, the second for dates and units.
constexpr int kPreprocessingVersion = 3;

using Strings = std::vector<std::string>;
using Names = std::initializer_list<std::string_view>;
const Names kKinds = {"vector", "tokens", "sequence", "image"};
const Names kEncodings = {"floats", "pixels", "tokens16", "tokens32"};
const Names kTypes = {"number", "category", "date"};
const Names kCycles = {"year", "month", "week", "day"};
const Names kDateOrders = {"ymd", "dmy", "mdy"};
const Names kUnits = {"char", "word"};
const Names kTasks = {"classification", "regression"};

void require(bool holds, const char* complaint) {
  if (!holds) throw std::invalid_argument(complaint);
}

template <typename Enum>
std::string name_in(Names names, Enum value) {
  return std::string(names.begin()[static_cast<int>(value)]);
}

template <typename Enum>
Enum named(Names names, const Json& name) {
  const auto* found = std::ranges::find(names, name.get<std::string>());
  require(found != names.end(), "a name is unknown");
  return static_cast<Enum>(found - names.begin());
}

std::int64_t count_in(const Json& json, std::int64_t least, std::int64_t most) {
  require(json.is_number_integer(), "a size is not a whole number");
  const auto count = json.get<std::int64_t>();
  require(count >= least && count <= most, "a size is out of range");
  return count;
}

Strings distinct_strings(const Json& json) {
  auto strings = json.get<Strings>();
  require(Dictionary(strings).size() == std::ssize(strings), "a value is listed twice");
  return strings;
}

/// A path in a notice may hold any bytes.
std::string text_of(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json json_of(const Shape& input) {
  return {{"kind", name_in(kKinds, input.kind)},
          {"height", input.height},
          {"width", input.width},
          {"channels", input.channels},
          {"vocabulary", input.vocabulary}};
}

Shape input_from(const Json& json) {
  return {.kind = named<ShapeKind>(kKinds, json.at("kind")),
          .height = count_in(json.at("height"), 1, kWidestRow),
          .width = count_in(json.at("width"), 1, kWidestRow),
          .channels = count_in(json.at("channels"), 1, kWidestRow),
          .vocabulary = count_in(json.at("vocabulary"), 0, kLargestVocabulary)};
}

Json json_of(const Feature& feature) {
  Json json = {{"column", feature.column},
               {"type", name_in(kTypes, feature.type)},
               {"missing", feature.missing}};
  if (feature.type == ColumnType::category) {
    json["categories"] = feature.categories;
  } else {
    const Scaling& scaling = feature.scaling;
    json["mean"] = scaling.centre;
    json["scale"] = scaling.scale;
    json["flagged"] = feature.flagged;
    if (scaling.knee < kLargestScaled) {
      json["knee"] = scaling.knee;
      json["bound"] = scaling.bound;
    }
    if (!feature.codes.empty()) json["codes"] = feature.codes;
  }
  for (const Cycle cycle : feature.cycles) json["cycles"].push_back(name_in(kCycles, cycle));
  if (!feature.unit.empty()) json["unit"] = feature.unit;
  return json;
}

Feature feature_from(const Json& json) {
  Feature feature{.column = json.at("column").get<std::string>(),
                  .type = named<ColumnType>(kTypes, json.at("type")),
                  .missing = json.at("missing").get<Strings>()};
  if (feature.type == ColumnType::category) {
    feature.categories = distinct_strings(json.at("categories"));
  } else {
    feature.scaling = {json.at("mean").get<double>(), json.at("scale").get<double>(),
                       json.value("knee", kLargestScaled), json.value("bound", kLargestScaled)};
    if (json.contains("codes")) json["codes"].get_to(feature.codes);
    feature.flagged = json.at("flagged").get<bool>();
    require(feature.scaling.scale > 0 && feature.scaling.knee >= 0 && feature.scaling.bound >= 0,
            "a scale is not positive");
    require(feature.flagged || feature.codes.empty(), "a code has no flag");
    feature.unit = json.value("unit", "");
  }
  if (feature.type == ColumnType::date && json.contains("cycles")) {
    for (const std::string& name : distinct_strings(json["cycles"])) {
      feature.cycles.push_back(named<Cycle>(kCycles, name));
    }
  }
  return feature;
}

Json json_of(const Dialect& dialect) {
  Json json = Json::object();
  if (dialect.decimal) json["decimal"] = std::string(1, *dialect.decimal);
  if (dialect.date_order) json["date_order"] = name_in(kDateOrders, *dialect.date_order);
  if (!dialect.encoding.empty()) json["encoding"] = dialect.encoding;
  if (!dialect.exact_columns.empty()) json["exact_columns"] = dialect.exact_columns;
  if (!dialect.signs.empty()) json["signs"] = dialect.signs;
  if (!dialect.subheaders.empty()) json["subheaders"] = dialect.subheaders;
  return json;
}

Dialect dialect_from(const Json& json) {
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

TextFeature text_from(const Json& json) {
  return {.column = json.at("column").get<std::string>(),
          .unit = named<TextSpec::Unit>(kUnits, json.at("unit")),
          .missing = json.at("missing").get<Strings>(),
          .tokens = distinct_strings(json.at("tokens"))};
}

ImageTones tones_from(const Json& json) {
  ImageTones tones{static_cast<std::uint8_t>(count_in(json.at("background"), 0, UINT8_MAX))};
  for (const Json& point : json.at("curve")) {
    tones.curve.emplace(count_in(point.at(0), 0, UINT16_MAX), count_in(point.at(1), 0, UINT8_MAX));
  }
  return tones;
}

std::vector<Scaling> scalings_from(const Json& list) {
  std::vector<Scaling> scalings;
  for (const Json& json : list) {
    const auto [centre, scale, knee, bound] = json.get<std::array<double, 4>>();
    require(scale > 0 && knee >= 0 && bound >= 0, "a scale is not positive");
    scalings.push_back({centre, scale, knee, bound});
  }
  return scalings;
}

Preprocessing preprocessing_from(const Json& json) {
  Preprocessing read{.input = input_from(json.at("input")),
                     .encoding = named<Encoding>(kEncodings, json.at("encoding")),
                     .columns = json.at("columns").get<Strings>()};
  for (const Json& feature : json.at("features")) read.features.push_back(feature_from(feature));
  if (json.at("version") < kPreprocessingVersion) read.rules = Rules::first;
  read.channels_first = json.value("channels_first", false);
  require(!read.channels_first || read.input.kind == ShapeKind::image ||
              read.input.kind == ShapeKind::sequence,
          "the input has no channels");
  if (json.contains("tones")) read.tones = tones_from(json["tones"]);
  if (json.contains("scalings")) read.scalings = scalings_from(json["scalings"]);
  require(read.scalings.empty() || (std::ssize(read.scalings) == read.input.channels &&
                                    read.encoding == Encoding::floats),
          "the scalings do not fit the input");
  if (json.contains("dialect")) read.dialect = dialect_from(json["dialect"]);
  const Shape& input = read.input;
  const bool tokens = input.kind == ShapeKind::tokens;
  if (json.contains("text")) {
    TextFeature& text = read.text.emplace(text_from(json.at("text")));
    text.length = input.width;
    text.vocabulary = input.vocabulary;
    require(tokens && read.features.empty() && input.height * input.channels == 1 &&
                kFirstToken + std::ssize(text.tokens) <= text.vocabulary,
            "the text does not fit the input");
  }
  read.image_column = json.value("image_column", "");
  require(read.image_column.empty() ||
              (input.kind == ShapeKind::image && read.encoding == Encoding::pixels),
          "the image column does not fit the input");
  require(input.height * input.width <= kWidestRow / input.channels, "the input is too large");
  require(tokens ? read.encoding == token_encoding(input.vocabulary)
                 : read.encoding == Encoding::floats ||
                       (read.encoding == Encoding::pixels && !read.of_table()),
          "the encoding does not fit the input");
  require(read.format().width == input.height * input.width * input.channels &&
              (read.features.empty() || !tokens),
          "the features do not fit the input");
  return read;
}

Json json_of(const std::vector<Notice>& notices) {
  Json list = Json::array();
  for (const Notice& notice : notices) {
    list.push_back(Strings{notice.cause, notice.message, notice.remedy});
  }
  return list;
}

std::vector<Notice> notices_from(const Json& list) {
  std::vector<Notice> notices;
  for (const Json& entry : list) {
    const auto parts = entry.get<Strings>();
    notices.push_back({parts.at(0), parts.at(1), parts.at(2)});
  }
  return notices;
}

Json detected_in(const DataSpec& spec) {
  Json json = json_of(Dialect{spec.decimal, spec.date_order});
  if (spec.delimiter) json["delimiter"] = static_cast<int>(*spec.delimiter);
  if (spec.header) json["header"] = *spec.header;
  if (spec.skip_rows) json["skip_rows"] = *spec.skip_rows;
  if (spec.text && spec.text->length && spec.text->vocabulary) {
    json["text"] = {{"column", spec.text->column},
                    {"unit", name_in(kUnits, spec.text->unit)},
                    {"length", *spec.text->length},
                    {"vocabulary", *spec.text->vocabulary}};
  }
  if (const auto& image = spec.image; image && image->height && image->width && image->channels) {
    json["image"] = {image->column, *image->height, *image->width, *image->channels};
  }
  return json;
}

DataSpec detected_from(const Json& json) {
  const Dialect dialect = dialect_from(json);
  DataSpec spec{.decimal = dialect.decimal, .date_order = dialect.date_order};
  if (json.contains("delimiter")) spec.delimiter = static_cast<char>(json["delimiter"].get<int>());
  if (json.contains("header")) spec.header = json["header"].get<bool>();
  if (json.contains("skip_rows")) spec.skip_rows = json["skip_rows"].get<std::int64_t>();
  if (json.contains("text")) {
    const Json& text = json["text"];
    spec.text = {.column = text.at("column").get<std::string>(),
                 .unit = named<TextSpec::Unit>(kUnits, text.at("unit")),
                 .length = text.at("length").get<std::int64_t>(),
                 .vocabulary = text.at("vocabulary").get<std::int64_t>()};
  }
  if (json.contains("image")) {
    const Json& image = json["image"];
    spec.image = {image.at(0).get<std::string>(), image.at(1).get<std::int64_t>(),
                  image.at(2).get<std::int64_t>(), image.at(3).get<std::int64_t>()};
  }
  return spec;
}

}  // namespace

std::string write_preprocessing(const Preprocessing& preprocessing) {
  const bool plain = std::ranges::all_of(preprocessing.features, [](const Feature& feature) {
    return feature.type != ColumnType::date && feature.unit.empty();
  });
  const int first_version = plain ? 1 : 2;
  Json json = {
      {"version", preprocessing.rules == Rules::first ? first_version : kPreprocessingVersion},
      {"input", json_of(preprocessing.input)},
      {"encoding", name_in(kEncodings, preprocessing.encoding)},
      {"columns", preprocessing.columns},
      {"features", Json::array()}};
  for (const Feature& feature : preprocessing.features) {
    json["features"].push_back(json_of(feature));
  }
  if (!preprocessing.image_column.empty()) json["image_column"] = preprocessing.image_column;
  if (preprocessing.channels_first) json["channels_first"] = true;
  if (const ImageTones& tones = preprocessing.tones; tones != ImageTones{}) {
    json["tones"] = {{"background", tones.background}, {"curve", tones.curve}};
  }
  for (const auto& [centre, scale, knee, bound] : preprocessing.scalings) {
    json["scalings"].push_back({centre, scale, knee, bound});
  }
  if (const auto& text = preprocessing.text) {
    json["text"] = {{"column", text->column},
                    {"unit", name_in(kUnits, text->unit)},
                    {"missing", text->missing},
                    {"tokens", text->tokens}};
  }
  if (preprocessing.dialect != Dialect{}) json["dialect"] = json_of(preprocessing.dialect);
  return text_of(json);
}

std::string without_dialect(const std::string& json) {
  if (json.find("\"dialect\":") == std::string::npos) return json;
  Json parsed = Json::parse(json);
  parsed.erase("dialect");
  return text_of(parsed);
}

Preprocessing read_preprocessing(std::string_view json, const std::string& where) {
  std::int64_t version = 0;
  try {
    require(json_is_bounded(json, kMostCardValues), "it is too large, or nested too deeply");
    const Json parsed = Json::parse(json);
    version = count_in(parsed.at("version"), 1, INT32_MAX);
    if (version <= kPreprocessingVersion) return preprocessing_from(parsed);
  } catch (const std::exception& error) {
    refuse_data(where,
                fmt::format("the preprocessing in the weights file is damaged: {}", error.what()),
                "use a weights file as gpurun wrote it");
  }
  refuse_data(where,
              fmt::format("the preprocessing in the weights file has version {}, and this gpurun "
                          "reads up to version {}",
                          version, kPreprocessingVersion),
              "use a newer gpurun");
}

std::string write_description(const Dataset& dataset) {
  Json columns = Json::array();
  for (const ColumnUse& column : dataset.columns) {
    columns.push_back(Strings{column.name, column.use});
  }
  return text_of({{"input", json_of(dataset.input)},
                  {"task", name_in(kTasks, dataset.target.task)},
                  {"names", dataset.target.names},
                  {"classes", dataset.target.classes},
                  {"mean", dataset.target.mean},
                  {"scale", dataset.target.scale},
                  {"preprocessing", dataset.preprocessing},
                  {"detected", detected_in(dataset.resolved)},
                  {"columns", columns},
                  {"notices", json_of(dataset.notices)},
                  {"warnings", json_of(dataset.warnings)}});
}

Dataset read_description(std::string_view json) {
  const Json parsed = Json::parse(json);
  Dataset dataset;
  dataset.input = input_from(parsed.at("input"));
  dataset.target = {.task = named<Task>(kTasks, parsed.at("task")),
                    .names = parsed.at("names").get<Strings>(),
                    .classes = parsed.at("classes").get<Strings>(),
                    .mean = parsed.at("mean").get<std::vector<double>>(),
                    .scale = parsed.at("scale").get<std::vector<double>>()};
  dataset.preprocessing = parsed.at("preprocessing").get<std::string>();
  dataset.resolved = detected_from(parsed.at("detected"));
  for (const Json& entry : parsed.at("columns")) {
    const auto parts = entry.get<Strings>();
    dataset.columns.push_back({parts.at(0), parts.at(1)});
  }
  dataset.notices = notices_from(parsed.at("notices"));
  dataset.warnings = notices_from(parsed.at("warnings"));
  return dataset;
}

}  // namespace gpurun
