#include "trainer/data/sources/parquet/duckdb_query.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <mutex>

#include "common/core/error.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/byte_stream.h"

namespace gpurun {

struct IdleDuckDb {
  std::mutex mutex;
  std::unique_ptr<DuckDbProcess> process;
};

namespace {

/// Printed after the last row. Output that ends without it is not whole.
constexpr std::string_view kLastQuery = R"(SELECT 1 AS "end")";
constexpr std::string_view kLastLine = R"({"end":1})";

/// With one thread, rows stream in their order. None of the file is kept in memory, and nothing is
/// downloaded or written to disk.
constexpr std::string_view kDuckDbSettings =
    "SET threads = 1; SET temp_directory = ''; SET enable_progress_bar = false;\n"
    "SET disable_parquet_prefetching = true; SET enable_external_file_cache = false;\n"
    "SET autoinstall_known_extensions = false; SET autoload_known_extensions = false;\n";

std::shared_ptr<IdleDuckDb> shared_idle_duckdb() {
  thread_local std::weak_ptr<IdleDuckDb> last;
  std::shared_ptr<IdleDuckDb> idle = last.lock();
  if (!idle) last = idle = std::make_shared<IdleDuckDb>();
  return idle;
}

std::string printing(std::string_view query) {
  return fmt::format("COPY ({}) TO '/dev/stdout' (FORMAT json);\n", query);
}

}  // namespace

DuckDbQuery::DuckDbQuery(const std::filesystem::path& file, const std::vector<std::string>& queries,
                         std::string_view settings)
    : name_(name_of_input(file)),
      file_(is_standard_input(file) ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                    : ::open(file.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (!file_) throw_errno(name_, "open it", Fault::invalid_data);
  // In a container, /proc may count processes otherwise than getpid does.
  source_ = std::filesystem::canonical("/proc/self") / "fd" / std::to_string(file_.get());
  idle_ = shared_idle_duckdb();
  {
    const std::scoped_lock lock(idle_->mutex);
    process_ = std::move(idle_->process);
  }
  if (!process_) {
    process_ = std::make_unique<DuckDbProcess>(name_);
    process_->send(kDuckDbSettings, name_);
  }
  std::string text =
      fmt::format("{}CREATE OR REPLACE MACRO source() AS '{}';\n", settings, source_);
  for (const std::string& query : queries) text += printing(query);
  process_->send(text + printing(kLastQuery), name_);
}

std::optional<std::string_view> DuckDbQuery::next_row() {
  if (!process_) return std::nullopt;
  const std::optional<std::string_view> line = process_->next_line(name_);
  if (!line || !line->starts_with('{')) report_failure();
  if (*line != kLastLine) return line;
  const std::scoped_lock lock(idle_->mutex);
  idle_->process = std::move(process_);
  return std::nullopt;
}

void DuckDbQuery::report_failure() const {
  std::string said = process_->error();
  if (const std::size_t at = said.find(source_); at != std::string::npos)
    said.replace(at, source_.size(), std::filesystem::path(name_).filename());
  // It may quote the file's bytes.
  std::erase_if(said, [](char c) { return c < ' ' || c > '~'; });
  refuse_data(name_,
              "duckdb cannot read this as Parquet: " + (said.empty() ? "it stopped early" : said),
              "check that the file is complete, and that `duckdb --version` is 1.3 or later");
}

}  // namespace gpurun
