#include "runner/report/output_redirects.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "runner/job/command_words.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

constexpr std::array kStreams = {Stream::output, Stream::errors};
constexpr std::size_t kLongestLine = std::size_t{1} << 20U;

std::string file_name(Stream stream) {
  return stream == Stream::output ? "stdout.log" : "stderr.log";
}

/// Several jobs and nodes may share the log folder.
fs::path make_own_folder(const fs::path& log_dir, std::string run_id) {
  constexpr std::size_t kLongestName = 200;
  std::ranges::replace(run_id, '/', '_');
  std::string name = (log_dir / (run_id.substr(0, kLongestName) + "_XXXXXX")).string();
  if (::mkdtemp(name.data()) == nullptr) throw_errno(name, "create a folder for the logs");
  return name;
}

LogFile open_with_folders(const fs::path& path) {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  return LogFile(path);
}

}  // namespace

bool StreamChoice::has(int local_rank, Stream stream) const {
  const auto own = by_local_rank.find(local_rank);
  const auto streams = static_cast<unsigned>(own != by_local_rank.end() ? own->second : of_all);
  return (streams & (stream == Stream::output ? 1U : 2U)) != 0;
}

bool StreamChoice::empty() const {
  return of_all == 0 &&
         std::ranges::all_of(by_local_rank, [](const auto& entry) { return entry.second == 0; });
}

bool OutputRedirects::shows(int local_rank, Stream stream) const {
  if (shown && !shown->contains(local_rank)) return false;
  return tee.has(local_rank, stream) || !redirects.has(local_rank, stream);
}

std::optional<std::string> OutputRedirects::prefix_of(int rank, int local_rank,
                                                      Stream stream) const {
  if (!tee.has(local_rank, stream)) return std::nullopt;
  return expand_word(prefix, [&](const std::string& name) {
    if (name == "role_name") return role;
    if (name == "rank") return std::to_string(rank);
    return name == "local_rank" ? std::to_string(local_rank) : "${" + name + "}";
  });
}

void RedirectFiles::begin(const fs::path& run, std::int64_t restarts, int first_rank, int workers) {
  by_source_.clear();
  filtered_.clear();
  if (!output_.has_files()) return;
  if (own_folder_.empty() && !output_.log_dir.empty()) {
    own_folder_ = make_own_folder(output_.log_dir, output_.run_id);
  }
  const fs::path folder =
      (own_folder_.empty() ? run / "logs" : own_folder_) / fmt::format("attempt_{}", restarts);
  for (const Stream stream : kStreams) {
    const bool filters = output_.filters.contains(stream);
    if (filters)
      filtered_.emplace(stream, open_with_folders(folder / ("filtered_" + file_name(stream))));
    for (int local = 0; local < workers; ++local) {
      if (!output_.redirects.has(local, stream) && !output_.tee.has(local, stream)) continue;
      Redirect redirect{.file =
                            open_with_folders(folder / std::to_string(local) / file_name(stream))};
      if (filters && output_.shows(local, stream)) {
        redirect.prefix = output_.prefix_of(first_rank + local, local, stream);
      }
      by_source_.emplace(std::pair(first_rank + local, stream), std::move(redirect));
    }
  }
}

void RedirectFiles::take(int rank, Stream stream, std::string_view text) {
  const auto found = by_source_.find({rank, stream});
  if (found == by_source_.end()) return;
  Redirect& redirect = found->second;
  redirect.file.append(text);
  while (redirect.prefix && !text.empty()) {
    const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
    redirect.line += text.substr(0, end);
    if (end < text.size() || redirect.line.size() > kLongestLine) filter(stream, redirect);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
}

void RedirectFiles::end(int rank) {
  for (auto& [source, redirect] : by_source_) {
    if (source.first == rank) filter(source.second, redirect);
  }
}

void RedirectFiles::filter(Stream stream, Redirect& redirect) {
  const std::string line = std::exchange(redirect.line, {});
  const auto is_in_it = [&](const std::string& text) {
    return line.find(text) != std::string::npos;
  };
  if (line.empty() || std::ranges::none_of(output_.filters.at(stream), is_in_it)) return;
  filtered_.at(stream).append(redirect.prefix.value_or("") + line + '\n');
}

}  // namespace gpurun
