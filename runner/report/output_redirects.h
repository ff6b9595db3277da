#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>
#include "runner/report/log_file.h"
#include "runner/supervise/attempt.h"

// Where the workers' output goes beside their logs, as torchrun's flags have it.
namespace gpurun {

/// The streams that --redirects or --tee names: 1 is standard output, 2 standard error, 3 both.
struct StreamChoice {
  int of_all = 0;
  std::map<int, int> by_local_rank;

  [[nodiscard]] bool has(int local_rank, Stream stream) const;
  [[nodiscard]] bool empty() const;
};

struct OutputRedirects {
  StreamChoice redirects;              ///< To a file, in place of the console.
  StreamChoice tee;                    ///< To a file and the console.
  std::optional<std::set<int>> shown;  ///< The local ranks that may reach the console.
  /// The lines that are teed and shown, and have one of these texts, go to one more file.
  std::map<Stream, std::vector<std::string>> filters;
  /// Starts a teed line, with `${role_name}`, `${rank}` and `${local_rank}` replaced.
  std::string prefix = "[${role_name}${local_rank}]:";
  std::filesystem::path log_dir;  ///< For the files; empty for the run's `logs`.
  bool events = false;            ///< Whether the console gets a line of JSON at each end.
  std::string run_id;
  std::string role;

  [[nodiscard]] bool shows(int local_rank, Stream stream) const;
  /// None for a stream that is not teed.
  [[nodiscard]] std::optional<std::string> prefix_of(int rank, int local_rank, Stream stream) const;
  /// If so, the streams must not be joined.
  [[nodiscard]] bool has_files() const { return !redirects.empty() || !tee.empty(); }
};

/// The files of those redirects, in torchrun's layout: `attempt_N/LOCAL_RANK/stdout.log`, and
/// `attempt_N/filtered_stdout.log`. Its calls throw if a file cannot be written.
class RedirectFiles {
 public:
  /// `output` must outlive this.
  explicit RedirectFiles(const OutputRedirects& output) : output_(output) {}

  /// Makes an attempt's files, empty.
  void begin(const std::filesystem::path& run, std::int64_t restarts, int first_rank, int workers);
  void take(int rank, Stream stream, std::string_view text);
  /// The worker has ended, perhaps within a line.
  void end(int rank);

 private:
  struct Redirect {
    LogFile file;
    std::optional<std::string> prefix;  ///< If its lines are filtered.
    std::string line;                   ///< The unfinished one.
  };

  void filter(Stream stream, Redirect& redirect);

  const OutputRedirects& output_;
  std::filesystem::path own_folder_;  ///< Within `log_dir`.
  std::map<std::pair<int, Stream>, Redirect> by_source_;
  std::map<Stream, LogFile> filtered_;
};

}  // namespace gpurun
