#include "runner/report/program_events.h"

#include <nlohmann/json.hpp>

#include "common/core/json.h"

namespace gpurun {

std::string event_line(const EndEvent& event) {
  const Json metadata = {{"run_id", event.run_id},
                         {"global_rank", event.rank ? Json(*event.rank) : Json()},
                         {"group_rank", event.node},
                         {"worker_id", event.pid ? Json(std::to_string(*event.pid)) : Json()},
                         {"role", event.role},
                         {"hostname", event.host},
                         {"state", event.state},
                         {"exit_code", event.exit_code},
                         {"total_run_time", static_cast<std::int64_t>(event.seconds)},
                         {"agent_restarts", event.restarts}};
  const Json line = {{"name", "torchelastic.worker.status." + std::string(event.state)},
                     {"source", event.rank ? "WORKER" : "AGENT"},
                     {"metadata", metadata}};
  return line.dump(-1, ' ', true, Json::error_handler_t::replace) + '\n';
}

}  // namespace gpurun
