#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <set>

#include "common/schema/paths.h"
#include "common/schema/scalars.h"
#include "common/schema/section.h"
#include "common/spec/sections.h"
#include "common/text/text_decoder.h"

namespace gpurun {
namespace {

using namespace schema;
using Names = std::vector<std::string>;

/// In `missing`, the name that stands for every column.
constexpr const char* kEveryColumn = "*";

Type<SourceSpec> source() {
  Type<SourceSpec> arrays =
      Section<SourceSpec>()
          .key("inputs", &SourceSpec::inputs, path(), "An IDX or NPY array with a row per example.")
          .required()
          .key("targets", &SourceSpec::targets, path(), "An array with the answer for each row.")
          .required()
          .type();
  arrays.doc.expects = "`{inputs, targets}`";
  arrays.read = [read = arrays.read](const Node& node, SourceSpec& value, Reader& reader) {
    return node.is_map() && read(node, value, reader);
  };
  return either(member(&SourceSpec::files, one_or_more(path())), arrays,
                [](const SourceSpec& value) { return value.inputs.empty(); });
}

/// The reference shows the keys of a source once, under `train`.
Type<SourceSpec> further_source() {
  Type<SourceSpec> type = source();
  type.doc.keys.clear();
  type.doc.expects = "data as for `train`";
  return type;
}

void check_folds(ValidationSpec& v, Reader& reader) {
  using By = ValidationSpec::By;
  if (v.folds == 0) return;
  if (v.by == By::last) {
    reader.report(reader.place("by"), "`folds` hold out every row in turn, and not just the last",
                  "for a time series remove `folds`, since they would train on the future");
  }
  if (v.by == By::random && !v.column.empty()) {
    v.by = By::group;
    if (reader.given("by")) {
      reader.report(reader.place("by"), "with a `column`, `folds` are made of whole groups",
                    "remove `by` or `column`");
    }
  }
  if (v.fold > v.folds) {
    reader.report(reader.place("fold"), "there are only " + std::to_string(v.folds) + " folds",
                  "folds count from 1");
  }
}

Type<ValidationSpec> validation() {
  using V = ValidationSpec;
  const Type<V> split =
      Section<V>()
          .key("fraction", &V::fraction, number(kBelowOne), "The share of `train` to hold out.")
          .shorthand()
          .only("one split", [](const V& v) { return v.folds == 0; })
          .key("by", &V::by,
               choice<V::By>(
                   {{"random", V::By::random}, {"last", V::By::last}, {"group", V::By::group}}),
               "`last` suits a time series; `group` keeps related rows on one side.")
          .key("column", &V::column, label("a column"),
               "What orders the rows for `last`, or names their group.")
          .by_default("none")
          .only("`by: last`, `by: group` and `folds`",
                [](const V& v) { return v.by != V::By::random || v.folds > 0; })
          .key("folds", &V::folds, unless_empty(whole(2, V::kMostFolds)), "Cross-validates.")
          .by_default("none")
          .key("fold", &V::fold, unless_empty(whole(1, V::kMostFolds)), "The one to run.")
          .by_default("all")
          .only("`folds`", [](const V& v) { return v.folds > 0; })
          .check(check_folds)
          .check([](const V& v, Reader& reader) {
            if (v.by != V::By::group || !v.column.empty()) return;
            reader.report(reader.place("by"), "`by: group` needs a `column`",
                          "add `column`, naming what the rows of a group have in common");
          })
          .type();
  const Type<V> files = member(&V::source, further_source());
  Type<V> given = either(split, files, [](const V& v) { return !v.source.given(); });
  given.read = [split, files](const Node& node, V& value, Reader& reader) {
    const auto is_array = [](const Node& item) {
      return item.key.starts_with("input") || item.key.starts_with("target");
    };
    const bool is_split = node.is_map() ? std::ranges::none_of(node.items, is_array)
                                        : parse_number(node.text).has_value();
    return (is_split ? split : files).read(node, value, reader) &&
           (is_split || !node.is_list() || value.source.given());
  };
  given.doc.expects = "a fraction, or a map, or data as for `train`";
  return either(keyword<V>("none", {.fraction = 0}), given,
                [](const V& v) { return !v.source.given() && v.fraction == 0; });
}

/// One column, or the two of a pair.
Type<TextSpec> text_columns() {
  const Type<Names> columns = one_or_more(label("a column"));
  TypeDoc doc = columns.doc;
  doc.expects = "a column, or a list of two";
  return {doc,
          [columns](const Node& node, TextSpec& text, Reader& reader) {
            Names given;
            if (!columns.read(node, given, reader) || given.empty() || given.size() > 2)
              return false;
            text.column = given.front();
            text.second_column = given.size() == 2 ? given.back() : "";
            return true;
          },
          [columns](const TextSpec& text) {
            if (text.second_column.empty()) return columns.write({text.column});
            return columns.write({text.column, text.second_column});
          }};
}

/// It is written only if it is set, since a job with a pretrained model may not state one.
Type<TextSpec> text_unit() {
  using Unit = TextSpec::Unit;
  const Type<Unit> unit = choice<Unit>({{"char", Unit::character}, {"word", Unit::word}});
  return {unit.doc,
          [unit](const Node& node, TextSpec& text, Reader& reader) {
            return unit.read(node, text.unit.emplace(), reader);
          },
          [unit](const TextSpec& text) { return text.unit ? unit.write(*text.unit) : Node{}; }};
}

Type<TextSpec> text() {
  using T = TextSpec;
  return Section<T>()
      .key("column", text_columns(),
           "The column that holds the text. A pretrained model also takes a pair of texts.")
      .by_default("none")
      .key("unit", text_unit(), "What one token is.")
      .by_default("`word`; `char` for a language model")
      .key("length", &T::length, word_or("auto", whole(1, 1'000'000)),
           "The most tokens in a row; longer texts are cut, for a language model into windows.")
      .key("vocabulary", &T::vocabulary, word_or("auto", whole(3, 10'000'000)),
           "Distinct tokens, including one for padding and one for all the rest.")
      .type();
}

/// `[height, width]`, or one number for both.
Type<ImageSpec> image_size() {
  using Sides = std::vector<std::int64_t>;
  const Type<std::int64_t> side = whole(1, 4096);
  const auto sides = word_or("auto", one_or_more(side));
  TypeDoc doc = sides.doc;
  doc.expects = "`auto`, or `[height, width]`, or one number for both; from 1 to 4096";
  return {doc,
          [sides](const Node& node, ImageSpec& image, Reader& reader) {
            std::optional<Sides> given;
            if (!sides.read(node, given, reader)) return false;
            if (!given) return true;
            if (node.is_list() && given->size() != 2) return false;
            image.height = given->front();
            image.width = given->back();
            return true;
          },
          [sides](const ImageSpec& image) {
            if (!image.height || !image.width) return sides.write(std::nullopt);
            return sides.write(Sides{*image.height, *image.width});
          }};
}

Type<ImageSpec> image() {
  using I = ImageSpec;
  return Section<I>()
      .key("size", image_size(), "What every image is resized to.")
      .key("channels", &I::channels, word_or("auto", whole(1, 3)), "1 for grey, 3 for colour.")
      .key("column", &I::column, label("a column"), "The column that holds the files' paths.")
      .by_default("none")
      .check([](const I& image, Reader& reader) {
        if (image.channels != 2) return;
        reader.report(reader.place("channels"), "an image cannot have 2 channels",
                      "use 1 for grey, or 3 for colour");
      })
      .type();
}

/// It is left out of a written job that does not crop.
Type<double> crop_share() {
  const Type<double> share = number({.least = 0, .most = 1, .without_least = true});
  Type<double> type = either(keyword<double>("none", 1), share, [](double) { return false; });
  type.write = [share](double value) { return value < 1 ? share.write(value) : Node{}; };
  return type;
}

Type<AugmentSpec> augment() {
  using A = AugmentSpec;
  const Type<A> changes =
      Section<A>()
          .key("flip", &A::flip, boolean(), "Mirrors half of the images, left to right.")
          .key("shift", &A::shift, whole(0, 4095),
               "Moves each image by up to this many pixels along both axes.")
          .key("crop", &A::crop, crop_share(),
               "Enlarges a random part of each image, of at least this share of its area.")
          .by_default("`none`")
          .type();
  return either(keyword<A>("none"), changes, [](const A& value) { return !value.any(); });
}

Type<char> delimiter() {
  return {{.expects = "one character",
           .schema = R"("type": "string")",
           .remedy = R"(put it in double quotes, as in ";", "|" or "\t")"},
          [](const Node& node, char& value, Reader& /*reader*/) {
            const bool tab = node.is_word("tab") || node.text == "\\t";
            if (!tab && node.text.size() != 1) return false;
            value = tab ? '\t' : node.text.front();
            return value == '\t' || (value >= ' ' && value <= '~' && value != '"');
          },
          [](char value) { return Node::string({value}); }};
}

/// It is written only if it is set, since most jobs may not have one.
Type<std::optional<char>> label_separator() {
  Type<std::optional<char>> type = word_or("auto", delimiter());
  type.write = [write = type.write](const std::optional<char>& value) {
    return value ? write(value) : Node{};
  };
  return type;
}

Type<char> decimal() {
  return {{.expects = R"(`"."` or `","`)",
           .schema = R"("enum": [".", ",", "point", "comma"])",
           .remedy = R"(put it in double quotes, as in ",")"},
          [](const Node& node, char& value, Reader& /*reader*/) {
            value = node.text == "," || node.is_word("comma") ? ',' : '.';
            return value == ',' || node.text == "." || node.is_word("point");
          },
          [](char value) { return Node::string({value}); }};
}

Type<std::string> encoding() {
  return {{.expects = "an encoding",
           .schema = R"("type": "string")",
           .remedy = "give a name that `iconv -l` lists, such as windows-1251 or shift_jis"},
          [](const Node& node, std::string& value, Reader& /*reader*/) {
            // Python's names for two common ones.
            value = node.is_word("latin-1") ? "latin1" : node.text;
            if (node.is_word("utf-8-sig")) value = "utf-8";
            return TextDecoder::knows(value);
          },
          [](const std::string& value) { return Node::string(value); }};
}

Type<DataSpec> missing() {
  const Type<Names> values = one_or_more(label("a value"));
  const auto by_column = map_of(values, "a map from column to values");
  Type<DataSpec> map{by_column.doc,
                     [values, by_column](const Node& node, DataSpec& data, Reader& reader) {
                       if (!by_column.read(node, data.missing_by_column, reader)) return false;
                       for (const Node& item : node.items) {
                         if (item.displaced) values.read_as("", item, data.missing, reader);
                       }
                       if (auto all = data.missing_by_column.extract(kEveryColumn))
                         data.missing = all.mapped();
                       return true;
                     },
                     [by_column](const DataSpec& data) {
                       auto all = data.missing_by_column;
                       if (!data.missing.empty()) all[kEveryColumn] = data.missing;
                       return by_column.write(all);
                     }};
  return either(member(&DataSpec::missing, values), map,
                [](const DataSpec& data) { return data.missing_by_column.empty(); });
}

void check_distinct(const std::string& key, const Names& names, Reader& reader) {
  std::set<std::string_view> seen;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (seen.insert(names[i]).second) continue;
    reader.report(reader.place(fmt::format("{}.{}", key, i)),
                  fmt::format("`{}` names {} twice", reader.key(key), quote(names[i])),
                  "name each column once");
  }
}

}  // namespace

