#include "trainer/backend/cuda/cudnn.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <future>
#include <map>
#include <utility>
#include <vector>

namespace gpurun::cuda {
namespace {

/// "engine 48 k2=3 k5=1", with the knobs by their numbers, as in cuDNN's own logs.
std::string name_of(const DnnDescriptor& configuration, const DnnDescriptor& engine) {
  std::map<int, std::int64_t> knobs;
  for (const DnnDescriptor& knob : configuration.descriptors(
           kCUDNN_ATTR_ENGINECFG_KNOB_CHOICES, kCUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR)) {
    knobs[knob.value<int>(kCUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, kCUDNN_TYPE_KNOB_TYPE)] =
        knob.integer(kCUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE);
  }
  std::string name = fmt::format("engine {}", engine.integer(kCUDNN_ATTR_ENGINE_GLOBAL_INDEX));
  for (const auto& [type, value] : knobs) name += fmt::format(" k{}={}", type, value);
  return name;
}

/// A plan, and what it refers to.
struct ExecutionPlan {
  std::shared_ptr<DnnGraph> graph;
  DnnDescriptor plan;
};

/// Its copies share one plan, or one refusal. The plan's workspace lies behind `other_bytes`.
std::function<PlannedAlgorithm()> planned_once(std::function<PlannedAlgorithm()> plan,
                                               std::int64_t other_bytes) {
  const auto make = [plan = std::move(plan), other_bytes] {
    PlannedAlgorithm planned = plan();
    planned.workspace_bytes += other_bytes;
    return planned;
  };
  return [result = std::async(std::launch::deferred, make).share()] { return result.get(); };
}

}  // namespace

Cudnn::Cudnn(const CudaOptions& options, const Stream& stream)
    : api_(options.cudnn), tf32_(options.tf32) {
  DnnHandle handle = nullptr;
  check_cudnn(api_, api_.cudnnCreate(&handle), "cudnnCreate");
  handle_ = {handle, {api_.cudnnDestroy}};
  check_cudnn(api_, api_.cudnnSetStream(handle, stream.get()), "cudnnSetStream");
}

Candidates Cudnn::list(const ConvolutionPass& pass, void* workspace) const {
  return collect([&](std::vector<Algorithm>& algorithms) {
    const auto graph = std::make_shared<DnnGraph>(api_);
    add_convolution(*graph, pass);
    graph->finish(handle_.get(), workspace);
    add_algorithms(graph, {.tensor_cores = tf32_ || pass.bf16}, algorithms);
  });
}

Candidates Cudnn::list(const PaddedAttention& attention, std::byte* workspace) const {
  const auto [known, is_new] = attentions_.try_emplace({attention, workspace});
  Candidates& candidates = known->second;
  if (!is_new) return candidates;
  candidates = collect([&](std::vector<Algorithm>& algorithms) {
    const auto graph = std::make_shared<DnnGraph>(api_);
    add_attention(*graph, attention, workspace);
    graph->finish(handle_.get(), workspace + attention.bytes());
    add_algorithms(graph, {.tensor_cores = true, .compiling = true}, algorithms);
  });
  if (candidates.algorithms.empty() && candidates.refusal.empty())
    candidates.refusal = "it has no engine for that, or does not find NVRTC to compile one";
  for (Algorithm& algorithm : candidates.algorithms)
    algorithm.plan = planned_once(std::move(algorithm.plan), attention.bytes());
  return candidates;
}

void Cudnn::add_algorithms(const std::shared_ptr<DnnGraph>& graph, Allowed allowed,
                           std::vector<Algorithm>& algorithms) const {
  const auto add = [&](int mode) {
    for (const DnnDescriptor* configuration : graph->configurations(mode)) {
      if (auto algorithm = algorithm_of(graph, *configuration, allowed))
        algorithms.push_back(std::move(*algorithm));
    }
  };
  // The main heuristic can fail, or offer only large plans. For convolutions the fallback list has
  // always held a small, deterministic one.
  try {
    add(kCUDNN_HEUR_MODE_A);
  } catch (const Error&) {
    add(kCUDNN_HEUR_MODE_FALLBACK);
    throw;
  }
  add(kCUDNN_HEUR_MODE_FALLBACK);
}

std::optional<Algorithm> Cudnn::algorithm_of(const std::shared_ptr<DnnGraph>& graph,
                                             const DnnDescriptor& configuration,
                                             Allowed allowed) const {
  const DnnDescriptor engine =
      configuration.descriptor(kCUDNN_ATTR_ENGINECFG_ENGINE, kCUDNN_BACKEND_ENGINE_DESCRIPTOR);
  const std::vector<int> notes =
      engine.notes(kCUDNN_ATTR_ENGINE_NUMERICAL_NOTE, kCUDNN_TYPE_NUMERICAL_NOTE);
  const auto noted = [&](int note) { return std::ranges::count(notes, note) > 0; };
  // An engine that is compiled at run time needs NVRTC, and delays the first step by seconds.
  const bool compiles =
      std::ranges::count(engine.notes(kCUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, kCUDNN_TYPE_BEHAVIOR_NOTE),
                         kCUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0;
  if ((compiles && !allowed.compiling) || noted(kCUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) ||
      noted(kCUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION) ||
      (noted(kCUDNN_NUMERICAL_NOTE_TENSOR_CORE) && !allowed.tensor_cores)) {
    return std::nullopt;
  }
  return Algorithm{.name = name_of(configuration, engine),
                   .tensor_cores = noted(kCUDNN_NUMERICAL_NOTE_TENSOR_CORE),
                   .deterministic = !noted(kCUDNN_NUMERICAL_NOTE_NONDETERMINISTIC),
                   .plan = [this, graph, &configuration] { return plan(graph, configuration); }};
}

PlannedAlgorithm Cudnn::plan(const std::shared_ptr<DnnGraph>& graph,
                             const DnnDescriptor& configuration) const {
  const auto ready = std::make_shared<ExecutionPlan>(
      ExecutionPlan{graph, DnnDescriptor(api_, kCUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)});
  ready->plan.set(kCUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
  ready->plan.set(kCUDNN_ATTR_EXECUTION_PLAN_HANDLE, kCUDNN_TYPE_HANDLE, {handle_.get()});
  ready->plan.finalize();
  const std::int64_t bytes = ready->plan.integer(kCUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
  if (bytes < 0) throw Error({.cause = "its workspace has a negative size"});
  const auto execute = [this, ready] {
    check_cudnn(api_,
                api_.cudnnBackendExecute(handle_.get(), ready->plan.get(),
                                         ready->graph->variant_pack().get()),
                "cudnnBackendExecute");
  };
  return {.task = execute, .workspace_bytes = bytes};
}

}  // namespace gpurun::cuda
