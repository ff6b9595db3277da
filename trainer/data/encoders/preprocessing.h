#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "trainer/data/encoders/array.h"
#include "trainer/data/encoders/bag.h"
#include "trainer/data/encoders/category.h"
#include "trainer/data/encoders/date.h"
#include "trainer/data/encoders/image.h"
#include "trainer/data/encoders/language.h"
#include "trainer/data/encoders/subwords.h"
#include "trainer/data/encoders/text.h"
#include "trainer/data/sources/table/cell_formats.h"

namespace gpurun {

/// One column of a table, and its encoder.
struct Feature {
  std::string column;
  std::vector<std::string> missing;  ///< What the job declared as missing.
  /// As in `ColumnType`.
  std::variant<NumberEncoder, CategoryEncoder, DateEncoder, BagEncoder> encoder;

  [[nodiscard]] ColumnType type() const { return static_cast<ColumnType>(encoder.index()); }
  /// Each is null for another type. A date's number is its trend, and a text's its size.
  [[nodiscard]] const CategoryEncoder* category() const {
    return std::get_if<CategoryEncoder>(&encoder);
  }
  [[nodiscard]] const DateEncoder* date() const { return std::get_if<DateEncoder>(&encoder); }
  [[nodiscard]] const BagEncoder* bag() const { return std::get_if<BagEncoder>(&encoder); }
  [[nodiscard]] const NumberEncoder* number() const {
    if (bag()) return &bag()->size;
    return date() ? &date()->trend : std::get_if<NumberEncoder>(&encoder);
  }
  /// How many values of a record it fills; a category has a slot instead.
  [[nodiscard]] std::int64_t values() const;
};

/// A model's encoders: all that is needed to turn the fields of a row into a record. They are
/// fitted on the training rows and stored in the weights file; training, `predict` and export all
/// use them. A model has features, a text, subwords or a language, or else takes arrays and
/// perhaps images. Features may also stand beside subwords or images.
struct Preprocessing {
  Shape input;
  Encoding encoding = Encoding::floats;
  std::vector<std::string> columns;  ///< All of the table's, for input that has no header.
  std::vector<Feature> features;     ///< A record holds numbers, then slots, then bags.
  std::optional<TextEncoder> text;
  std::optional<SubwordEncoder> subwords;  ///< The text of a pretrained model.
  std::optional<LanguageEncoder> language;
  ImageEncoder image;
  ArrayEncoder array;
  Dialect dialect;
  PreprocessingRules rules = PreprocessingRules::current;

  /// Whether it takes nothing but a text, or a pair of them.
  [[nodiscard]] bool of_text() const {
    if (features.empty()) return text || subwords;
    return features.size() == 1 && features.front().bag() != nullptr &&
           encoding == Encoding::floats;
  }
  [[nodiscard]] bool of_table() const { return !features.empty() || of_text(); }
  /// For a model that takes a single text. `where` names it.
  void encode_text(std::string_view given, std::string_view where,
                   std::span<std::byte> record) const;
  /// The columns that the model takes.
  [[nodiscard]] std::vector<std::string> input_columns() const;
  /// The layout of a record with one target value.
  [[nodiscard]] RecordFormat format() const;
};

/// That of a model which takes these features, from a table with these columns.
[[nodiscard]] Preprocessing feature_preprocessing(std::vector<Feature> features,
                                                  std::vector<std::string> columns,
                                                  PreprocessingRules rules);
/// The same for a text.
[[nodiscard]] Preprocessing text_preprocessing(TextEncoder text, std::vector<std::string> columns);
[[nodiscard]] Preprocessing text_preprocessing(SubwordEncoder text,
                                               std::vector<std::string> columns);
/// That of a language model which takes up to `length` tokens.
[[nodiscard]] Preprocessing language_preprocessing(LanguageEncoder language, std::int64_t length);
/// Whether text that `write_preprocessing` made is a language model's. It is not parsed.
[[nodiscard]] bool is_of_language_model(std::string_view json);

[[nodiscard]] std::string write_preprocessing(const Preprocessing& preprocessing);
/// That text without the dialect, which says how the data was saved and not what it is.
[[nodiscard]] std::string without_dialect(const std::string& json);
/// Checks all that it reads, since the text comes from a weights file. `where` names that file.
[[nodiscard]] Preprocessing read_preprocessing(std::string_view json, const std::string& where);

}  // namespace gpurun
