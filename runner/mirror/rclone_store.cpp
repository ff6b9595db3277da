#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <optional>
#include <utility>
#include <vector>

#include "common/core/error.h"
#include "runner/devices/host.h"
#include "runner/devices/system_file.h"
#include "runner/job/command_secrets.h"
#include "runner/launch/child.h"
#include "runner/launch/pipe.h"
#include "runner/mirror/store.h"

// Only what rclone 1.60 has, which is Debian 12's.
namespace gpurun {
namespace {

namespace fs = std::filesystem;

constexpr int kFolderNotFound = 3;
constexpr int kFileNotFound = 4;

std::string content_of(const Descriptor& file) {
  return read_file_or_empty(fmt::format("/proc/self/fd/{}", file.get()));
}

/// Its last message, without the time before it or a secret that an address in it may have.
std::string rclone_complaint(const std::string& errors) {
  const std::vector<std::string_view> lines = split(errors, '\n');
  // Releases that use Amazon's first SDK go on in further lines.
  std::string text;
  for (const std::string_view line : lines) {
    constexpr std::string_view kTime = "2026/01/31 23:59:59 ";
    if (line.size() > kTime.size() && line[4] == '/' && line[13] == ':') {
      text = line.substr(kTime.size());
    } else {
      text.append(" ").append(line.substr(std::min(line.find_first_not_of('\t'), line.size())));
    }
  }
  if (text.starts_with("NOTICE: ")) text.erase(0, text.find(' ') + 1);
  for (std::size_t at = 0; (at = text.find('?', at)) != std::string::npos;)
    text.erase(at, text.find_first_of("\" ", at) - at);
  constexpr std::size_t kLongest = 500;
  return masked_words({text}).front().substr(0, kLongest);
}

class RcloneStore final : public MirrorStore {
 public:
  RcloneStore(std::string remote, Check check)
      : remote_(std::move(remote)), check_(std::move(check)) {}

  bool has(const std::string& folder) override {
    return !run({"lsf"}, {at(folder)}, kAnswerTimeout).empty();
  }

  FileSizes list(const std::string& folder) override {
    const std::string lines =
        run({"lsf", "--recursive", "--files-only", "--fast-list", "--format=sp", "--separator=;"},
            {at(folder)}, timeout_for());
    FileSizes files;
    for (const std::string_view line : split(lines, '\n')) {
      if (const std::optional<std::int64_t> bytes = leading_number(line))
        files[std::string(line.substr(line.find(';') + 1))] = *bytes;
    }
    return files;
  }

  void upload(const fs::path& from, const std::string& folder, const FileSizes& files) override {
    copy(from, at(folder), files);
  }

  void download(const std::string& folder, const fs::path& to, const FileSizes& files) override {
    copy(at(folder), to, files);
  }

  void remove(const std::string& folder, const std::string& first) override {
    try {
      if (!first.empty()) run({"deletefile"}, {at(folder + '/' + first)}, timeout_for());
      run({"purge"}, {at(folder)}, timeout_for());
    } catch (const Error&) {
      if (has(folder)) throw;  // Back ends differ in what they say of something that is gone.
    }
  }

 private:
  [[nodiscard]] std::string at(const std::string& path) const {
    return address_below(remote_, path);
  }

  void copy(const std::string& from, const std::string& to, const FileSizes& files) const {
    std::string names;
    for (const auto& [path, bytes] : files) names += path + '\n';
    run({"copy", "--files-from-raw=-", "--no-traverse", "--no-check-dest"}, {from, to},
        timeout_for(files), names);
  }

  [[nodiscard]] static ProcessSpec command_for(const std::vector<std::string>& options,
                                               const std::vector<std::string>& places) {
    ProcessSpec command{
        .words = {find_program({"rclone"}).value_or("rclone").string()},
        // With its own defaults rclone tries for minutes, and gpurun tries again itself.
        .environment = {{"RCLONE_RETRIES", "1", true},
                        {"RCLONE_LOW_LEVEL_RETRIES", "2", true},
                        {"RCLONE_CONTIMEOUT", "15s", true},
                        {"RCLONE_TIMEOUT", "1m", true},
                        {"RCLONE_ASK_PASSWORD", "false"}},
        // These would change what it prints, print credentials, or have it ask questions.
        .unset = {"RCLONE_VERBOSE", "RCLONE_PROGRESS", "RCLONE_DUMP*", "RCLONE_LOG_*",
                  "RCLONE_USE_JSON_LOG", "RCLONE_INTERACTIVE"}};
    command.words.insert(command.words.end(), options.begin(), options.end());
    command.words.emplace_back("--");
    command.words.insert(command.words.end(), places.begin(), places.end());
    return command;
  }

  /// Returns its output. To list or remove what is absent is no failure.
  std::string run(const std::vector<std::string>& options, const std::vector<std::string>& places,
                  std::chrono::seconds timeout, std::string_view input = {}) const {
    const Descriptor given = memory_file(input);
    const Descriptor output = memory_file();
    const Descriptor errors = memory_file();
    Child child(command_for(options, places), {.input = given.get(),
                                               .output = output.get(),
                                               .errors = errors.get(),
                                               .own_session = true});
    const int code = await(child, timeout).shell_code();
    if (code == 0) return content_of(output);
    if (code == 128 + SIGKILL || code == 128 + SIGTERM || code == 128 + SIGINT ||
        code == 128 + SIGHUP) {
      throw TransferCut{};  // NOLINT(bugprone-std-exception-baseclass)
    }
    if ((code == kFolderNotFound || code == kFileNotFound) && options.front() != "copy") {
      return content_of(output);
    }
    const std::string said = rclone_complaint(content_of(errors));
    throw Error({.fault = Fault::system,
                 .cause = said.empty() ? fmt::format("rclone ended with code {}", code)
                                       : "rclone says: " + said});
  }

  /// `Child::wait` would take the SIGCHLD that another thread waits for.
  [[nodiscard]] ExitStatus await(Child& child, std::chrono::seconds timeout) const {
    using namespace std::chrono_literals;
    try {
      // Counting the pauses leaves out the time for which gpurun is suspended.
      for (auto waited = 0ms; waited < timeout; waited += 10ms) {
        if (const std::optional<ExitStatus> status = child.status()) return *status;
        check_();
        std::this_thread::sleep_for(10ms);
      }
      throw Error({.fault = Fault::system,
                   .cause = fmt::format("it has not answered within {} s", timeout.count())});
    } catch (...) {
      ::kill(-child.pid(), SIGKILL);  // With rclone goes any ssh or password command.
      throw;
    }
  }

  std::string remote_;
  Check check_;
};

}  // namespace

std::unique_ptr<MirrorStore> rclone_store(std::string remote, MirrorStore::Check check) {
  return std::make_unique<RcloneStore>(std::move(remote), std::move(check));
}

}  // namespace gpurun
