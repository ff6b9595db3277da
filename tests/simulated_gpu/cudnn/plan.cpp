// What the stand-in itself asks of the real cuDNN.
#include <algorithm>
#include <mutex>

#include "tests/simulated_gpu/cudnn/descriptor.h"
#include "tests/simulated_gpu/cudnn/planner.h"
#include "tests/simulated_gpu/libraries/library.h"

namespace gpurun::simulated {
namespace {

using Kind = PlannerCall::Kind;

/// The attributes of one kind of operation.
struct PassNames {
  cudnnBackendDescriptorType_t type;
  Pass pass;
  const char* label;
  std::array<cudnnBackendAttributeName_t, 3> tensors;  // By `Convolution::Role`.
  cudnnBackendAttributeName_t window, alpha, beta;
};

#define NAMES(PASS, X, W, Y)                                                                     \
  {CUDNN_ATTR_OPERATION_CONVOLUTION_##PASS##_##X, CUDNN_ATTR_OPERATION_CONVOLUTION_##PASS##_##W, \
   CUDNN_ATTR_OPERATION_CONVOLUTION_##PASS##_##Y},                                               \
      CUDNN_ATTR_OPERATION_CONVOLUTION_##PASS##_CONV_DESC,                                       \
      CUDNN_ATTR_OPERATION_CONVOLUTION_##PASS##_ALPHA,                                           \
      CUDNN_ATTR_OPERATION_CONVOLUTION_##PASS##_BETA
constexpr PassNames kPasses[] = {
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, Pass::forward, "forward",
     NAMES(FORWARD, X, W, Y)},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, Pass::backward_data,
     "backward_data", NAMES(BWD_DATA, DX, W, DY)},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR, Pass::backward_filter,
     "backward_filter", NAMES(BWD_FILTER, X, DW, DY)}};
#undef NAMES

template <typename T>
std::vector<T> get(cudnnBackendDescriptor_t real, cudnnBackendAttributeName_t name,
                   cudnnBackendAttributeType_t type, std::vector<T> room) {
  const PlannerCall answer =
      ask_planner({Kind::get, real, name, type, std::ssize(room), room.size() * sizeof(T)},
                  static_cast<void*>(room.data()), static_cast<void*>(room.data()));
  room.resize(answer.status == CUDNN_STATUS_SUCCESS ? answer.count : 0);
  return room;
}

/// In the form in which cuDNN serialises a device. Clocks and cache only steer its heuristics.
std::string describe(const Card& card) {
  const bool hopper = card.major >= 9;
  const bool ampere = card.major == 8;
  const auto field = [](const char* key, std::size_t value) {
    return std::string("\"") + key + "\":" + std::to_string(value) + ",";
  };
  return "{" + field("deviceVer", card.major * 100 + card.minor * 10) +
         field("multiProcessorCount", card.multiprocessors) + field("totalGlobalMem", card.memory) +
         field("maxSharedMemoryPerBlockOptin", hopper   ? 232448
                                               : ampere ? 101376
                                                        : 49152) +
         field("reservedSharedMemoryPerBlock", card.major >= 8 ? 1024 : 0) +
         field("maxCtasPerSM", ampere ? 16 : 32) + field("maxThreadsPerSM", ampere ? 1536 : 2048) +
         field("smClockRateKHz", hopper ? 1980000 : 1777000) +
         field("memClockRateKHz", hopper ? 2619000 : 7501000) +
         field("l2CacheSize", hopper ? 50 << 20 : 2 << 20) +
         R"("warpSize":32,"maxSharedMemoryPerBlock":49152,"maxRegistersPerSM":65536,)"
         R"("maxThreadsPerBlock":1024,"regsPerBlock":65536,"maxBlockSize":[1024,1024,64],)"
         R"("maxGridSize":[2147483647,65535,65535],"supportCoopLaunch":1,"pciDeviceId":0,)"
         R"("isTccDriver":0,"cudaDeviceId":0,"driverVer":13000,"deviceName":")" +
         card.name + "\"}";
}

/// [N, C, H, W], the order of every descriptor, as [N, H, W, C].
std::vector<std::int64_t> channels_last(const std::vector<std::int64_t>& axes) {
  return {axes[0], axes[2], axes[3], axes[1]};
}

