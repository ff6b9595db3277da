#pragma once

#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/dataset.h"
#include "trainer/data/scaling.h"

namespace gpurun {

inline constexpr std::int32_t kPaddingToken = 0;
inline constexpr std::int32_t kUnknownToken = 1;
inline constexpr std::int32_t kFirstToken = 2;
inline constexpr std::int64_t kLongestText = 1 << 20;
inline constexpr std::int64_t kLargestVocabulary = 1 << 26;
/// The most values in one row of an array.
inline constexpr std::int64_t kWidestRow = 1 << 26;

/// What comes round again in a date: seven inputs for a week, a sine and a cosine for the others.
enum class Cycle { year, month, week, day };

/// How one column of a table becomes inputs.
struct Feature {
  std::string column;
  ColumnType type = ColumnType::number;
  std::vector<std::string> missing;  ///< What the job declared as missing.
  Scaling scaling;                   ///< Of a number, or of a date's seconds since 1970.
  bool flagged = false;              ///< A second input is 1 where the number is missing.
  /// Numbers that stand for a gap, as -999 does. Each has the flag, and its own value for the
  /// input.
  std::map<double, double> codes;
  /// One input each, then one for every other value. "" stands for a missing one.
  std::vector<std::string> categories;
  std::vector<Cycle> cycles;  ///< Of a date; their inputs come after its value and flag.
  std::string unit;           ///< A word that may follow a number.

  /// How many values of a record it fills; a category has a slot instead.
  [[nodiscard]] std::int64_t values() const;
};

/// How a text becomes token ids.
struct TextFeature {
  std::string column;
  TextSpec::Unit unit = TextSpec::Unit::word;
  std::vector<std::string> missing;
  std::int64_t length = 0;
  std::int64_t vocabulary = 0;
  std::vector<std::string> tokens;  ///< From id `kFirstToken` on.
};

/// How the training table was written, where that is not the default. It settles what another file
/// leaves ambiguous.
struct Dialect {
  std::optional<char> decimal;
  std::optional<DateOrder> date_order;
  std::string encoding;  ///< As the job names it.
  /// The columns of categories in which case, or a leading zero, tells two values apart.
  std::vector<std::string> exact_columns;
  /// By column: its currency or percent sign, or its `WrittenTime::zone`.
  std::map<std::string, std::string> signs;
  std::vector<std::string> subheaders;  ///< The cells of the rows between header and data.

  bool operator==(const Dialect&) const = default;
};

/// How an image's samples become bytes.
struct ImageTones {
  std::uint8_t background = 255;  ///< The grey that shows through transparency.
  /// The bytes that some samples become, with straight lines between them. It is for 16-bit samples
  /// if it goes beyond 255, and else for 8-bit ones. By default, 16 bits are divided by 257.
  std::map<std::uint16_t, std::uint8_t> curve;

  bool operator==(const ImageTones&) const = default;
};

/// All that is needed to turn a raw row into a record. An array has neither features nor text.
struct Preprocessing {
  Shape input;
  Encoding encoding = Encoding::floats;
  std::vector<std::string> columns;  ///< All of the table's, for input that has no header.
  std::vector<Feature> features;     ///< A record holds the numbers, then the categories' slots.
  std::optional<TextFeature> text;
  Dialect dialect;
  /// Of the table that listed image files, if one did. Decoded, they are like an array of pixels.
  std::string image_column;
  ImageTones tones;
  bool channels_first = false;  ///< An array's rows have their channels on the first axis.
  /// Of each of an array's channels; empty if its values are used as they are.
  std::vector<Scaling> scalings;
  Rules rules = Rules::current;

  [[nodiscard]] bool of_table() const { return !features.empty() || text.has_value(); }
  /// The layout of a record with one target value.
  [[nodiscard]] RecordFormat format() const;
};

[[nodiscard]] std::string write_preprocessing(const Preprocessing& preprocessing);
/// That text without the dialect, which says how the data was saved and not what it is.
[[nodiscard]] std::string without_dialect(const std::string& json);
/// Checks all that it reads, since the text comes from a weights file. `where` names that file.
[[nodiscard]] Preprocessing read_preprocessing(std::string_view json, const std::string& where);

[[nodiscard]] constexpr Encoding token_encoding(std::int64_t vocabulary) {
  return vocabulary <= 1 << 16 ? Encoding::tokens16 : Encoding::tokens32;
}

/// Sets element `index` of a record that is an array of `Value`.
template <typename Value>
void put_value(std::span<std::byte> record, std::size_t index, Value value) {
  std::memcpy(record.data() + index * sizeof value, &value, sizeof value);
}

inline void put_token(std::span<std::byte> record, std::size_t index, Encoding encoding,
                      std::int32_t id) {
  if (encoding == Encoding::tokens16) {
    put_value(record, index, static_cast<std::uint16_t>(id));
  } else {
    put_value(record, index, id);
  }
}

}  // namespace gpurun
