#include "trainer/data/sources/parquet/parquet_schema.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "trainer/data/refuse.h"
#include "trainer/data/sources/json/object_source.h"
#include "trainer/data/sources/parquet/arrow_schema.h"
#include "trainer/data/sources/parquet/duckdb_query.h"
#include "trainer/data/sources/parquet/spellings.h"
#include "trainer/data/sources/table/row_reader.h"

namespace gpurun {
namespace {

constexpr const char* kFileQuery =
    "SELECT coalesce(any_value(num_rows), 0) AS count, "
    "  (SELECT count(*) > 0 FROM duckdb_settings() WHERE name = 'async_threads') AS ahead, "
    "  (SELECT any_value(try_cast(try(decode(value)) AS JSON)) "
    "   FROM parquet_kv_metadata(source()) WHERE key = 'pandas'::BLOB) AS pandas, "
    "  (SELECT any_value(hex(try(from_base64(decode(value))))) "
    "   FROM parquet_kv_metadata(source()) WHERE key = 'ARROW:schema'::BLOB) AS arrow "
    "FROM parquet_file_metadata(source())";
/// The tree of the columns, each before its children. Elsewhere DuckDB renames `T` beside `t`.
constexpr const char* kNamesQuery =
    "SELECT name, coalesce(num_children, 0) AS children FROM parquet_schema(source())";
constexpr const char* kTypesQuery =
    "SELECT column_type AS type FROM (DESCRIBE FROM read_parquet(source()))";

/// The file's writer may have put anything there, so what is absent is null.
Json member(const Json& object, const char* key) {
  return object.is_object() ? object.value(key, Json()) : Json();
}

std::string text_of(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  return value.is_number() ? value.dump() : "";
}

std::string bytes_of_hex(std::string_view digits) {
  std::string bytes;
  for (std::size_t at = 0; at + 1 < digits.size(); at += 2) {
    unsigned char byte = 0;
    std::from_chars(digits.data() + at, digits.data() + at + 2, byte, 16);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

void spell_columns(ParquetSchema& schema, const Json& about, const std::string& file) {
  const std::vector<std::int64_t> units =
      duration_units(bytes_of_hex(text_of(member(about, "arrow"))));
  std::map<std::string, std::string> pandas_types;
  for (const Json& column : member(member(about, "pandas"), "columns"))
    pandas_types[text_of(member(column, "field_name"))] = text_of(member(column, "numpy_type"));
  for (std::size_t i = 0; i < schema.columns.size(); ++i) {
    auto& [name, type, value] = schema.columns[i];
    const std::string stored = fmt::format("#{}", i + 1);
    const std::string& in_pandas = pandas_types[name];
    if (type == "BIGINT" && units.size() == schema.columns.size() && units[i] > 0) {
      value = spell_duration(stored, units[i]);
    } else if (type == "BIGINT" && in_pandas.starts_with("period[")) {
      value = spell_period(stored, in_pandas);
    } else {
      value = spell_value(stored, type);
    }
    if (!value.empty()) continue;
    refuse_data(file,
                fmt::format("the column {} has pandas' type {}, which gpurun does not read",
                            excerpt(name), excerpt(in_pandas)),
                "make dates of it with to_timestamp(), and save the table again");
  }
}

/// pandas keeps its index in the last columns, or as a range alone, and has it first in every other
/// format.
void put_index_first(ParquetSchema& schema, const Json& index) {
  std::vector<std::string> names;
  for (const Json& level : index) {
    const std::string name = text_of(level.is_object() ? member(level, "name") : level);
    if (name.empty()) continue;
    names.push_back(name);
    const auto bound = [&](const char* key) {
      const Json number = member(level, key);
      return number.is_number_integer() ? number.get<double>() : NAN;
    };
    // A part of a table may carry the range of the whole.
    if (std::ceil((bound("stop") - bound("start")) / bound("step")) !=
        static_cast<double>(schema.rows)) {
      continue;
    }
    schema.columns.insert(schema.columns.begin(),
                          {name, "BIGINT",
                           fmt::format("({}) + ({}) * (row_number() OVER () - 1)",
                                       level["start"].dump(), level["step"].dump())});
  }
  std::ranges::stable_sort(schema.columns, {}, [&](const ParquetSchema::Column& column) {
    return std::ranges::find(names, column.name) - names.begin();
  });
  for (ParquetSchema::Column& column : schema.columns) {
    if (column.name.starts_with("__index_level_")) column.name.clear();
  }
}

}  // namespace

bool ParquetSchema::Column::has_fields() const {
  return type == "JSON" || type == "VARIANT" ||
         (type.ends_with(')') && (type.starts_with("STRUCT") || type.starts_with("MAP")));
}

ParquetSchema read_parquet_schema(const std::filesystem::path& file) {
  DuckDbQuery query(file, {kFileQuery, kNamesQuery, kTypesQuery});
  ParquetSchema schema{.idle = query.idle()};
  Json about = Json::object();
  std::int64_t nested = -1;  // The nodes to come below the last column; -1 before the root.
  std::size_t types = 0;
  while (const std::optional<std::string_view> text = query.next_row()) {
    Json row = parse_row(*text, query.name(), 1);
    if (row.contains("count")) {
      about = std::move(row);
    } else if (row.contains("type")) {
      if (types++ < schema.columns.size()) schema.columns[types - 1].type = text_of(row["type"]);
    } else if (nested < 0) {
      nested = 0;
    } else {
      if (nested == 0) schema.columns.push_back({text_of(row["name"])});
      nested = std::max<std::int64_t>(nested - 1, 0) + row.value("children", 0);
    }
  }
  if (types != schema.columns.size()) {
    refuse_data(query.name(), "the names of the file's columns do not fit their types",
                "save the table again");
  }
  if (schema.columns.empty() || schema.columns.size() > kMostColumns) {
    refuse_data(query.name(),
                fmt::format("the file has {}", pluralize(std::ssize(schema.columns), "column")),
                fmt::format("save a table of 1 to {}", format_count(kMostColumns)));
  }
  schema.rows = about.value("count", std::int64_t{0});
  schema.writes_ahead = about.value("ahead", false);
  spell_columns(schema, about, query.name());
  put_index_first(schema, member(member(about, "pandas"), "index_columns"));
  return schema;
}

}  // namespace gpurun
