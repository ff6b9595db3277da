#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runner/launch/process_spec.h"

namespace gpurun {

/// How a process ended: by a signal, or else with a code.
struct ExitStatus {
  int code = 0;
  int signal = 0;

  /// As a shell would give it.
  [[nodiscard]] int shell_code() const { return signal != 0 ? 128 + signal : code; }
  bool operator==(const ExitStatus&) const = default;
};

/// Sole owner of a child process. One that still runs at the end is killed.
class Child {
 public:
  struct Options {
    /// The descriptors that become its standard streams; a negative one is inherited.
    int input = -1;
    int output = -1;
    int errors = -1;
    bool own_session = false;  ///< Out of reach of the terminal's Ctrl-C and hang-up.
    bool dies_with_parent = true;
    /// Start it with the stop signals blocked. Slurm and systemd signal every process of a job, and
    /// mpirun would answer by killing the ranks before they have saved.
    bool blocks_stop_signals = false;
    bool own_group = false;  ///< Out of the terminal's reach too, but SIGTSTP can still stop it.
    std::filesystem::path folder;  ///< To start in; empty for this process's.
  };

  /// Throws an Error of `Fault::missing_resource` if the program cannot be started.
  Child(const ProcessSpec& command, const Options& options);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  /// All that have an owner in this process and have not been seen to end.
  [[nodiscard]] static std::vector<pid_t> all();

  [[nodiscard]] pid_t pid() const { return pid_; }
  /// How it ended, or nothing while it runs. Never waits.
  [[nodiscard]] std::optional<ExitStatus> status();
  /// The same, after waiting at most `timeout` for it to end.
  [[nodiscard]] std::optional<ExitStatus> wait(std::chrono::milliseconds timeout);

 private:
  pid_t pid_ = -1;
  std::optional<ExitStatus> status_;
};

/// What a short command printed, without the white space at its end.
struct CapturedOutput {
  std::optional<int> code;  ///< As a shell would give it; empty if it was killed for being late.
  std::string output;
  std::string errors;
};

/// Runs a program, which may be found through PATH, with `input` as its standard input.
[[nodiscard]] CapturedOutput run_and_capture(ProcessSpec command, std::chrono::seconds timeout,
                                             std::string_view input = {},
                                             const std::filesystem::path& folder = {});

}  // namespace gpurun
