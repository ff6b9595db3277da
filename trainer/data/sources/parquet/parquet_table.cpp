#include "trainer/data/sources/parquet/parquet_table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "trainer/data/sources/byte_stream.h"
#include "trainer/data/sources/json/key_survey.h"
#include "trainer/data/sources/json/object_reader.h"
#include "trainer/data/sources/parquet/duckdb_query.h"
#include "trainer/data/sources/parquet/parquet_schema.h"
#include "trainer/data/sources/table/cells.h"

namespace gpurun {

namespace {

/// Has each column under its number.
std::string query_for(const ParquetSchema& schema) {
  std::vector<std::string> values;
  values.reserve(schema.columns.size());
  for (const ParquetSchema::Column& column : schema.columns)
    values.push_back(fmt::format(R"({} AS "{}")", column.value, values.size()));
  return fmt::format("SELECT {} FROM read_parquet(source())", fmt::join(values, ", "));
}

class ParquetObjects final : public ObjectSource {
 public:
  ParquetObjects(const std::filesystem::path& file, std::shared_ptr<const ParquetSchema> schema)
      : schema_(std::move(schema)),
        size_(ByteStream(file).size()),
        query_(file, {query_for(*schema_)}, schema_->writes_ahead ? "SET async_threads = 0;" : "") {
  }

  std::optional<std::string_view> next_text() override {
    const std::optional<std::string_view> text = query_.next_row();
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

  [[nodiscard]] const std::string& name() const override { return query_.name(); }
  [[nodiscard]] std::int64_t line() const override { return row_; }
  [[nodiscard]] std::int64_t position() const override {
    const auto rows = static_cast<double>(std::max({schema_->rows, row_, std::int64_t{1}}));
    return static_cast<std::int64_t>(static_cast<double>(size_) * static_cast<double>(row_) / rows);
  }
  [[nodiscard]] std::int64_t size() const override { return size_; }

 private:
  std::shared_ptr<const ParquetSchema> schema_;
  std::int64_t size_;
  DuckDbQuery query_;
  std::int64_t row_ = 0;
};

}  // namespace

TableLayout parquet_layout(const std::filesystem::path& file) {
  TableLayout layout{.format = TableFormat::parquet, .delimiter = '\0'};
  layout.schema = std::make_shared<const ParquetSchema>(read_parquet_schema(file));
  const std::vector<ParquetSchema::Column>& columns = layout.schema->columns;
  if (layout.schema->rows > 0 && std::ranges::any_of(columns, &ParquetSchema::Column::has_fields)) {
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

bool is_within_a_column(const ParquetSchema& schema, std::string_view name) {
  return std::ranges::any_of(schema.columns, [&](const ParquetSchema::Column& column) {
    // A writer that has seen only nulls does not know that they are structures.
    return (column.has_fields() || column.type == R"("NULL")") &&
           loose_heading(name).starts_with(loose_heading(column.name) + '.');
  });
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
