#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runner/agent/agent_messages.h"
#include "runner/launch/command_launch.h"

// What the supervisor and an agent say to each other about a job's `command`. Its workers'
// starts, standard output and ends come as Hello, Output and Exited.
namespace gpurun {

/// Asks whether the workers could start. Answered with CommandChecked, or with the agent's failure.
struct CheckCommand {
  static constexpr std::string_view kKind = "inspect";
  CommandLaunch launch;
};

struct CommandChecked {
  static constexpr std::string_view kKind = "inspected";
  std::string program;                        ///< Its path.
  std::optional<std::int64_t> shared_memory;  ///< The size of /dev/shm.
};

/// Asks for a TCP port that stays this agent's. Answered with PortReserved.
struct ReservePort {
  static constexpr std::string_view kKind = "claim_port";
  int wish = 0;  ///< It is taken if it is free.
};

struct PortReserved {
  static constexpr std::string_view kKind = "port_claimed";
  int port = 0;
};

/// Sent before StartCommand if the supervisor's standard output and error are one terminal or
/// file. Each worker then gets one pipe for both, which keeps their order, and all comes as Output.
struct JoinStreams {
  static constexpr std::string_view kKind = "join_streams";
};

struct StartCommand {
  static constexpr std::string_view kKind = "start_program";
  CommandLaunch launch;
  std::optional<std::int64_t> timeout_ms;  ///< As in StartTrainers.
  bool activity = false;                   ///< Whether to send WorkerActivity.
};

/// With a rank, for that worker's own process. Without, it tells each one's group to stop.
struct SendSignal {
  static constexpr std::string_view kKind = "send_signal";
  int signal = 0;
};

/// While it holds, the workers' output is not read, so that they wait for its slow reader.
struct Throttle {
  static constexpr std::string_view kKind = "throttle";
  bool holds = false;
};

/// What a worker wrote to its standard error.
struct ErrorOutput {
  static constexpr std::string_view kKind = "error_output";
  std::string text;
};

/// What a worker and the processes below it have done since its last WorkerActivity.
struct WorkerActivity {
  static constexpr std::string_view kKind = "vitals";
  bool busy = false;     ///< They have used CPU time.
  bool stopped = false;  ///< One of them is stopped, as by SIGSTOP.
};

GPURUN_FIELDS(SnapshotFile, path, bytes, mode, modified);
GPURUN_FIELDS(CommandLaunch, workers, workdir, logs, search_path, input, snapshot, snapshot_files,
              cpus);
GPURUN_FIELDS(CheckCommand, launch);
GPURUN_FIELDS(CommandChecked, program, shared_memory);
GPURUN_FIELDS(ReservePort, wish);
GPURUN_FIELDS(PortReserved, port);
GPURUN_FIELDS(StartCommand, launch, timeout_ms, activity);
GPURUN_FIELDS(SendSignal, signal);
GPURUN_FIELDS(Throttle, holds);

inline void describe(Fields fields, ErrorOutput& output) { fields.payload(output.text); }

GPURUN_FIELDS(WorkerActivity, busy, stopped);

}  // namespace gpurun
