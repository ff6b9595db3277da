// The calls of cuDNN that need a GPU.
#include <algorithm>

#include "tests/simulated_gpu/cudnn/descriptor.h"
#include "tests/simulated_gpu/driver/clock.h"
#include "tests/simulated_gpu/libraries/library.h"

using namespace gpurun::simulated;

namespace {

constexpr std::size_t kHandleBytes = 8 << 20;
constexpr std::size_t kWorkspaceAlignment = 16;
constexpr const char* kStale = "the handle is not a live one";

/// A plan's tensors, and then the workspace.
using Extents = std::vector<Extent>;

/// Fills in `extents` from the variant pack, and gives the rule that the pack breaks, if any.
std::string unpack(const Plan& plan, const Descriptor& pack, Extents& extents) {
  const auto ids = pack.list<std::int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const auto pointers = pack.list<const void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
  if (!std::ranges::is_permutation(ids, plan.tensors, {}, {}, &Plan::Tensor::id))
    return "the variant pack's ids are not those of the plan's tensors";
  for (const Plan::Tensor& tensor : plan.tensors)
    extents.push_back({pointers.at(std::ranges::find(ids, tensor.id) - ids.begin()), tensor.bytes});
  extents.push_back({pack.value<const void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE), plan.workspace});

  const std::size_t count = plan.tensors.size();
  const auto name = [&](std::size_t i) {
    return i == count ? "the workspace" : "tensor " + std::to_string(plan.tensors[i].id);
  };
  for (std::size_t i = 0; i < extents.size(); ++i) {
    const Extent& extent = extents[i];
    if (extent.bytes == 0) {
      if (i < count && is_device_memory(extent.start, 1))
        return name(i) + " is passed by value, but lies on the card";
      continue;
    }
    if (!is_device_memory(extent.start, extent.bytes)) {
      return name(i) + " (" + std::to_string(extent.bytes) +
             " bytes) is not within an allocation of the card";
    }
    const std::size_t alignment = i == count ? kWorkspaceAlignment : plan.tensors[i].alignment;
    if (!extent.aligned(alignment))
      return name(i) + " is not aligned to " + std::to_string(alignment) + " bytes";
  }
  for (std::size_t i = 0; i < count; ++i) {
    if (extents[i].overlaps(extents.back())) return name(i) + " overlaps the workspace";
    for (std::size_t other = 0; other < count; ++other) {
      if (other != i && plan.tensors[other].written && extents[i].overlaps(extents[other]))
        return name(i) + " overlaps the result";
    }
  }
  return "";
}

void* reach(const Extent& extent) {
  return extent.bytes == 0 ? nullptr : device_bytes(extent.start, extent.bytes);
}

Work convolution_work(const std::shared_ptr<const Plan>& plan, const Extents& extents) {
  return [=] {
    tally(plan->label);
    scribble(reach(extents.back()), plan->workspace);
    const Convolution& convolution = plan->convolution;
    const bool has_bias = plan->tensors.size() > Convolution::bias;
    convolution.run({reach(extents[Convolution::x]), reach(extents[Convolution::w]),
                     reach(extents[Convolution::y]),
                     has_bias ? reach(extents[Convolution::bias]) : nullptr});
    spend_time(plan->label, convolution.multiply_adds(), convolution.tf32);
    return Progress::done;
  };
}

Work fused_work(const std::shared_ptr<const Plan>& plan, const Extents& extents, bool wrong) {
  // What is passed by value is read during the call.
  std::vector<float> by_value(plan->tensors.size());
  for (std::size_t i = 0; i < by_value.size(); ++i) {
    if (extents[i].bytes == 0) by_value[i] = *static_cast<const float*>(extents[i].start);
  }
  return [=]() mutable {
    tally(plan->label);
    scribble(reach(extents.back()), plan->workspace);
    std::map<std::int64_t, void*> memory;
    for (std::size_t i = 0; i < by_value.size(); ++i)
      memory[plan->tensors[i].id] = extents[i].bytes == 0 ? &by_value[i] : reach(extents[i]);
    const std::string rule = plan->fusion->run(memory, wrong);
    if (rule.empty()) return Progress::done;
    report_broken_rule("cudnnBackendExecute", rule);
    return Progress::failed;
  };
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
std::size_t cudnnGetVersion() {
  enter_cudnn();
  // 9.10.2 is the last release with code for the cards before Turing.
  return cuda_major() >= 13 ? CUDNN_VERSION : 91002;
}

std::size_t cudnnGetCudartVersion() {
  enter_cudnn();
  return cuda_major() >= 13 ? 13000 : 12090;
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  enter_cudnn();
  if (!handle) return refuse(CUDNN_STATUS_BAD_PARAM, __func__, "the result's address is null");
  const Card* card = current_card();
  // The real library would quietly take the first card.
  if (!card) return refuse(CUDNN_STATUS_NOT_INITIALIZED, __func__, "no context is current");
  if (!driver_suffices()) return CUDNN_STATUS_NOT_INITIALIZED;
  if (card->major < 5) return CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH;
  if (charge(kHandleBytes) != CUDA_SUCCESS)
    return CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
  Handles<DnnHandle>::add({card}, handle);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  const auto owner = Handles<DnnHandle>::remove(handle);
  if (!owner) return refuse(CUDNN_STATUS_BAD_PARAM, __func__, kStale);
  refund(*owner->card, kHandleBytes);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  const auto owner = Handles<DnnHandle>::find(handle);
  if (!owner) return refuse(CUDNN_STATUS_BAD_PARAM, __func__, kStale);
  owner->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t execution_plan,
                                  cudnnBackendDescriptor_t variant_pack) {
  const auto invalid = [call = __func__](const std::string& rule) {
    return refuse(CUDNN_STATUS_BAD_PARAM, call, rule);
  };
  const auto owner = Handles<DnnHandle>::find(handle);
  const auto plan = Handles<Descriptor>::find(execution_plan);
  const auto pack = Handles<Descriptor>::find(variant_pack);
  if (!owner) return invalid(kStale);
  if (!plan || plan->type != CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR || !plan->finalized || !pack ||
      pack->type != CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR || !pack->finalized) {
    return invalid("it needs a plan and a variant pack, both live and finalised");
  }
  const Card& card = *owner->card;
  if (!current_card() || current_card()->index != card.index || plan->card->index != card.index) {
    return invalid("the handle, the plan and the current context are not of one card");
  }
  if (!plan->plan) {
    return refuse(
        CUDNN_STATUS_NOT_SUPPORTED, __func__,
        "only one two-dimensional convolution of float32 or bfloat16 tensors is simulated");
  }
  Extents extents;
  if (const std::string rule = unpack(*plan->plan, *pack, extents); !rule.empty())
    return invalid(rule);
  if (has_fault("bf16-fails") && plan->plan->bf16)
    return fail_with(CUDNN_STATUS_EXECUTION_FAILED, "the kernel could not be launched (simulated)");
  Work work = plan->plan->fusion
                  ? fused_work(plan->plan, extents, miscalculates(card, true, plan->plan->bf16))
                  : convolution_work(plan->plan, extents);
  // The real library plans for cards that it has no code for.
  if (!has_code_for(card) || enqueue(owner->stream, __func__, std::move(work)) != CUDA_SUCCESS) {
    return CUDNN_STATUS_EXECUTION_FAILED_CUDART;
  }
  return CUDNN_STATUS_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
