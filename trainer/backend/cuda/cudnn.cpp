#include "trainer/backend/cuda/cudnn.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "trainer/backend/cuda/cudnn_descriptor.h"

namespace gpurun::cuda {
namespace {

enum TensorName : std::int64_t { kX = 1, kWeights, kY };

/// What cuDNN calls the parts of each pass, in the order of `ConvolutionPass::Result`.
struct PassNames {
  int kind, alpha, beta, convolution, x, weights, y;
};
constexpr std::array kPasses = {
    PassNames{kCUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
    PassNames{kCUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
    PassNames{kCUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
              kCUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
};

/// Axes are always given as N, C, H, W; the strides make them channels-last.
DnnDescriptor tensor(const CudnnApi& api, TensorName name, bool bf16, std::int64_t n,
                     std::int64_t c, std::int64_t h, std::int64_t w) {
  DnnDescriptor result(api, kCUDNN_BACKEND_TENSOR_DESCRIPTOR);
  result.set(kCUDNN_ATTR_TENSOR_DATA_TYPE, kCUDNN_TYPE_DATA_TYPE,
             {bf16 ? kCUDNN_DATA_BFLOAT16 : kCUDNN_DATA_FLOAT});
  result.set_integers(kCUDNN_ATTR_TENSOR_DIMENSIONS, {n, c, h, w});
  result.set_integers(kCUDNN_ATTR_TENSOR_STRIDES, {h * w * c, 1, w * c, c});
  result.set_integers(kCUDNN_ATTR_TENSOR_UNIQUE_ID, {name});
  result.set_integers(kCUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {16});  // Less rules out tensor cores.
  result.finalize();
  return result;
}

/// More engines take equal padding, so it is used wherever it gives the same outputs.
std::int64_t padding_after(const Slide& slide) {
  const std::int64_t room = slide.input + 2 * slide.pad - slide.size;
  return room >= 0 && room / slide.stride + 1 == slide.output ? slide.pad : slide.pad_after();
}

DnnDescriptor convolution(const CudnnApi& api, const Window& w) {
  DnnDescriptor result(api, kCUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  result.set(kCUDNN_ATTR_CONVOLUTION_COMP_TYPE, kCUDNN_TYPE_DATA_TYPE, {kCUDNN_DATA_FLOAT});
  result.set(kCUDNN_ATTR_CONVOLUTION_CONV_MODE, kCUDNN_TYPE_CONVOLUTION_MODE,
             {kCUDNN_CROSS_CORRELATION});
  result.set_integers(kCUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2});
  result.set_integers(kCUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {w.height.pad, w.width.pad});
  result.set_integers(kCUDNN_ATTR_CONVOLUTION_POST_PADDINGS,
                      {padding_after(w.height), padding_after(w.width)});
  result.set_integers(kCUDNN_ATTR_CONVOLUTION_DILATIONS, {1, 1});
  result.set_integers(kCUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {w.height.stride, w.width.stride});
  result.finalize();
  return result;
}

/// A pass as a graph of one operation, and all that is planned from it. Members go in reverse
/// order, so each outlives those that refer to it.
struct Planning {
  Planning(const CudnnApi& api, const ConvolutionPass& pass, const PassNames& names)
      : x(tensor(api, kX, pass.bf16, pass.window.rows, pass.window.channels,
                 pass.window.height.input, pass.window.width.input)),
        weights(tensor(api, kWeights, pass.bf16, pass.filters, pass.window.channels,
                       pass.window.height.size, pass.window.width.size)),
        y(tensor(api, kY, pass.bf16, pass.window.rows, pass.filters, pass.window.height.output,
                 pass.window.width.output)),
        geometry(convolution(api, pass.window)),
        operation(api, names.kind),
        graph(api, kCUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR),
        plan(api, kCUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR),
        memory(api, kCUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR) {
    operation.set(names.x, x);
    operation.set(names.weights, weights);
    operation.set(names.y, y);
    operation.set(names.convolution, geometry);
    operation.set(names.alpha, kCUDNN_TYPE_FLOAT, {1.0F});
    operation.set(names.beta, kCUDNN_TYPE_FLOAT, {pass.accumulate ? 1.0F : 0.0F});
  }

  DnnDescriptor x, weights, y, geometry, operation, graph;
  std::vector<DnnDescriptor> heuristics;
  std::vector<DnnDescriptor> configurations;
  DnnDescriptor plan, memory;
};

/// Lists cuDNN's engine configurations, best first. Its main heuristic can offer none, or only
/// large ones; its fallback list has always held a small, deterministic one.
void list_configurations(const CudnnApi& api, Planning& planning) {
  for (const int mode : {kCUDNN_HEUR_MODE_A, kCUDNN_HEUR_MODE_FALLBACK}) {
    DnnDescriptor& heuristic =
        planning.heuristics.emplace_back(api, kCUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristic.set(kCUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, planning.graph);
    heuristic.set(kCUDNN_ATTR_ENGINEHEUR_MODE, kCUDNN_TYPE_HEUR_MODE, {mode});
    if (!heuristic.try_finalize()) continue;
    for (DnnDescriptor& found : heuristic.descriptors(kCUDNN_ATTR_ENGINEHEUR_RESULTS,
                                                      kCUDNN_BACKEND_ENGINECFG_DESCRIPTOR)) {
      planning.configurations.push_back(std::move(found));
    }
  }
}

bool acceptable(const DnnDescriptor& configuration, bool tensor_cores, bool deterministic) {
  const DnnDescriptor engine =
      configuration.descriptor(kCUDNN_ATTR_ENGINECFG_ENGINE, kCUDNN_BACKEND_ENGINE_DESCRIPTOR);
  const auto ruled_out = [&](int note) {
    return note == kCUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
           note == kCUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
           (note == kCUDNN_NUMERICAL_NOTE_TENSOR_CORE && !tensor_cores) ||
           (note == kCUDNN_NUMERICAL_NOTE_NONDETERMINISTIC && deterministic);
  };
  // An engine that is compiled at run time needs NVRTC, and delays the first step by seconds.
  return std::ranges::none_of(
             engine.notes(kCUDNN_ATTR_ENGINE_NUMERICAL_NOTE, kCUDNN_TYPE_NUMERICAL_NOTE),
             ruled_out) &&
         std::ranges::count(
             engine.notes(kCUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, kCUDNN_TYPE_BEHAVIOR_NOTE),
             kCUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0;
}

}  // namespace

Cudnn::Cudnn(const CudaOptions& options, const Stream& stream)
    : api_(options.cudnn), tf32_(options.tf32), deterministic_(options.deterministic) {
  DnnHandle handle = nullptr;
  check_cudnn(api_, api_.cudnnCreate(&handle), "cudnnCreate");
  handle_ = {handle, {api_.cudnnDestroy}};
  check_cudnn(api_, api_.cudnnSetStream(handle, stream.get()), "cudnnSetStream");
}

std::optional<ConvolutionPlan> Cudnn::plan(const ConvolutionPass& pass, void* workspace,
                                           std::int64_t room,
                                           const std::function<bool(const Task&)>& works) const {
  const auto planning =
      std::make_shared<Planning>(api_, pass, kPasses.at(static_cast<std::size_t>(pass.result)));
  if (!planning->operation.try_finalize()) return std::nullopt;
  planning->graph.set(kCUDNN_ATTR_OPERATIONGRAPH_OPS, planning->operation);
  planning->graph.set(kCUDNN_ATTR_OPERATIONGRAPH_HANDLE, kCUDNN_TYPE_HANDLE, {handle_.get()});
  if (!planning->graph.try_finalize()) return std::nullopt;
  list_configurations(api_, *planning);
  DnnDescriptor& memory = planning->memory;
  memory.set_integers(kCUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {kX, kWeights, kY});
  memory.set<void*>(kCUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, kCUDNN_TYPE_VOID_PTR,
                    {pass.x, pass.weights, pass.y});
  memory.set<void*>(kCUDNN_ATTR_VARIANT_PACK_WORKSPACE, kCUDNN_TYPE_VOID_PTR, {workspace});
  memory.finalize();

  for (const DnnDescriptor& configuration : planning->configurations) {
    if (!acceptable(configuration, tf32_ || pass.bf16, deterministic_)) continue;
    DnnDescriptor plan(api_, kCUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan.set(kCUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
    plan.set(kCUDNN_ATTR_EXECUTION_PLAN_HANDLE, kCUDNN_TYPE_HANDLE, {handle_.get()});
    if (!plan.try_finalize()) continue;
    const std::int64_t bytes = plan.integer(kCUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
    if (bytes < 0 || bytes > room) continue;

    planning->plan = std::move(plan);
    const auto execute = [this, planning] {
      check_cudnn(
          api_,
          api_.cudnnBackendExecute(handle_.get(), planning->plan.get(), planning->memory.get()),
          "cudnnBackendExecute");
    };
    if (works(execute)) return ConvolutionPlan{.task = execute, .workspace_bytes = bytes};
  }
  return std::nullopt;
}

}  // namespace gpurun::cuda
