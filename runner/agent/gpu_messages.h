#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/protocol/fields.h"
#include "runner/agent/agent_messages.h"
#include "runner/devices/gpu_survey.h"
#include "runner/launch/process_spec.h"
#include "runner/lease/gpu_lease.h"

// What the supervisor and an agent say to each other about GPUs. An agent that is not asked
// touches no GPU and loads no driver.
namespace gpurun {

/// Asks for a survey, which the agent answers with one Surveyed. It may be sent as soon as the
/// agent has been started, before its AgentHello, so that the survey overlaps other work; and
/// again, to the same agent or a new one, whenever no workers run. A new request replaces one that
/// is still being answered.
///
/// The agent holds the survey's deadlines, and sends a KeepAlive every `kHeartbeatInterval` until
/// it has answered. So wait for as long as frames arrive.
struct SurveyRequest {
  static constexpr std::string_view kKind = "survey_request";
  /// The list in `resources.gpus`, as `names_gpu` reads it; empty for all. No other GPU is opened.
  /// An entry that names no GPU is passed over: the plan reports it.
  std::vector<std::string> only;
  std::vector<EnvVariable> environment;  ///< The job's `env`.
  bool convolutions = true;              ///< If not, cuDNN is neither sought nor missed.
  bool collectives = true;               ///< If not, the same for NCCL.
  bool links = false;  ///< Whether to try a sum between the GPUs. gpurun's own workers do that.
  /// The precisions to try beside fp32, on the GPUs that have them.
  bool tf32 = true;
  bool bf16 = true;
  bool attention = false;  ///< Whether to try it too, which can take seconds with cuDNN.
  /// Only the GPUs of the agent's lease are tested. If `take.most` is not 0, it first leases so
  /// many as are open at once, those with the most room first. A lessee that `only_tests` gives
  /// them back afterwards.
  GpuCount take;
  Lessee lessee;
};

struct Surveyed {
  static constexpr std::string_view kKind = "surveyed";
  GpuSurvey survey;
};

/// Asks whether it is the run's turn, and keeps its place in the queue until the next survey, or
/// until KeepGpus. The place lapses unless this is repeated every few seconds, so that a run that
/// is suspended or cut off holds nobody up. Answered with Turn.
struct AskForTurn {
  static constexpr std::string_view kKind = "ask_for_turn";
  Lessee lessee;
  std::vector<std::string> uuids;   ///< Those that would do, best first. No other stays held.
  std::vector<std::string> filled;  ///< Those that would do if other programs left them.
  GpuCount count;
  bool takes = false;   ///< If not, it holds nothing afterwards.
  bool yields = false;  ///< As in `Claim::Kind`.
  /// Its turn has not come while it lacks a GPU that `is_about_to_open`.
  bool is_patient = false;
};

struct Turn {
  static constexpr std::string_view kKind = "turn";
  bool has_come = false;
  bool is_near = false;  ///< It is only for patience that it has not.
  std::vector<std::string> held;
  std::vector<std::string> tenants;  ///< For each of `uuids`, as in `Gpu`.
};

/// Gives up all other GPUs, and the place in the queue.
struct KeepGpus {
  static constexpr std::string_view kKind = "keep_gpus";
  std::vector<std::string> uuids;
};

/// Asks the agent to send Sampled for these GPUs: at once, then about once a second until it ends.
/// It replaces an earlier one. Where NVML is missing or hangs, nothing comes.
struct SampleRequest {
  static constexpr std::string_view kKind = "sample_request";
  std::vector<std::string> uuids;
  std::vector<EnvVariable> environment;  ///< The job's `env`.
  /// Also whether the agent's own descendants are on them, and more often at first.
  bool own = false;
};

struct Sampled {
  static constexpr std::string_view kKind = "sampled";
  std::vector<GpuSample> samples;  ///< A GPU that NVML does not know is left out.
};

GPURUN_FIELDS(GpuLibrary, path, version);
GPURUN_FIELDS(Gpu, index, uuid, name, bus_id, capability, multiprocessors, clock_khz, total_bytes,
              free_bytes, cpus, kernels, cublas, cudnn, holders, obstacle, mask_entry, held, spare,
              busy, tenants, used_bytes, miscomputes);
GPURUN_FIELDS(LibraryNotice, library, uuids, notice);
GPURUN_FIELDS(GpuSample, uuid, use, used_bytes, temperature, throttles, own_bytes, strangers);
GPURUN_FIELDS(GpuCount, least, most);
GPURUN_FIELDS(Lessee, scope, run, ticket, runs_per_gpu, pid, within, only_tests);
GPURUN_FIELDS(SurveyRequest, only, environment, convolutions, collectives, links, tf32, bf16,
              attention, take, lessee);
GPURUN_FIELDS(AskForTurn, lessee, uuids, filled, count, takes, yields, is_patient);
GPURUN_FIELDS(Turn, has_come, is_near, held, tenants);
GPURUN_FIELDS(KeepGpus, uuids);

inline void describe(Fields fields, Surveyed& surveyed) {
  GpuSurvey& survey = surveyed.survey;
  fields("driver", survey.driver);
  fields("driver_cuda", survey.driver_cuda);
  fields("obstacles", survey.obstacles);
  fields("notices", survey.notices);
  fields("losses", survey.losses);
  fields("visible", survey.visible);
  fields("gpus", survey.gpus);
  fields("nccl", survey.nccl);
  fields("library_notices", survey.library_notices);
  fields("link_failures", survey.link_failures);
  fields("in_bus_order", survey.in_bus_order);
}

inline void describe(Fields fields, SampleRequest& request) {
  fields("uuids", request.uuids);
  fields("own", request.own);
  fields("environment", request.environment);
}

GPURUN_FIELDS(Sampled, samples);

}  // namespace gpurun
