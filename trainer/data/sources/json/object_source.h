#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/core/json.h"

namespace gpurun {

/// Rows that are JSON objects, one at a time.
class ObjectSource {
 public:
  ObjectSource() = default;
  ObjectSource(const ObjectSource&) = delete;
  ObjectSource& operator=(const ObjectSource&) = delete;
  virtual ~ObjectSource() = default;

  /// The next row, not yet parsed, and valid until the next call. Nothing at the end.
  virtual std::optional<std::string_view> next_text() = 0;
  /// The next row, parsed. False at the end.
  virtual bool next(Json& row);

  [[nodiscard]] virtual const std::string& name() const = 0;
  /// Where the row starts, from 1.
  [[nodiscard]] virtual std::int64_t line() const = 0;
  /// "chats.jsonl:17"
  [[nodiscard]] std::string where() const;
  /// As those of `RowReader`.
  [[nodiscard]] virtual std::int64_t position() const = 0;
  [[nodiscard]] virtual std::int64_t size() const = 0;

 protected:
  /// Python and DuckDB write NaN and Infinity, which JSON lacks. They become null and the text
  /// "inf". The result is valid until the next call.
  std::string_view with_finite_numbers(std::string_view text);

 private:
  std::string mended_;
};

inline constexpr const char* kJsonForms =
    R"(write an object on each line, or one array of objects, as to_json(orient="records") does)";

/// Parses a row or a cell that starts on `line` of `file`.
[[nodiscard]] Json parse_row(std::string_view text, const std::string& file, std::int64_t line);

}  // namespace gpurun
