#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/core/notice.h"
#include "common/protocol/messages.h"
#include "runner/devices/host.h"
#include "runner/launch/child.h"
#include "runner/launch/trainer_launch.h"

// What the supervisor and an agent say to each other, beside the workers' messages that the agent
// relays. The agent opens with AgentHello, and reports its own errors as Failed.
namespace gpurun {

struct AgentHello {
  static constexpr std::string_view kKind = "greeting";
  std::string version;
  Host host;
  HostPaths site;
  std::string
      ssh_connection;  ///< `$SSH_CONNECTION`: the client's address and port, then the server's.
};

struct StartTrainers {
  static constexpr std::string_view kKind = "start";
  HostLaunch launch;
  /// The supervisor's silence after which the agent ends everything; empty for no limit.
  std::optional<std::int64_t> timeout_ms;
};

/// A rank wrapper asks its agent what to run, and is answered with RunTrainer.
struct AskForTrainer {
  static constexpr std::string_view kKind = "keep";
};

struct RunTrainer {
  static constexpr std::string_view kKind = "run";
  ProcessSpec command;
};

/// What mpirun would run on another host through ssh. It goes by the supervisor to that agent.
struct MpirunRelay {
  static constexpr std::string_view kKind = "relay";
  std::string host;   ///< `mpi_name`
  std::string shell;  ///< The one that mpirun wrote it for.
  std::string script;
};

/// Either side's sign of life.
struct KeepAlive {
  static constexpr std::string_view kKind = "pulse";
};

/// The agent ends all that it has started, as if it were ending itself, and begins again with a new
/// AgentHello. Only its lease stays, so no other run gets the GPUs between two attempts.
struct StartOver {
  static constexpr std::string_view kKind = "start_over";
};

/// Suspends the workers, as Ctrl-Z does, until the supervisor speaks again.
struct Suspend {
  static constexpr std::string_view kKind = "suspend";
};

/// The agent was told to end. That is a request to stop the run, which the supervisor carries out.
struct Signalled {
  static constexpr std::string_view kKind = "signalled";
  int signal = 0;
};

/// What a worker, or with no rank their launcher, wrote to its standard output and error.
struct Output {
  static constexpr std::string_view kKind = "output";
  std::string text;
};

/// A worker, or with no rank their launcher, has ended. It comes after all that the process said.
struct Exited {
  static constexpr std::string_view kKind = "exited";
  ExitStatus status;
  bool out_of_memory = false;                ///< The kernel's memory killer ended it.
  std::optional<std::int64_t> memory_limit;  ///< The cgroup's, if so.
};

GPURUN_FIELDS(NumaNode, cpus, cores);

inline void describe(Fields fields, NetworkInterface& interface) {
  std::int64_t address = interface.address;
  fields("name", interface.name);
  fields("address", address);
  fields("prefix", interface.prefix);
  interface.address = static_cast<std::uint32_t>(address);
}

GPURUN_FIELDS(ProcessSpec, words, environment, unset, rank);

inline void describe(Fields fields, Host& host) {
  fields("name", host.name);
  fields("cpu_name", host.cpu_name);
  fields("multiplies_bf16", host.multiplies_bf16);
  fields("nodes", host.nodes);
  fields("cpu_quota", host.cpu_quota);
  fields("available_bytes", host.available_bytes);
  fields("mpirun", host.mpirun);
  fields("interfaces", host.interfaces);
}

GPURUN_FIELDS(EnvVariable, name, value, is_default);

inline void describe(Fields fields, AgentHello& hello) {
  fields("version", hello.version);
  fields("host", hello.host);
  fields("gpurun", hello.site.gpurun);
  fields("scratch", hello.site.scratch);
  fields("ssh_connection", hello.ssh_connection);
}

inline void describe(Fields fields, StartTrainers& start) {
  fields("first", start.launch.first);
  fields("trainers", start.launch.trainers);
  fields("daemon", start.launch.daemon);
  fields("patience_ms", start.timeout_ms);
}

GPURUN_FIELDS(RunTrainer, command);
GPURUN_FIELDS(MpirunRelay, host, shell, script);
GPURUN_FIELDS(Signalled, signal);

inline void describe(Fields fields, Output& output) { fields.payload(output.text); }

inline void describe(Fields fields, Exited& exited) {
  fields("code", exited.status.code);
  fields("signal", exited.status.signal);
  fields("out_of_memory", exited.out_of_memory);
  fields("memory_limit", exited.memory_limit);
}

}  // namespace gpurun
