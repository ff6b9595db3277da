#include "runner/agent/agent_messages.h"

namespace gpurun {

// `Fields` finds the parts' functions by their argument's namespace, which rules out an unnamed
// one.

static void describe(Fields fields, NumaNode& node) {
  fields("cpus", node.cpus);
  fields("cores", node.cores);
}

static void describe(Fields fields, Interface& interface) {
  std::int64_t address = interface.address;
  fields("name", interface.name);
  fields("address", address);
  fields("prefix", interface.prefix);
  interface.address = static_cast<std::uint32_t>(address);
}

void describe(Fields fields, Command& command) {
  fields("words", command.words);
  fields("environment", command.environment);
  fields("unset", command.unset);
  fields("rank", command.rank);
}

static void describe(Fields fields, Host& host) {
  fields("name", host.name);
  fields("cpu_name", host.cpu_name);
  fields("nodes", host.nodes);
  fields("cpu_quota", host.cpu_quota);
  fields("available_bytes", host.available_bytes);
  fields("mpirun", host.mpirun);
  fields("interfaces", host.interfaces);
}

void describe(Fields fields, Variable& variable) {
  fields("name", variable.name);
  fields("value", variable.value);
  fields("yields", variable.yields);
}

void describe(Fields fields, AgentHello& hello) {
  fields("version", hello.version);
  fields("host", hello.host);
  fields("gpurun", hello.site.gpurun);
  fields("scratch", hello.site.scratch);
  fields("ssh_connection", hello.ssh_connection);
}

void describe(Fields fields, StartTrainers& start) {
  fields("first", start.launch.first);
  fields("trainers", start.launch.trainers);
  fields("daemon", start.launch.daemon);
  fields("patience_ms", start.timeout_ms);
}

void describe(Fields fields, RunTrainer& run) { fields("command", run.command); }

void describe(Fields fields, MpirunRelay& relay) {
  fields("host", relay.host);
  fields("shell", relay.shell);
  fields("script", relay.script);
}

void describe(Fields fields, Signalled& signalled) { fields("signal", signalled.signal); }

void describe(Fields fields, Output& output) { fields.payload(output.text); }

void describe(Fields fields, Exited& exited) {
  fields("code", exited.status.code);
  fields("signal", exited.status.signal);
  fields("out_of_memory", exited.out_of_memory);
  fields("memory_limit", exited.memory_limit);
}

}  // namespace gpurun
