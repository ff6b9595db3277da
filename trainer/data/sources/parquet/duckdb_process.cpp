#include "trainer/data/sources/parquet/duckdb_process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <sstream>
#include <thread>
#include <utility>

#include "common/core/files.h"
#include "common/core/owned.h"
#include "common/text/utf8.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/text_stream.h"

namespace gpurun {
namespace {

constexpr const char* kInstallDuckDb =
    "install it with `pip install duckdb-cli` or `conda install -c conda-forge duckdb-cli`, and "
    "put it in PATH; or save the table as CSV";
constexpr std::chrono::minutes kLongestSilence{10};
/// Printed after the last row. Output that ends without it is not whole.
constexpr std::string_view kLastLine = "end";

/// With one thread, rows stream in their order. None of the file is kept in memory, and nothing is
/// downloaded or written to disk.
constexpr std::string_view kDuckDbSettings =
    "SET threads = 1; SET temp_directory = ''; SET enable_progress_bar = false;\n"
    "SET disable_parquet_prefetching = true; SET enable_external_file_cache = false;\n"
    "SET autoinstall_known_extensions = false; SET autoload_known_extensions = false;\n";

Descriptor file_in_memory(const std::string& where) {
  Descriptor file(::memfd_create("duckdb", MFD_CLOEXEC));
  if (!file) throw_errno(where, "start duckdb");
  return file;
}

}  // namespace

DuckDbProcess::DuckDbProcess(const std::filesystem::path& file,
                             const std::vector<std::string>& queries, std::string_view settings)
    : name_(name_of_input(file)),
      file_(is_standard_input(file) ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                    : ::open(file.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (!file_) throw_errno(name_, "open it", Fault::invalid_data);
  // In a container, /proc may count processes otherwise than getpid does.
  source_ = std::filesystem::canonical("/proc/self") / "fd" / std::to_string(file_.get());
  std::string text =
      fmt::format("{}{}CREATE MACRO source() AS '{}';\n", kDuckDbSettings, settings, source_);
  for (const std::string& query : queries) {
    text += fmt::format("COPY ({}) TO '/dev/stdout' (FORMAT json);\n", query);
  }
  const Descriptor script = file_in_memory(name_);
  write_all(script.get(), fmt::format("{}.print {}\n", text, kLastLine), name_);
  ::lseek(script.get(), 0, SEEK_SET);
  errors_ = file_in_memory(name_);
  start(script);
}

void DuckDbProcess::start(const Descriptor& script) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno(name_, "start duckdb");
  output_ = Descriptor(ends[0]);
  const Descriptor written(ends[1]);

  posix_spawn_file_actions_t actions{};
  ::posix_spawn_file_actions_init(&actions);
  const Owned<posix_spawn_file_actions_t*, posix_spawn_file_actions_destroy> own_actions(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, script.get(), STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, written.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, errors_.get(), STDERR_FILENO);

  // A group of its own, since pip's `duckdb` is a script that starts the program. If gpurun is
  // killed, SIGPIPE ends it.
  posix_spawnattr_t attributes{};
  ::posix_spawnattr_init(&attributes);
  const Owned<posix_spawnattr_t*, posix_spawnattr_destroy> own_attributes(&attributes);
  sigset_t signals{};
  ::sigemptyset(&signals);
  ::posix_spawnattr_setsigmask(&attributes, &signals);
  ::sigaddset(&signals, SIGPIPE);
  ::posix_spawnattr_setsigdefault(&attributes, &signals);
  ::posix_spawnattr_setflags(
      &attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  // The user's ~/.duckdbrc could change the output.
  std::array<std::string, 5> words = {"duckdb", "-batch", "-bail", "-init", "/dev/null"};
  std::array<char*, words.size() + 1> arguments{};
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  errno = ::posix_spawnp(&child_, "duckdb", &actions, &attributes, arguments.data(), environ);
  if (errno == 0) return;
  if (errno != ENOENT && errno != EACCES) throw_errno(name_, "start duckdb");
  throw Error({Fault::missing_resource, name_,
               "Parquet is read by the program duckdb, which is not installed", kInstallDuckDb});
}

DuckDbProcess::~DuckDbProcess() {
  // It ends at its next write. That lets pip's script collect its child, as a kill would not.
  output_.close();
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  while (std::chrono::steady_clock::now() < deadline) {
    if (::waitpid(child_, nullptr, WNOHANG) != 0) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  ::kill(-child_, SIGKILL);
  TEMP_FAILURE_RETRY(::waitpid(child_, nullptr, 0));
}

bool DuckDbProcess::receive() {
  buffer_.erase(0, std::exchange(at_, 0));
  if (buffer_.size() > kLongestRow) {
    refuse_data(name_, fmt::format("a row is longer than {}", format_bytes(kLongestRow)),
                "save the table without its largest column");
  }
  pollfd wanted{.fd = output_.get(), .events = POLLIN};
  constexpr auto kTimeout = static_cast<int>(std::chrono::milliseconds(kLongestSilence).count());
  if (TEMP_FAILURE_RETRY(::poll(&wanted, 1, kTimeout)) == 0) {
    refuse_data(name_,
                fmt::format("duckdb has given no row for {} minutes", kLongestSilence.count()),
                "check the file, and the disk that it is on");
  }
  std::array<char, 1U << 16U> bytes;
  const ssize_t count = TEMP_FAILURE_RETRY(::read(output_.get(), bytes.data(), bytes.size()));
  if (count < 0) throw_errno(name_, "read duckdb's output");
  buffer_.append(bytes.data(), static_cast<std::size_t>(count));
  return count > 0;
}

std::optional<std::string_view> DuckDbProcess::next_row() {
  std::size_t end = buffer_.find('\n', at_);
  while (end == std::string::npos) {
    const std::size_t searched = buffer_.size() - at_;
    if (!receive()) report_failure();
    end = buffer_.find('\n', searched);
  }
  const std::string_view line = std::string_view(buffer_).substr(at_, end - at_);
  if (line == kLastLine) return std::nullopt;
  if (!line.starts_with('{')) report_failure();
  at_ = end + 1;
  return line;
}

void DuckDbProcess::report_failure() const {
  std::string errors(4000, '\0');
  errors.resize(std::max<ssize_t>(::pread(errors_.get(), errors.data(), errors.size(), 0), 0));
  std::istringstream lines(errors);
  std::string said;
  for (std::string line; said.empty() && std::getline(lines, line);) {
    if (folded(line).find("error") != std::string::npos) said = line.substr(0, 300);
  }
  if (const std::size_t at = said.find(source_); at != std::string::npos)
    said.replace(at, source_.size(), std::filesystem::path(name_).filename());
  // It may quote the file's bytes.
  std::erase_if(said, [](char c) { return c < ' ' || c > '~'; });
  refuse_data(name_,
              "duckdb cannot read this as Parquet: " + (said.empty() ? "it stopped early" : said),
              "check that the file is complete, and that `duckdb --version` is 1.3 or later");
}

}  // namespace gpurun
