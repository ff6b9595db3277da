#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace gpurun {

/// Where one split's rows come from. Paths are absolute.
struct SourceSpec {
  std::vector<std::filesystem::path> files;  ///< Tables: files, folders or globs.
  std::filesystem::path inputs;              ///< Arrays; then `files` is empty.
  std::filesystem::path targets;

  [[nodiscard]] bool given() const { return !files.empty() || !inputs.empty(); }
  bool operator==(const SourceSpec&) const = default;
};

struct ValidationSpec {
  enum class By { random, last, group };
  SourceSpec source;      ///< If given, the rest does not apply.
  double fraction = 0.1;  ///< 0 for `none`.
  By by = By::random;
  std::string column;
  static constexpr std::int64_t kMostFolds = 50;
  std::int64_t folds = 0;  ///< If there are any, `fraction` does not apply.
  std::int64_t fold = 0;   ///< The one that is held out, from 1; 0 for each in a run of its own.

  bool operator==(const ValidationSpec&) const = default;
};

struct TextSpec {
  enum class Unit { character, word };
  std::string column;
  std::optional<Unit> unit;  ///< Words, unless a pretrained model brings its own tokens.
  std::optional<std::int64_t> length;
  std::optional<std::int64_t> vocabulary;  ///< Counts the padding and unknown tokens.
  std::string second_column;               ///< Of a pair of texts.

  bool operator==(const TextSpec&) const = default;
};

struct ImageSpec {
  std::string column;                    ///< Of a table that holds paths; empty for class folders.
  std::optional<std::int64_t> height;    ///< Both or neither.
  std::optional<std::int64_t> width;     ///< Likewise.
  std::optional<std::int64_t> channels;  ///< 1 or 3.

  bool operator==(const ImageSpec&) const = default;
};

/// Random changes to training images, made on the device.
struct AugmentSpec {
  bool flip = false;       ///< Left to right, for half of the rows.
  std::int64_t shift = 0;  ///< The most pixels in each direction.
  double crop = 1;  ///< The least share of its area that a random resized crop keeps of an image.

  [[nodiscard]] bool any() const { return flip || shift > 0 || crop < 1; }
  bool operator==(const AugmentSpec&) const = default;
};

enum class Task { classification, regression, language_model, multilabel };
enum class ColumnType { number, category, date, text, image };
enum class DateOrder { year_month_day, day_month_year, month_day_year };

/// The `data` section. An empty optional is `auto`.
struct DataSpec {
  SourceSpec train;
  SourceSpec test;
  ValidationSpec validation;
  std::vector<std::string> target;
  std::optional<Task> task;
  std::optional<char> label_separator;
  std::vector<std::string> columns;
  std::vector<std::string> features;
  std::vector<std::string> ignore;
  std::map<std::string, ColumnType> types;
  std::vector<std::string> missing;  ///< In every column.
  std::map<std::string, std::vector<std::string>> missing_by_column;
  std::optional<std::string> sheet;
  std::optional<char> delimiter;
  std::optional<char> decimal;
  std::optional<std::string> encoding;
  std::optional<DateOrder> date_order;
  std::optional<bool> header;
  std::optional<std::int64_t> skip_rows;
  std::optional<TextSpec> text;
  std::optional<ImageSpec> image;
  AugmentSpec augment;

  bool operator==(const DataSpec&) const = default;
};

}  // namespace gpurun
