#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runner/agent/agent_messages.h"
#include "runner/launch/program_command.h"

// What the supervisor and an agent say to each other about a user's own program. Its workers'
// starts, standard output and ends come as Hello, Output and Exited.
namespace gpurun {

/// Asks whether the workers could start. Answered with Inspected, or with the agent's failure.
struct Inspect {
  static constexpr std::string_view kKind = "inspect";
  ProgramLaunch launch;
};

struct Inspected {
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

/// Sent before StartProgram if the supervisor's standard output and error are one terminal or
/// file. Each worker then gets one pipe for both, which keeps their order, and all comes as Output.
struct JoinStreams {
  static constexpr std::string_view kKind = "join_streams";
};

struct StartProgram {
  static constexpr std::string_view kKind = "start_program";
  ProgramLaunch launch;
  std::optional<std::int64_t> patience_ms;  ///< As in Start.
  bool vitals = false;                      ///< Whether to send them.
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

/// What a worker and the processes below it have done since its last Vitals.
struct Vitals {
  static constexpr std::string_view kKind = "vitals";
  bool busy = false;     ///< They have used CPU time.
  bool stopped = false;  ///< One of them is stopped, as by SIGSTOP.
};

void describe(Fields fields, Inspect& inspect);
void describe(Fields fields, Inspected& inspected);
void describe(Fields fields, ReservePort& claim);
void describe(Fields fields, PortReserved& claimed);
void describe(Fields fields, StartProgram& start);
void describe(Fields fields, SendSignal& order);
void describe(Fields fields, Throttle& throttle);
void describe(Fields fields, ErrorOutput& output);
void describe(Fields fields, Vitals& vitals);

}  // namespace gpurun
