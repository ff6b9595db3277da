#include "runner/cli/detach.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <string>
#include <utility>
#include <vector>

#include "common/core/files.h"
#include "common/protocol/channel.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "runner/launch/child.h"
#include "runner/launch/executables.h"
#include "runner/launch/pipe.h"

namespace gpurun {
namespace {

constexpr std::size_t kRelayedAtOnce = std::size_t{1} << 20U;
constexpr std::chrono::seconds kReaderTimeout{60};

void refuse_as_init() {
  std::error_code ignored;
  if (::getppid() != 1 || !std::filesystem::equivalent("/proc/1/exe", this_program(), ignored)) {
    return;
  }
  throw Error({Fault::invalid_job, "--detach",
               "gpurun is this container's main process, so the run would end when it returns",
               "leave --detach out, and start the container with `docker run --detach`"});
}

/// Only a unit of the user's own escapes systemd's logind, if that is set to kill.
void warn_of_logind(Console& console) {
  if (own_variable("XDG_SESSION_ID").empty()) return;
  const CapturedOutput answer = run_and_capture(
      {.words = {"busctl", "get-property", "org.freedesktop.login1", "/org/freedesktop/login1",
                 "org.freedesktop.login1.Manager", "KillUserProcesses"}},
      std::chrono::seconds(2));
  if (answer.output != "b true") return;
  console.warn({.cause = "ends_with_login",
                .message = "this host is set to kill a login's processes when it ends",
                .remedy = "run `loginctl enable-linger` once, and start gpurun through "
                          "`systemd-run --user --scope`"});
}

/// Passes on what the child says, until it has named its folder or is gone. Returns that folder.
std::string relay_until_detached(Descriptor words, Descriptor news) {
  make_nonblocking(words.get());
  make_nonblocking(news.get());
  std::string folder;
  while (news) {
    std::vector<pollfd> watched = {{.fd = words.get(), .events = POLLIN},
                                   {.fd = news.get(), .events = POLLIN}};
    wait_for(watched, std::chrono::seconds(1));
    folder += read_available(news, kRelayedAtOnce);
    const std::string text = read_available(words, kRelayedAtOnce);
    std::string_view rest = text;
    static_cast<void>(write_with_timeout(STDERR_FILENO, rest, kReaderTimeout));
  }
  return folder;
}

}  // namespace

std::optional<int> Detacher::fork(Console& console) {
  refuse_as_init();
  console.flush(kReaderTimeout);
  Pipe words = make_pipe();
  Pipe news = make_pipe();
  std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, the child's status would be lost.
  const pid_t parent = ::getpid();
  const pid_t child = ::fork();
  if (child < 0) throw_errno("", "start a process");
  if (child == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (::getppid() != parent) ::_exit(1);
    ::setsid();
    ::dup2(Descriptor(::open("/dev/null", O_RDONLY | O_CLOEXEC)).get(), STDIN_FILENO);
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) ::dup2(words.writer.get(), stream);
    console.leave_terminal();
    to_parent_ = ::fcntl(news.writer.get(), F_DUPFD_CLOEXEC, 0);
    return std::nullopt;
  }

  news.writer.close();
  words.writer.close();
  const std::string folder = relay_until_detached(std::move(words.reader), std::move(news.reader));
  if (folder.empty()) {
    int status = 0;
    TEMP_FAILURE_RETRY(::waitpid(child, &status, 0));
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  }
  print_result(display_path(folder).string() + '\n');
  return 0;
}

void Detacher::detach(const std::filesystem::path& folder, bool goes_on, Console& console) const {
  if (goes_on) {
    warn_of_logind(console);
    console.print(fmt::format(
        "Detached. `gpurun logs -f {0}` follows the run, and `gpurun stop {0}` ends it.\n",
        shell_quote(display_path(folder).string())));
  }
  console.flush(kReaderTimeout);
  const Descriptor nowhere(::open("/dev/null", O_WRONLY | O_CLOEXEC));
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) ::dup2(nowhere.get(), stream);
  ::prctl(PR_SET_PDEATHSIG, 0);
  write_all(Descriptor(to_parent_).get(), folder.string(), "--detach");
}

}  // namespace gpurun