Type<DataSpec> data_section() {
  using D = DataSpec;
  const Type<Names> columns = one_or_more(label("a column"));
  const auto absent = [](const SourceSpec& value) { return !value.given(); };
  const auto types = choice<ColumnType>({{"number", ColumnType::number},
                                         {"category", ColumnType::category},
                                         {"date", ColumnType::date},
                                         {"text", ColumnType::text},
                                         {"image", ColumnType::image}});
  return Section<D>()
      .key("train", &D::train, source(), "The files, folders or globs to learn from.")
      .required()
      .key("validation", &D::validation, validation(), "Rows that are scored after every epoch.")
      .by_default("`0.1`")
      .key("test", &D::test, either(keyword<SourceSpec>("none"), further_source(), absent),
           "Rows that are scored once, when training is over.")
      .key("target", &D::target, columns,
           "What to predict. Several columns are numbers, or yes/no labels.")
      .by_default("none")
      .key("task", &D::task,
           word_or("auto", choice<Task>({{"classification", Task::classification},
                                         {"regression", Task::regression},
                                         {"multilabel", Task::multilabel},
                                         {"language_model", Task::language_model}})),
           "`auto` takes words, and a few whole numbers without a clear order, for classes. A "
           "pretrained language model needs none.")
      .key("label_separator", &D::label_separator, label_separator(),
           "What separates a cell's labels.")
      .by_default("`auto`")
      .key("columns", &D::columns, columns, "The names of the columns, for a table that has none.")
      .by_default("`c1`, `c2`, ...")
      .key("features", &D::features, columns, "The columns to learn from; `*` matches any text.")
      .by_default("all")
      .key("ignore", &D::ignore, columns, "Columns to leave out; `*` matches any text.")
      .by_default("none")
      .key("types", &D::types,
           map_of(types, "a map from column to `number`, `category`, `date`, `text` or `image`"),
           "Corrects the type that was detected.")
      .by_default("none")
      .key("missing", missing(),
           R"(More values that mean "missing". In the map, `"*"` is every column.)")
      .by_default("none")
      .key("sheet", &D::sheet, unless_empty(word_or("auto", label("a name"))),
           "A workbook's sheet.")
      .by_default("`auto`")
      .key("delimiter", &D::delimiter, word_or("auto", delimiter()),
           "What separates cells; `tab` is a tab.")
      .key("decimal", &D::decimal, word_or("auto", decimal()),
           "The decimal mark, which settles numbers such as 1.234.")
      .key("encoding", &D::encoding, word_or("auto", encoding()),
           "That of files without a byte-order mark, such as `windows-1252`. `auto` is UTF-8.")
      .key("date_order", &D::date_order,
           word_or("auto", choice<DateOrder>({{"dmy", DateOrder::day_month_year},
                                              {"mdy", DateOrder::month_day_year},
                                              {"ymd", DateOrder::year_month_day}})),
           "The order of day, month and year, which settles dates such as 01/02/2024.")
      .key("header", &D::header, word_or("auto", boolean()),
           "Whether the first row holds the columns' names.")
      .key("skip_rows", &D::skip_rows, word_or("auto", whole(0, 1'000'000'000)),
           "Lines above the table, such as a title.")
      .key("text", &D::text, word_or("auto", text()), "Learn from free text.")
      .key("image", &D::image, word_or("auto", image()),
           "Learn from PNG, JPEG, BMP, WebP or TIFF files.")
      .key("augment", &D::augment, augment(), "Random changes to the training images at each step.")
      .check([](const D& data, Reader& reader) {
        if (data.text && data.image) {
          reader.report(reader.place("image"), "a model learns from `text` or `image`, not both",
                        "remove one of them");
        }
        if (data.label_separator && (data.task != Task::multilabel || data.target.size() != 1)) {
          reader.report(reader.place("label_separator"),
                        "`label_separator` is for `task: multilabel` with one target column",
                        "set that task, or remove it");
        }
        check_distinct("target", data.target, reader);
        check_distinct("columns", data.columns, reader);
      })
      .type("`data`");
}

}  // namespace gpurun
