#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/core/descriptor.h"

namespace gpurun {

/// DuckDB's program, running queries on one Parquet file. Its library is large, few distributions
/// have it, and conda's build needs a later C++ library than theirs; a program needs none of that,
/// and a damaged file cannot crash gpurun.
class DuckDbProcess {
 public:
  /// In a query, `source()` is the file's path. `settings` are statements that come first.
  DuckDbProcess(const std::filesystem::path& file, const std::vector<std::string>& queries,
                std::string_view settings = {});
  DuckDbProcess(const DuckDbProcess&) = delete;
  DuckDbProcess& operator=(const DuckDbProcess&) = delete;
  ~DuckDbProcess();

  /// The next row of the results as a JSON object, valid until the next call. Nothing at the end.
  std::optional<std::string_view> next_row();
  [[nodiscard]] const std::string& name() const { return name_; }

 private:
  void start(const Descriptor& script);
  /// False once the program has closed its output.
  bool receive();
  [[noreturn]] void report_failure() const;

  std::string name_;
  Descriptor file_;
  std::string source_;  ///< The program's path to that, which has nothing to quote or to expand.
  Descriptor output_;
  Descriptor errors_;
  pid_t child_ = -1;
  std::string buffer_;
  std::size_t at_ = 0;
};

}  // namespace gpurun
