#include "runner/agent/program_messages.h"

namespace gpurun {

// `Fields` finds these by their argument's namespace, which rules out an unnamed one.
static void describe(Fields fields, SnapshotFile& file) {
  fields("path", file.path);
  fields("bytes", file.bytes);
  fields("mode", file.mode);
  fields("modified", file.modified);
}

static void describe(Fields fields, ProgramLaunch& launch) {
  fields("workers", launch.workers);
  fields("workdir", launch.workdir);
  fields("logs", launch.logs);
  fields("search_path", launch.search_path);
  fields("input", launch.input);
  fields("snapshot", launch.snapshot);
  fields("snapshot_files", launch.snapshot_files);
  fields("cpus", launch.cpus);
}

void describe(Fields fields, Inspect& inspect) { fields("launch", inspect.launch); }

void describe(Fields fields, Inspected& inspected) {
  fields("program", inspected.program);
  fields("shared_memory", inspected.shared_memory);
}

void describe(Fields fields, ReservePort& claim) { fields("wish", claim.wish); }

void describe(Fields fields, PortReserved& claimed) { fields("port", claimed.port); }

void describe(Fields fields, StartProgram& start) {
  fields("launch", start.launch);
  fields("patience_ms", start.patience_ms);
  fields("vitals", start.vitals);
}

void describe(Fields fields, SendSignal& order) { fields("signal", order.signal); }

void describe(Fields fields, Throttle& throttle) { fields("holds", throttle.holds); }

void describe(Fields fields, ErrorOutput& output) { fields.payload(output.text); }

void describe(Fields fields, Vitals& vitals) {
  fields("busy", vitals.busy);
  fields("stopped", vitals.stopped);
}

}  // namespace gpurun
