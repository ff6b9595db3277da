// cuDNN's descriptor calls. The real library judges and answers each; it is shown a description of
// the card wherever the caller gives a handle.
#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "tests/simulated_gpu/cudnn/descriptor.h"
#include "tests/simulated_gpu/cudnn/planner.h"
#include "tests/simulated_gpu/libraries/library.h"

using namespace gpurun::simulated;

namespace {

using Kind = PlannerCall::Kind;
using Descriptors = std::vector<std::shared_ptr<Descriptor>>;

constexpr const char* kStale = "a descriptor is not a live one";

thread_local std::string last_error;

/// Compiling takes seconds, and only shows that the real cuDNN can.
bool compiles_plans() { return std::getenv("GPURUN_SIMULATED_COMPILES") != nullptr; }

PlannerCall forward(const PlannerCall& call, const void* elements = nullptr,
                    void* answer = nullptr) {
  const PlannerCall reply = ask_planner(call, elements, answer);
  if (reply.status != CUDNN_STATUS_SUCCESS) last_error = reply.text;
  return reply;
}

std::size_t bytes_of(cudnnBackendAttributeType_t type, std::int64_t count, const void* elements) {
  if (!elements || count < 0) return 0;
  switch (type) {
    case CUDNN_TYPE_BOOLEAN:
    case CUDNN_TYPE_CHAR:
      return count;
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_DOUBLE:
    case CUDNN_TYPE_VOID_PTR:
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_BACKEND_DESCRIPTOR:
      return count * 8;
    case CUDNN_TYPE_FRACTION:
      return count * sizeof(cudnnFraction_t);
    default:
      return count * 4;
  }
}

/// Forwards a `set` or `get` whose elements are descriptors, which `parts` receives.
PlannerCall forward_descriptors(const char* name, PlannerCall call, const void* elements,
                                Descriptors& parts) {
  std::vector<cudnnBackendDescriptor_t> reals;
  for (std::size_t i = 0; i < call.bytes / sizeof(void*); ++i) {
    parts.push_back(Handles<Descriptor>::find(static_cast<void* const*>(elements)[i]));
    if (!parts.back()) return {.status = refuse(CUDNN_STATUS_BAD_PARAM, name, kStale)};
    reals.push_back(parts.back()->real);
  }
  return forward(call, static_cast<void*>(reals.data()), static_cast<void*>(reals.data()));
}

cudnnStatus_t set_handle(Descriptor& descriptor, cudnnBackendAttributeName_t name,
                         std::int64_t count, const void* elements) {
  const auto handle = count == 1 && elements
                          ? Handles<DnnHandle>::find(*static_cast<void* const*>(elements))
                          : nullptr;
  const bool belongs = descriptor.type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR
                           ? name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE
                           : descriptor.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR &&
                                 name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE;
  if (!handle || !belongs || descriptor.finalized) {
    return refuse(
        CUDNN_STATUS_BAD_PARAM, "cudnnBackendSetAttribute",
        "one live handle is set on an operation graph or a plan, before that is finalised");
  }
  descriptor.card = handle->card;
  descriptor.values[name] = {};
  return CUDNN_STATUS_SUCCESS;
}

/// Does what the handle would have done for a descriptor that is about to be finalised. A plan
/// whose engine compiles is made here.
cudnnStatus_t show_card(Descriptor& descriptor) {
  const auto lacks = [&](cudnnBackendAttributeName_t name) {
    return !descriptor.values.contains(name);
  };
  const bool is_plan = descriptor.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR;
  if ((descriptor.type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR &&
       lacks(CUDNN_ATTR_OPERATIONGRAPH_HANDLE)) ||
      (is_plan && lacks(CUDNN_ATTR_EXECUTION_PLAN_HANDLE))) {
    return refuse(CUDNN_STATUS_BAD_PARAM, "cudnnBackendFinalize",
                  "an operation graph or a plan needs a handle");
  }
  cudnnBackendAttributeName_t name = CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP;
  if (descriptor.type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) {
    name = CUDNN_ATTR_ENGINEHEUR_DEVICEPROP;
  } else if (descriptor.type == CUDNN_BACKEND_ENGINE_DESCRIPTOR) {
    name = CUDNN_ATTR_ENGINE_DEVICEPROP;
  } else if (!is_plan) {
    return CUDNN_STATUS_SUCCESS;
  }
  if (!descriptor.card || descriptor.finalized) return CUDNN_STATUS_SUCCESS;
  if (const Descriptor* configuration = descriptor.find(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)) {
    if (!Handles<Descriptor>::find(configuration)) {
      return refuse(CUDNN_STATUS_BAD_PARAM, "cudnnBackendFinalize",
                    "the plan's engine configuration was destroyed");
    }
    const Engine engine = engine_of(configuration->real);
    if (engine.compiles) descriptor.plan = read_fused_plan(descriptor);
    if (engine.compiles && !descriptor.plan)
      return CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING;
    if (engine.tensor_cores && has_fault("cudnn-no-tensor-cores"))
      return fail_with(CUDNN_STATUS_NOT_SUPPORTED,
                       "the engine does not\nsuit the card (simulated)");
  }
  cudnnBackendDescriptor_t properties = device_properties(*descriptor.card);
  return forward({Kind::set, descriptor.real, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                  sizeof properties},
                 static_cast<void*>(&properties))
      .status;
}

/// Whether a fault leaves a heuristic without results.
bool is_denied_plans(const Descriptor& heuristic) {
  if (has_fault("cudnn-no-fusion"))
    return heuristic.find(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH)->operations.size() > 1;
  if (!has_fault("cudnn-no-strides")) return has_fault("cudnn-no-plan");
  for (const auto name : {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC}) {
    if (const Descriptor* window = heuristic.find(name))
      return std::ranges::max(window->list<std::int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES)) >
             1;
  }
  return false;
}

}  // namespace

