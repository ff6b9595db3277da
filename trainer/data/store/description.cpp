#include "trainer/data/encoders/json_form.h"
#include "trainer/data/store/store_file.h"

namespace gpurun {
namespace {

using namespace json_form;

constexpr std::string_view kTasks[] = {"classification", "regression", "language_model",
                                       "multilabel"};

Json list_of(const std::vector<Notice>& notices) {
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
  if (const auto& text = spec.text; text && text->length) {
    json["text"] = {{"column", text->column}, {"length", *text->length}};
    if (text->unit) json["text"]["unit"] = name_in(kTextUnits, *text->unit);
    if (text->vocabulary) json["text"]["vocabulary"] = *text->vocabulary;
    if (!text->second_column.empty()) json["text"]["second_column"] = text->second_column;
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
                 .length = text.at("length").get<std::int64_t>(),
                 .second_column = text.value("second_column", "")};
    if (text.contains("unit")) spec.text->unit = named<TextSpec::Unit>(kTextUnits, text["unit"]);
    if (text.contains("vocabulary")) spec.text->vocabulary = text["vocabulary"].get<std::int64_t>();
  }
  if (json.contains("image")) {
    const Json& image = json["image"];
    spec.image = {image.at(0).get<std::string>(), image.at(1).get<std::int64_t>(),
                  image.at(2).get<std::int64_t>(), image.at(3).get<std::int64_t>()};
  }
  return spec;
}

/// Between `Dataset::row_folds` and plain characters.
std::string shifted(std::string bytes, int by) {
  static_assert('0' + ValidationSpec::kMostFolds <= '~');
  for (char& byte : bytes) byte = static_cast<char>(byte + by);
  return bytes;
}

}  // namespace

std::string write_description(const Dataset& dataset) {
  Json columns = Json::array();
  for (const ColumnUse& column : dataset.columns) {
    columns.push_back(Strings{column.name, column.use});
  }
  // A tokenizer has megabytes, which no one who opens the store should have to parse.
  const bool apart = dataset.input.packed;
  std::string text = dump({{"input", json_of(dataset.input)},
                           {"task", name_in(kTasks, dataset.target.task)},
                           {"names", dataset.target.names},
                           {"classes", dataset.target.classes},
                           {"mean", dataset.target.mean},
                           {"scale", dataset.target.scale},
                           {"separator", dataset.target.separator},
                           {"positive", dataset.target.positive},
                           {"preprocessing", apart ? "" : dataset.preprocessing},
                           {"detected", detected_in(dataset.resolved)},
                           {"columns", columns},
                           {"folds", shifted(dataset.row_folds, '0')},
                           {"notices", list_of(dataset.notices)},
                           {"warnings", list_of(dataset.warnings)}});
  if (apart) text.append("\n").append(dataset.preprocessing);
  return text;
}

Dataset read_description(std::string_view json) {
  const std::size_t end = json.find('\n');
  const Json parsed = Json::parse(json.substr(0, end));
  Dataset dataset;
  dataset.input = shape_from(parsed.at("input"));
  dataset.target = {.task = named<Task>(kTasks, parsed.at("task")),
                    .names = parsed.at("names").get<Strings>(),
                    .classes = parsed.at("classes").get<Strings>(),
                    .mean = parsed.at("mean").get<std::vector<double>>(),
                    .scale = parsed.at("scale").get<std::vector<double>>(),
                    .separator = parsed.value("separator", ""),
                    .positive = parsed.value("positive", 1) == 0 ? 0U : 1U};
  dataset.preprocessing = parsed.at("preprocessing").get<std::string>();
  if (end != std::string_view::npos) dataset.preprocessing = json.substr(end + 1);
  dataset.resolved = detected_from(parsed.at("detected"));
  for (const Json& entry : parsed.at("columns")) {
    const auto parts = entry.get<Strings>();
    dataset.columns.push_back({parts.at(0), parts.at(1)});
  }
  dataset.row_folds = shifted(parsed.value("folds", ""), -'0');
  dataset.notices = notices_from(parsed.at("notices"));
  dataset.warnings = notices_from(parsed.at("warnings"));
  return dataset;
}

}  // namespace gpurun
