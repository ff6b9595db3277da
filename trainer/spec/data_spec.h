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

  bool operator==(const ValidationSpec&) const = default;
};

struct TextSpec {
  enum class Unit { character, word };
  std::string column;
  Unit unit = Unit::word;
  std::optional<std::int64_t> length;
  std::optional<std::int64_t> vocabulary;  ///< Counts the padding and unknown tokens.

  bool operator==(const TextSpec&) const = default;
};

enum class Task { classification, regression };
enum class ColumnType { number, category };

/// The `data` section. An empty optional is `auto`.
struct DataSpec {
  SourceSpec train;
  SourceSpec test;
  ValidationSpec validation;
  std::vector<std::string> target;
  std::optional<Task> task;
  std::vector<std::string> columns;
  std::vector<std::string> features;
  std::vector<std::string> ignore;
  std::map<std::string, ColumnType> types;
  std::vector<std::string> missing;  ///< In every column.
  std::map<std::string, std::vector<std::string>> missing_by_column;
  std::optional<char> delimiter;
  std::optional<bool> header;
  std::optional<std::int64_t> skip_rows;
  std::optional<TextSpec> text;

  bool operator==(const DataSpec&) const = default;
};

}  // namespace gpurun