cudnnStatus_t gpurun::simulated::fail_with(cudnnStatus_t status, const std::string& reason) {
  last_error = reason;
  return status;
}

void gpurun::simulated::enter_cudnn() {
  if (!has_fault("cudnn-aborts")) return;
  std::fputs("Unable to load any of {libcudnn_graph.so.9, libcudnn_graph.so} (simulated)\n",
             stderr);
  std::abort();
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
const char* cudnnGetErrorString(cudnnStatus_t status) {
  enter_cudnn();
  static std::mutex mutex;
  static auto* const names =
      new std::map<cudnnStatus_t, std::string>;  // Callers keep the pointers.
  const std::scoped_lock lock(mutex);
  std::string& name = (*names)[status];
  if (name.empty()) name = ask_planner({.kind = Kind::explain, .name = status}).text;
  return name.c_str();
}

void cudnnGetLastErrorString(char* message, std::size_t room) {
  enter_cudnn();
  std::snprintf(message, room, "%s", last_error.c_str());
  last_error.clear();
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* handle) {
  enter_cudnn();
  if (!handle) return refuse(CUDNN_STATUS_BAD_PARAM, __func__, "the result's address is null");
  const PlannerCall reply = forward({.kind = Kind::create, .name = type});
  if (reply.status != CUDNN_STATUS_SUCCESS) return reply.status;
  Handles<Descriptor>::add({.type = type, .real = reply.descriptor}, handle);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t handle) {
  const auto descriptor = Handles<Descriptor>::remove(handle);
  if (handle && !descriptor) return refuse(CUDNN_STATUS_BAD_PARAM, __func__, kStale);
  return forward({Kind::destroy, descriptor ? descriptor->real : nullptr}).status;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, std::int64_t count,
                                       const void* elements) {
  const auto descriptor = Handles<Descriptor>::find(handle);
  if (!descriptor) return refuse(CUDNN_STATUS_BAD_PARAM, __func__, kStale);
  if (type == CUDNN_TYPE_HANDLE) return set_handle(*descriptor, name, count, elements);
  const PlannerCall call{
      Kind::set, descriptor->real, name, type, count, bytes_of(type, count, elements)};
  Descriptors parts;
  const PlannerCall reply = type == CUDNN_TYPE_BACKEND_DESCRIPTOR
                                ? forward_descriptors(__func__, call, elements, parts)
                                : forward(call, elements);
  if (reply.status != CUDNN_STATUS_SUCCESS) return reply.status;
  descriptor->values[name].assign(static_cast<const char*>(elements),
                                  static_cast<const char*>(elements) + call.bytes);
  const bool is_graph = name == CUDNN_ATTR_OPERATIONGRAPH_OPS;
  if (is_graph) descriptor->operations.assign(parts.begin(), parts.end());
  if (parts.size() == 1 || (is_graph && !parts.empty())) {
    descriptor->parts[name] = parts.front();
    if (!descriptor->card) descriptor->card = parts.front()->card;
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
  const auto descriptor = Handles<Descriptor>::find(handle);
  if (!descriptor) return refuse(CUDNN_STATUS_BAD_PARAM, __func__, kStale);
  cudnnStatus_t status = show_card(*descriptor);
  const bool is_fused = descriptor->plan != nullptr;
  if (status == CUDNN_STATUS_SUCCESS && (!is_fused || compiles_plans()))
    status = forward({Kind::finalize, descriptor->real}).status;
  if (status != CUDNN_STATUS_SUCCESS) return status;
  descriptor->finalized = true;
  if (descriptor->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR && !is_fused)
    descriptor->plan = read_plan(*descriptor);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t handle,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, std::int64_t requested,
                                       std::int64_t* count, void* elements) {
  const auto descriptor = Handles<Descriptor>::find(handle);
  if (!descriptor) return refuse(CUDNN_STATUS_BAD_PARAM, __func__, kStale);
  if (descriptor->plan && descriptor->plan->fusion && !compiles_plans() &&
      name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) {
    const Descriptor* configuration = descriptor->find(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
    return cudnnBackendGetAttribute(const_cast<Descriptor*>(configuration),
                                    CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE, type, requested, count,
                                    elements);
  }
  const PlannerCall call{Kind::get, descriptor->real, name,
                         type,      requested,        bytes_of(type, requested, elements)};
  Descriptors results;
  PlannerCall reply = type == CUDNN_TYPE_BACKEND_DESCRIPTOR
                          ? forward_descriptors(__func__, call, elements, results)
                          : forward(call, elements, elements);
  if (reply.status != CUDNN_STATUS_SUCCESS) return reply.status;
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS && is_denied_plans(*descriptor)) reply.count = 0;
  if (count) *count = reply.count;
  // A configuration or an engine that was filled in belongs to the same operation graph.
  results.resize(std::min<std::size_t>(results.size(), reply.count));
  for (const auto& result : results) {
    if (name != CUDNN_ATTR_ENGINEHEUR_RESULTS && name != CUDNN_ATTR_ENGINECFG_ENGINE) break;
    result->parts = descriptor->parts;
    result->card = descriptor->card;
  }
  return CUDNN_STATUS_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
