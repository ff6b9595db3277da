#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <string>

namespace gpurun::hub {

/// Where the hub and its cache are, and how long to wait for them.
struct Settings {
  using Duration = std::chrono::milliseconds;

  std::filesystem::path cache;
  std::string endpoint = "https://huggingface.co";
  std::string token;
  std::string token_source;  ///< The variable or file that it came from, for errors.
  std::string certificates;  ///< A file of authorities, in place of libcurl's own.
  bool offline = false;
  bool symlinks = true;

  /// For a question that the cache could do without.
  Duration quick_timeout = std::chrono::seconds(3);
  /// For connecting, and for any other question about a file.
  Duration answer_timeout = std::chrono::seconds(15);
  /// For a download that has all but stopped.
  Duration stall_timeout = std::chrono::seconds(30);
  /// Before the second try. It doubles with each further one.
  Duration first_pause = std::chrono::milliseconds(500);
  /// For all of one request's waits on a rate limit. The hub counts in windows of five minutes.
  Duration rate_limit_timeout = std::chrono::seconds(330);
  /// For another process that has a file's lock and adds nothing to it. It may be rate limited.
  Duration lock_timeout = std::chrono::minutes(10);
};

using Variables = std::map<std::string, std::string>;

/// From huggingface_hub's variables and its token file. `own` go before those of the process.
[[nodiscard]] Settings settings_from_environment(const Variables& own = {});

}  // namespace gpurun::hub
