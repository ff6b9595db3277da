#include "runner/agent/agent_messages.h"

namespace gpurun {

// `Fields` finds the parts' functions by their argument's namespace, which rules out an unnamed
// one.

static void describe(Fields fields, NumaNode& node) {
  fields("cpus", node.cpus);
  fields("cores", node.cores);
}

static void describe(Fields fields, Mpirun& mpirun) {
  fields("path", mpirun.path);
  fields("uses_orte", mpirun.uses_orte);
}

static void describe(Fields fields, Host& host) {
  fields("name", host.name);
  fields("cpu_name", host.cpu_name);
  fields("nodes", host.nodes);
  fields("cpu_quota", host.cpu_quota);
  fields("available_bytes", host.available_bytes);
  fields("mpirun", host.mpirun);
}

void describe(Fields fields, Variable& variable) {
  fields("name", variable.name);
  fields("value", variable.value);
  fields("yields", variable.yields);
}

void describe(Fields fields, Greeting& greeting) {
  fields("version", greeting.version);
  fields("host", greeting.host);
  fields("gpurun", greeting.site.gpurun);
  fields("scratch", greeting.site.scratch);
}

void describe(Fields fields, Start& start) {
  fields("words", start.command.words);
  fields("environment", start.command.environment);
  fields("rank", start.command.rank);
  fields("patience_ms", start.patience_ms);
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
