#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/sources/parquet/duckdb_process.h"

namespace gpurun {

/// While someone holds this, a process that has finished its query waits for the next, since
/// starting one takes longer than reading a small file.
struct IdleDuckDb;

/// Queries on one Parquet file.
class DuckDbQuery {
 public:
  /// In a query, `source()` is the file's path. `settings` are statements that come first.
  DuckDbQuery(const std::filesystem::path& file, const std::vector<std::string>& queries,
              std::string_view settings = {});

  /// The next row of the results as a JSON object, valid until the next call. Nothing at the end.
  std::optional<std::string_view> next_row();
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::shared_ptr<IdleDuckDb>& idle() const { return idle_; }

 private:
  [[noreturn]] void report_failure() const;

  std::string name_;
  Descriptor file_;
  std::string source_;  ///< The program's path to that, which has nothing to quote or to expand.
  std::shared_ptr<IdleDuckDb> idle_;
  std::unique_ptr<DuckDbProcess> process_;  ///< Null after the last row.
};

}  // namespace gpurun