std::string shape(const std::vector<std::int64_t>& sizes) {
  std::string text;
  for (const std::int64_t size : sizes) text += (text.empty() ? "" : "x") + std::to_string(size);
  return text;
}

/// Alpha and beta may be given in either precision.
float scalar(const Descriptor& operation, cudnnBackendAttributeName_t name, float otherwise) {
  if (operation.list<char>(name).size() != sizeof(double)) return operation.value(name, otherwise);
  return static_cast<float>(operation.value<double>(name));
}

std::int64_t id_of(const Descriptor* tensor) {
  return tensor ? tensor->value<std::int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID) : -1;
}

/// Follows a graph's operations after its first, and notes them in `tensors` and `convolution`.
/// False unless they are a bias and then perhaps a ReLU, each on a virtual tensor.
bool read_epilogue(const Descriptor& graph, std::vector<const Descriptor*>& tensors,
                   Convolution& convolution) {
  for (std::size_t i = 1; i < graph.operations.size(); ++i) {
    const Descriptor& operation = *graph.operations[i];
    const Descriptor* function = operation.find(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
    const Descriptor* input = operation.find(CUDNN_ATTR_OPERATION_POINTWISE_XDESC);
    if (i > 2 || !function || id_of(input) != id_of(tensors[Convolution::y]) ||
        input->value<char>(CUDNN_ATTR_TENSOR_IS_VIRTUAL) == 0 ||
        function->value<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE) !=
            (i == 1 ? CUDNN_POINTWISE_ADD : CUDNN_POINTWISE_RELU_FWD)) {
      return false;
    }
    if (i == 1) tensors.push_back(operation.find(CUDNN_ATTR_OPERATION_POINTWISE_BDESC));
    convolution.relu = i == 2;
    tensors[Convolution::y] = operation.find(CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
  }
  return true;
}

const Descriptor& graph_of(const Descriptor& plan) {
  const Descriptor* graph = plan.find(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
  return graph ? *graph : *plan.find(CUDNN_ATTR_ENGINE_OPERATION_GRAPH);
}

std::string label_of(const std::string& pass, const Engine& engine, std::size_t workspace) {
  return "cudnnPlan:pass=" + pass + ":engine=" + std::to_string(engine.index) +
         ":tensor_cores=" + (engine.tensor_cores ? "1" : "0") +
         ":deterministic=" + (engine.deterministic ? "1" : "0") +
         ":workspace=" + std::to_string(workspace);
}

}  // namespace

const Descriptor* Descriptor::find(cudnnBackendAttributeName_t name) const {
  for (const auto& [key, part] : parts) {
    if (const Descriptor* found = key == name ? part.get() : part->find(name)) return found;
  }
  return nullptr;
}

cudnnBackendDescriptor_t device_properties(const Card& card) {
  static std::mutex mutex;
  static std::map<int, cudnnBackendDescriptor_t> described;
  const std::scoped_lock lock(mutex);
  cudnnBackendDescriptor_t& real = described[card.index];
  if (real) return real;
  real =
      ask_planner({.kind = Kind::create, .name = CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR}).descriptor;
  const std::string json = describe(card);
  ask_planner({Kind::set, real, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
               std::ssize(json) + 1, json.size() + 1},
              json.c_str());
  ask_planner({Kind::finalize, real});
  return real;
}

Engine engine_of(cudnnBackendDescriptor_t configuration) {
  auto* const real =
      ask_planner({.kind = Kind::create, .name = CUDNN_BACKEND_ENGINE_DESCRIPTOR}).descriptor;
  get(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::vector{real});
  const auto index =
      get(real, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, std::vector<std::int64_t>(1));
  const auto numerics = get(real, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                            std::vector<int>(CUDNN_NUMERICAL_NOTE_TYPE_COUNT));
  const auto behaviour = get(real, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                             std::vector<int>(CUDNN_BEHAVIOR_NOTE_TYPE_COUNT));
  ask_planner({Kind::destroy, real});
  return {.index = index.empty() ? -1 : index.front(),
          .tensor_cores = std::ranges::count(numerics, CUDNN_NUMERICAL_NOTE_TENSOR_CORE) > 0,
          .deterministic = std::ranges::count(numerics, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) == 0,
          .compiles = std::ranges::count(behaviour, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0};
}

std::shared_ptr<const Plan> read_fused_plan(const Descriptor& plan) {
  Plan result{.fusion = Fusion::read(graph_of(plan))};
  auto* const configuration = plan.find(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)->real;
  const auto workspace = get(configuration, CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE, CUDNN_TYPE_INT64,
                             std::vector<std::size_t>(1));
  if (!result.fusion || workspace.empty()) return nullptr;
  for (const auto& [id, tensor] : result.fusion->tensors()) {
    if (tensor.is_virtual) continue;
    result.tensors.push_back(
        {id, tensor.alignment, tensor.by_value ? 0 : tensor.operand.bytes(), tensor.written});
    result.bf16 |= tensor.operand.element == Element::bfloat16;
  }
  result.workspace = workspace.front();
  result.label = label_of("fused:matmuls=" + std::to_string(result.fusion->matmuls()),
                          engine_of(configuration), result.workspace);
  return std::make_shared<const Plan>(std::move(result));
}

std::shared_ptr<const Plan> read_plan(const Descriptor& plan) {
  const Descriptor* operation = plan.find(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  if (!operation || !plan.card) return nullptr;
  const auto* names = std::ranges::find(kPasses, operation->type, &PassNames::type);
  if (names == std::end(kPasses)) return nullptr;

  Plan result;
  Convolution& convolution = result.convolution;
  std::vector<const Descriptor*> tensors;
  tensors.reserve(names->tensors.size());
  for (const auto name : names->tensors) tensors.push_back(operation->find(name));
  if (!read_epilogue(graph_of(plan), tensors, convolution)) return nullptr;
  for (std::size_t role = 0; role < tensors.size(); ++role) {
    const Descriptor& tensor = *tensors[role];
    const auto sizes = tensor.list<std::int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS);
    const auto type = tensor.value<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE);
    if (sizes.size() != 4 || (type != CUDNN_DATA_FLOAT && type != CUDNN_DATA_BFLOAT16))
      return nullptr;
    convolution.tensors.push_back(
        {type == CUDNN_DATA_FLOAT ? Element::float32 : Element::bfloat16, channels_last(sizes),
         channels_last(tensor.list<std::int64_t>(CUDNN_ATTR_TENSOR_STRIDES))});
    result.tensors.push_back({id_of(&tensor),
                              tensor.value<std::int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT),
                              convolution.tensors.back().bytes()});
    result.label += std::string(":") + "xwyb"[role] + "=" + shape(sizes);
  }
  if (tensors.size() > Convolution::bias &&
      convolution.tensors[Convolution::bias].sizes !=
          std::vector<std::int64_t>{1, 1, 1, convolution.tensors[Convolution::y].sizes[3]}) {
    return nullptr;
  }
  if (convolution.relu) result.label += ":relu=1";
  const Descriptor& window = *operation->find(names->window);
  using Pair = std::array<std::int64_t, 2>;
  const Engine engine = engine_of(plan.find(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)->real);
  convolution.pass = names->pass;
  result.tensors[convolution.result()].written = true;
  convolution.padding = window.value<Pair>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
  convolution.stride = window.value<Pair>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
  convolution.dilation = window.value<Pair>(CUDNN_ATTR_CONVOLUTION_DILATIONS);
  convolution.flipped =
      window.value<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CONVOLUTION;
  convolution.alpha = scalar(*operation, names->alpha, 1);
  convolution.beta = scalar(*operation, names->beta, 0);
  convolution.tf32 = engine.tensor_cores;
  convolution.deterministic = engine.deterministic;
  convolution.first_term = engine.index;
  const bool bf16 = convolution.tensors[Convolution::x].element == Element::bfloat16;
  convolution.wrong = miscalculates(*plan.card, engine.tensor_cores, bf16) ||
                      (names->pass != Pass::forward && has_fault("wrong-backward"));
  result.workspace = get(plan.real, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64,
                         std::vector<std::size_t>(1))
                         .at(0);
  result.bf16 = bf16;
  if (bf16) result.label += ":bf16";
  result.label = label_of(names->label + result.label, engine, result.workspace);
  return std::make_shared<const Plan>(std::move(result));
}

}  // namespace gpurun::simulated
