#pragma once

#include <cudnn_graph.h>

#include <cstring>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tests/simulated_gpu/cudnn/convolution.h"
#include "tests/simulated_gpu/cudnn/fusion.h"
#include "tests/simulated_gpu/host/host.h"

namespace gpurun::simulated {

/// What a cudnnHandle_t holds.
struct DnnHandle {
  const Card* card = nullptr;
  cudaStream_t stream = nullptr;
};

/// A finalised execution plan, with all that running it takes.
struct Plan {
  /// One that the variant pack must give.
  struct Tensor {
    std::int64_t id = 0, alignment = 0;
    std::size_t bytes = 0;  // 0 if it is passed by value.
    bool written = false;
  };

  Convolution convolution;
  std::shared_ptr<const Fusion> fusion;  // In its place.
  std::vector<Tensor> tensors;           // A convolution's are by `Convolution::Role`.
  bool bf16 = false;
  std::size_t workspace = 0;
  std::string label;  // Its name in the record.
};

/// A descriptor of the real cuDNN, and a copy of every attribute that the real cuDNN accepted.
struct Descriptor {
  cudnnBackendDescriptorType_t type{};
  cudnnBackendDescriptor_t real = nullptr;
  bool finalized = false;
  const Card* card = nullptr;  // That of the handle set on it or on one of its parts.
  std::map<cudnnBackendAttributeName_t, std::vector<char>> values;
  std::map<cudnnBackendAttributeName_t, std::shared_ptr<const Descriptor>> parts;
  std::vector<std::shared_ptr<const Descriptor>> operations;  // Of an operation graph.
  std::shared_ptr<const Plan> plan;  // Of a finalised execution plan that can be simulated.

  template <typename T>
  [[nodiscard]] std::vector<T> list(cudnnBackendAttributeName_t name) const {
    const auto found = values.find(name);
    if (found == values.end() || found->second.empty()) return {};
    std::vector<T> result(found->second.size() / sizeof(T));
    std::memcpy(static_cast<void*>(result.data()), found->second.data(), result.size() * sizeof(T));
    return result;
  }

  template <typename T>
  [[nodiscard]] T value(cudnnBackendAttributeName_t name, T otherwise = {}) const {
    const std::vector<T> all = list<T>(name);
    return all.empty() ? otherwise : all.front();
  }

  /// The part of that name, at any depth; null if there is none.
  [[nodiscard]] const Descriptor* find(cudnnBackendAttributeName_t name) const;
};

/// Begins every call that can be a process's first: a broken installation aborts there.
void enter_cudnn();

/// The real cuDNN's description of a card, which stands in for a handle while it plans.
[[nodiscard]] cudnnBackendDescriptor_t device_properties(const Card& card);

/// What the real cuDNN notes about the engine of a configuration.
struct Engine {
  std::int64_t index = 0;
  bool tensor_cores = false;
  bool deterministic = true;
  bool compiles = false;  // Its kernel, at run time.
};

[[nodiscard]] Engine engine_of(cudnnBackendDescriptor_t configuration);

/// Leaves a text for cudnnGetLastErrorString.
cudnnStatus_t fail_with(cudnnStatus_t status, const std::string& reason);

/// For a plan that is ready to be finalised, and whose engine compiles. The real cuDNN has accepted
/// its configuration and knows its workspace, but has not compiled it. Null unless it is a
/// `Fusion`.
[[nodiscard]] std::shared_ptr<const Plan> read_fused_plan(const Descriptor& plan);

/// Null unless the finalised plan is one two-dimensional convolution of float32 or bfloat16
/// tensors, perhaps followed by a bias and ReLU.
[[nodiscard]] std::shared_ptr<const Plan> read_plan(const Descriptor& plan);

}  // namespace gpurun::simulated
