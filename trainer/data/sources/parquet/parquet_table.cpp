#include "trainer/data/sources/parquet/parquet_table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "trainer/data/refuse.h"
#include "trainer/data/sources/byte_stream.h"
#include "trainer/data/sources/json/key_survey.h"
#include "trainer/data/sources/json/object_reader.h"
#include "trainer/data/sources/parquet/duckdb_process.h"
#include "trainer/data/sources/table/cells.h"

namespace gpurun {

struct ParquetSchema {
  struct Column {
    std::size_t position;  ///< In the file, from 1.
    std::string name;
    std::string type;  ///< As DuckDB names it.
  };
  std::vector<Column> columns;
  std::int64_t rows = 0;
  /// DuckDB 2 queues the rows that are not yet taken, unless it is told not to.
  bool writes_ahead = false;
};

namespace {

/// pandas keeps its index in the last columns, and has it first in every other format.
void put_index_first(ParquetSchema& schema, const std::vector<std::string>& index) {
  std::ranges::stable_sort(schema.columns, {}, [&](const ParquetSchema::Column& column) {
    return std::ranges::find(index, column.name) - index.begin();
  });
  for (ParquetSchema::Column& column : schema.columns) {
    if (column.name.starts_with("__index_level_")) column.name.clear();
  }
}

ParquetSchema read_parquet_schema(const std::filesystem::path& file) {
  DuckDbProcess process(
      file,
      {"SELECT coalesce(any_value(num_rows), 0) AS count, "
       "  (SELECT count(*) > 0 FROM duckdb_settings() WHERE name = 'async_threads') AS ahead, "
       "  (SELECT any_value(try_cast(try(decode(value)) AS JSON) -> 'index_columns') "
       "   FROM parquet_kv_metadata(source()) WHERE key = 'pandas'::BLOB) AS pandas "
       "FROM parquet_file_metadata(source())",
       "SELECT column_name, column_type FROM (DESCRIBE FROM read_parquet(source()))"});
  ParquetSchema schema;
  std::vector<std::string> index;
  while (const std::optional<std::string_view> text = process.next_row()) {
    Json row = parse_row(*text, process.name(), 1);
    if (row.contains("count")) {
      schema.rows = row.value("count", std::int64_t{0});
      schema.writes_ahead = row.value("ahead", false);
      for (const Json& name : row["pandas"]) {
        if (name.is_string()) index.push_back(name.get<std::string>());
      }
    } else {
      schema.columns.push_back(
          {schema.columns.size() + 1, row.value("column_name", ""), row.value("column_type", "")});
    }
  }
  if (schema.columns.empty() || schema.columns.size() > kMostColumns) {
    refuse_data(process.name(),
                fmt::format("the file has {}", pluralize(std::ssize(schema.columns), "column")),
                fmt::format("save a table of 1 to {}", format_count(kMostColumns)));
  }
  put_index_first(schema, index);
  return schema;
}

/// Spells each column as pandas does in CSV, under its number. So no name from the file is in it.
std::string query_for(const ParquetSchema& schema) {
  std::vector<std::string> values;
  for (const auto& [position, name, type] : schema.columns) {
    std::string value = fmt::format("#{}", position);
    if (type == "BLOB") {
      value = fmt::format("try(decode({}))", value);  // Old writers do not mark their text.
    } else if (type == "TIMESTAMP WITH TIME ZONE") {
      value = fmt::format("make_timestamp(epoch_us({}))::VARCHAR || '+00:00'", value);
    } else if (type.starts_with("TIMESTAMP") && !type.ends_with(']')) {
      value = fmt::format("regexp_replace({}::VARCHAR, ' 00:00:00$', '')", value);
    }
    values.push_back(fmt::format(R"({} AS "{}")", value, values.size()));
  }
  return fmt::format("SELECT {} FROM read_parquet(source())", fmt::join(values, ", "));
}

class ParquetObjects final : public ObjectSource {
 public:
  ParquetObjects(const std::filesystem::path& file, std::shared_ptr<const ParquetSchema> schema)
      : schema_(std::move(schema)),
        size_(ByteStream(file).size()),
        process_(file, {query_for(*schema_)},
                 schema_->writes_ahead ? "SET async_threads = 0;" : "") {}

  std::optional<std::string_view> next_text() override {
    const std::optional<std::string_view> text = process_.next_row();
    if (!text) return std::nullopt;
    ++row_;
    return with_finite_numbers(*text);
  }
  bool next(Json& row) override {
    Json numbered;
    if (!ObjectSource::next(numbered)) return false;
    row = Json::object();
    for (std::size_t i = 0; i < schema_->columns.size(); ++i) {
      row[schema_->columns[i].name] = std::move(numbered[std::to_string(i)]);
    }
    return true;
  }

  [[nodiscard]] const std::string& name() const override { return process_.name(); }
  [[nodiscard]] std::int64_t line() const override { return row_; }
  [[nodiscard]] std::int64_t position() const override {
    const auto rows = static_cast<double>(std::max({schema_->rows, row_, std::int64_t{1}}));
    return static_cast<std::int64_t>(static_cast<double>(size_) * static_cast<double>(row_) / rows);
  }
  [[nodiscard]] std::int64_t size() const override { return size_; }

 private:
  std::shared_ptr<const ParquetSchema> schema_;
  std::int64_t size_;
  DuckDbProcess process_;
  std::int64_t row_ = 0;
};

bool has_fields(const ParquetSchema::Column& column) {
  return column.type.ends_with(')') &&
         (column.type.starts_with("STRUCT") || column.type.starts_with("MAP"));
}

}  // namespace

TableLayout parquet_layout(const std::filesystem::path& file) {
  TableLayout layout{.format = TableFormat::parquet, .delimiter = '\0'};
  layout.schema = std::make_shared<const ParquetSchema>(read_parquet_schema(file));
  const std::vector<ParquetSchema::Column>& columns = layout.schema->columns;
  if (layout.schema->rows > 0 && std::ranges::any_of(columns, has_fields)) {
    // The fields of a structure or a map are columns, as those of an object in JSON are.
    ParquetObjects objects(file, layout.schema);
    for (const SurveyedKey& key : survey_keys(objects).keys) layout.keys.push_back({key.path});
  } else {
    for (std::size_t i = 0; i < columns.size(); ++i) layout.keys.push_back({std::to_string(i)});
  }
  for (ColumnKey& key : layout.keys) {
    std::size_t digits = 0;
    const ParquetSchema::Column& column = columns.at(std::stoul(key.path, &digits));
    if (column.type == "FLOAT") key.numbers = ColumnKey::Numbers::float32;
    layout.header.emplace_back(trim(column.name + key.path.substr(digits)));
  }
  layout.columns = layout.header.size();
  return layout;
}

std::unique_ptr<RowReader> open_parquet_rows(const std::filesystem::path& file,
                                             const TableLayout& layout) {
  return std::make_unique<ObjectReader>(std::make_unique<ParquetObjects>(file, layout.schema),
                                        layout.keys);
}

std::unique_ptr<ObjectSource> open_parquet_objects(const std::filesystem::path& file) {
  return std::make_unique<ParquetObjects>(
      file, std::make_shared<const ParquetSchema>(read_parquet_schema(file)));
}

}  // namespace gpurun
