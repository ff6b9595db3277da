#include "trainer/data/sources/parquet/duckdb_process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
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

}  // namespace

DuckDbProcess::DuckDbProcess(const std::string& file)
    : errors_(::memfd_create("duckdb", MFD_CLOEXEC)) {
  std::array<int, 2> ends{};
  if (!errors_ || ::pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno(file, "start duckdb");
  output_ = Descriptor(ends[0]);
  const Descriptor written(ends[1]);
  // A socket, since writing to one can have a deadline, and need not raise SIGPIPE.
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw_errno(file, "start duckdb");
  input_ = Descriptor(ends[0]);
  const Descriptor script(ends[1]);
  const timeval patience{.tv_sec = std::chrono::seconds(kLongestSilence).count()};
  if (::setsockopt(input_.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) != 0)
    throw_errno(file, "start duckdb");

  posix_spawn_file_actions_t actions{};
  ::posix_spawn_file_actions_init(&actions);
  const Owned<posix_spawn_file_actions_t*, posix_spawn_file_actions_destroy> own_actions(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, script.get(), STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, written.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, errors_.get(), STDERR_FILENO);

  // A group of its own, since pip's `duckdb` is a script that starts the program. If gpurun is
  // killed, SIGPIPE or the end of its input ends it.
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
  if (errno != ENOENT && errno != EACCES) throw_errno(file, "start duckdb");
  throw Error({Fault::missing_resource, file,
               "Parquet is read by the program duckdb, which is not installed", kInstallDuckDb});
}

DuckDbProcess::~DuckDbProcess() {
  // It ends at its next read or write. That lets pip's script collect its child, as a kill would
  // not.
  input_.close();
  output_.close();
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  while (std::chrono::steady_clock::now() < deadline) {
    if (::waitpid(child_, nullptr, WNOHANG) != 0) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  ::kill(-child_, SIGKILL);
  TEMP_FAILURE_RETRY(::waitpid(child_, nullptr, 0));
}

void DuckDbProcess::send(std::string_view statements, const std::string& file) {
  while (!statements.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(
        ::send(input_.get(), statements.data(), statements.size(), MSG_NOSIGNAL));
    // Its output then ends, and its errors say why.
    if (count < 0 && (errno == EPIPE || errno == ECONNRESET)) return;
    if (count < 0) throw_errno(file, "send duckdb a query");
    statements.remove_prefix(static_cast<std::size_t>(count));
  }
}

bool DuckDbProcess::receive(const std::string& file) {
  buffer_.erase(0, std::exchange(at_, 0));
  if (buffer_.size() > kLongestRow) {
    refuse_data(file, fmt::format("a row is longer than {}", format_bytes(kLongestRow)),
                "save the table without its largest column");
  }
  pollfd wanted{.fd = output_.get(), .events = POLLIN};
  constexpr auto kTimeout = static_cast<int>(std::chrono::milliseconds(kLongestSilence).count());
  if (TEMP_FAILURE_RETRY(::poll(&wanted, 1, kTimeout)) == 0) {
    refuse_data(file,
                fmt::format("duckdb has given no row for {} minutes", kLongestSilence.count()),
                "check the file, and the disk that it is on");
  }
  std::array<char, 1U << 16U> bytes;
  const ssize_t count = TEMP_FAILURE_RETRY(::read(output_.get(), bytes.data(), bytes.size()));
  if (count < 0) throw_errno(file, "read duckdb's output");
  buffer_.append(bytes.data(), static_cast<std::size_t>(count));
  return count > 0;
}

std::optional<std::string_view> DuckDbProcess::next_line(const std::string& file) {
  std::size_t end = buffer_.find('\n', at_);
  while (end == std::string::npos) {
    const std::size_t searched = buffer_.size() - at_;
    if (!receive(file)) return std::nullopt;
    end = buffer_.find('\n', searched);
  }
  const std::string_view line = std::string_view(buffer_).substr(at_, end - at_);
  at_ = end + 1;
  return line;
}

std::string DuckDbProcess::error() const {
  std::string errors(4000, '\0');
  errors.resize(std::max<ssize_t>(::pread(errors_.get(), errors.data(), errors.size(), 0), 0));
  std::istringstream lines(errors);
  for (std::string line; std::getline(lines, line);) {
    if (folded(line).find("error") != std::string::npos) return line.substr(0, 300);
  }
  return {};
}

}  // namespace gpurun
