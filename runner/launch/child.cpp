#include "runner/launch/child.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "common/core/descriptor.h"
#include "common/core/error.h"
#include "runner/devices/host.h"
#include "runner/launch/pipe.h"
#include "runner/launch/process_spec.h"
#include "runner/launch/process_tree.h"
#include "runner/launch/signal_queue.h"

namespace gpurun {
namespace {

std::mutex owned_mutex;
std::set<pid_t> owned_children;

void disown(pid_t child) {
  const std::scoped_lock lock(owned_mutex);
  owned_children.erase(child);
}

std::vector<std::string> environment_of(const ProcessSpec& command) {
  EnvironmentMap inherited = own_environment();
  for (const std::string& name : command.unset) {
    std::erase_if(inherited, [&](const auto& entry) {
      return name.ends_with('*') ? entry.first.starts_with(name.substr(0, name.size() - 1))
                                 : entry.first == name;
    });
  }
  std::vector<std::string> entries;
  for (const auto& [name, value] : overlay(std::move(inherited), command.environment)) {
    entries.push_back(name + '=' + value);
  }
  return entries;
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1, nullptr);
  std::ranges::transform(texts, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

/// Runs between fork and exec, where only system calls are safe. Returns only on failure.
void exec_in_child(char* const* words, char* const* environment, const Child::Options& options,
                   pid_t parent) {
  if (options.dies_with_parent) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (::getppid() != parent) return;
  }
  if (options.own_session) ::setsid();
  if (options.own_group) ::setpgid(0, 0);
  if (!options.folder.empty() && ::chdir(options.folder.c_str()) != 0) return;
  const std::array streams = {options.input, options.output, options.errors};
  for (std::size_t stream = 0; stream < streams.size(); ++stream) {
    if (streams[stream] >= 0 && ::dup2(streams[stream], static_cast<int>(stream)) < 0) return;
  }
  // Ignored and blocked signals would stay so across exec.
  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  sigset_t blocked;
  ::sigemptyset(&blocked);
  if (options.blocks_stop_signals) {
    for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGUSR1}) ::sigaddset(&blocked, number);
  }
  ::sigprocmask(SIG_SETMASK, &blocked, nullptr);
  ::execve(words[0], words, environment);
}

std::string read_all(const Descriptor& file) {
  std::string text;
  std::array<char, 4096> part{};
  while (true) {
    const ssize_t count = ::pread(file.get(), part.data(), part.size(), std::ssize(text));
    if (count <= 0) break;
    text.append(part.data(), static_cast<std::size_t>(count));
  }
  return text.erase(text.find_last_not_of(" \t\n") + 1);
}

}  // namespace

Child::Child(const ProcessSpec& command, const Options& options) {
  ensure(!command.words.empty(), "a command names a program");
  std::vector<std::string> words = command.words;
  std::vector<std::string> environment = environment_of(command);
  const std::vector<char*> word_pointers = pointers_to(words);
  const std::vector<char*> environment_pointers = pointers_to(environment);
  // A successful exec closes this pipe; a failed one sends its errno through it.
  Pipe failure = make_pipe();
  // Where SIGCHLD was inherited as ignored, the kernel would discard the child's status.
  if (is_ignored(SIGCHLD)) std::signal(SIGCHLD, SIG_DFL);

  const pid_t parent = ::getpid();
  pid_ = ::fork();
  if (pid_ < 0) throw_errno(words.front(), "start a process");
  int number = 0;
  if (pid_ == 0) {
    exec_in_child(word_pointers.data(), environment_pointers.data(), options, parent);
    number = errno;
    ::_exit(::write(failure.writer.get(), &number, sizeof(number)) > 0 ? 127 : 126);
  }
  failure.writer.close();
  if (TEMP_FAILURE_RETRY(::read(failure.reader.get(), &number, sizeof(number))) > 0) {
    kill_and_reap(pid_);
    errno = number;
    throw_errno(words.front(), "start it", Fault::missing_resource);
  }
  const std::scoped_lock lock(owned_mutex);
  owned_children.insert(pid_);
}

Child::~Child() {
  if (status()) return;
  kill_and_reap(pid_);
  disown(pid_);
}

std::vector<pid_t> Child::all() {
  const std::scoped_lock lock(owned_mutex);
  return {owned_children.begin(), owned_children.end()};
}

std::optional<ExitStatus> Child::status() {
  if (status_) return status_;
  int raw = 0;
  const pid_t reaped = ::waitpid(pid_, &raw, WNOHANG);
  if (reaped < 0) {
    status_ = {.signal = SIGKILL};  // It was killed and reaped behind its owner's back.
  } else if (reaped > 0) {
    status_ = WIFSIGNALED(raw) ? ExitStatus{.signal = WTERMSIG(raw)}
                               : ExitStatus{.code = WEXITSTATUS(raw)};
  }
  if (status_) disown(pid_);
  return status_;
}

std::optional<ExitStatus> Child::wait(std::chrono::milliseconds timeout) {
  const ChildWaiter watch(timeout);
  while (!status() && watch.wait()) {
  }
  return status_;
}

CapturedOutput run_and_capture(ProcessSpec command, std::chrono::seconds timeout,
                               std::string_view input, const std::filesystem::path& folder) {
  const std::optional<std::filesystem::path> program = find_program({command.words.front()});
  if (!program) return {.code = 127, .errors = "there is no " + command.words.front() + " in PATH"};
  command.words.front() = program->string();
  const Descriptor given = memory_file(input);
  const Descriptor output = memory_file();
  const Descriptor errors = memory_file();
  Child child(
      command,
      {.input = given.get(), .output = output.get(), .errors = errors.get(), .folder = folder});
  const std::optional<ExitStatus> status = child.wait(timeout);
  for (const pid_t below : status ? std::vector<pid_t>{} : descendants_of(child.pid())) {
    ::kill(below, SIGKILL);
  }
  return {.code = status ? std::optional(status->shell_code()) : std::nullopt,
          .output = read_all(output),
          .errors = read_all(errors)};
}

}  // namespace gpurun
