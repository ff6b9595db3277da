#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/protocol/fields.h"
#include "runner/devices/gpu_sample.h"
#include "runner/devices/gpu_survey.h"
#include "runner/launch/command.h"

// What the supervisor and an agent say to each other about GPUs. An agent that is not asked
// touches no GPU and loads no driver.
namespace gpurun {

/// Asks for a survey, which the agent answers with one Surveyed. It may be sent as soon as the
/// agent has been started, before its AgentHello, so that the survey overlaps other work; and
/// again, to the same agent or a new one, whenever no workers run. A new request replaces one that
/// is still being answered.
///
/// The agent holds the survey's deadlines, and sends a KeepAlive every `kPulse` until it has
/// answered. So wait for as long as frames arrive.
struct SurveyRequest {
  static constexpr std::string_view kKind = "survey_request";
  /// The list in `resources.gpus`, as `names_gpu` reads it; empty for all. No other GPU is opened.
  /// An entry that names no GPU is passed over: the plan reports it.
  std::vector<std::string> only;
  std::vector<Variable> environment;  ///< The job's `env`.
  bool convolutions = true;           ///< If not, cuDNN is neither sought nor missed.
  bool collectives = true;            ///< If not, the same for NCCL.
  bool links = false;  ///< Whether to try a sum between the GPUs. gpurun's own workers do that.
  /// The precisions to try beside fp32, on the GPUs that have them.
  bool tf32 = true;
  bool bf16 = true;
};

struct Surveyed {
  static constexpr std::string_view kKind = "surveyed";
  GpuSurvey survey;
};

/// Asks the agent to send Sampled for these GPUs: at once, then about once a second until it ends.
/// Send it with StartTrainers. Where NVML is missing or hangs, nothing comes.
struct SampleRequest {
  static constexpr std::string_view kKind = "sample_request";
  std::vector<std::string> uuids;
  std::vector<Variable> environment;  ///< The job's `env`.
  /// Also whether the agent's own descendants are on them, and more often at first.
  bool own = false;
};

struct Sampled {
  static constexpr std::string_view kKind = "sampled";
  std::vector<GpuSample> samples;  ///< A GPU that NVML does not know is left out.
};

void describe(Fields fields, SurveyRequest& request);
void describe(Fields fields, Surveyed& surveyed);
void describe(Fields fields, SampleRequest& request);
void describe(Fields fields, Sampled& sampled);

}  // namespace gpurun
