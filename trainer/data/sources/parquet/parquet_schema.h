#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

namespace gpurun {

struct IdleDuckDb;

struct ParquetSchema {
  struct Column {
    std::string name;
    std::string type;   ///< As DuckDB names it.
    std::string value;  ///< The SQL that spells it as pandas does in CSV. No name is in it.

    /// Its keys are columns, as those of an object in JSON are.
    [[nodiscard]] bool has_fields() const;
  };
  std::vector<Column> columns;  ///< With pandas' index first.
  std::int64_t rows = 0;
  /// DuckDB 2 queues the rows that are not yet taken, unless it is told not to.
  bool writes_ahead = false;
  std::shared_ptr<IdleDuckDb> idle;
};

[[nodiscard]] ParquetSchema read_parquet_schema(const std::filesystem::path& file);

}  // namespace gpurun
