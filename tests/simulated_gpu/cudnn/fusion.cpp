#include "tests/simulated_gpu/cudnn/fusion.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "tests/simulated_gpu/cudnn/descriptor.h"

namespace gpurun::simulated {
namespace {

using Values = Fusion::Values;
using Place = std::array<std::int64_t, 4>;

constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
/// A kernel multiplies whole tiles. What lies in them beyond a batch's own k must be finite.
constexpr std::int64_t kTile = 64;

/// A tensor's values, row-major.
struct Array {
  const Fusion::Tensor* tensor = nullptr;
  Values values;

  [[nodiscard]] std::int64_t size(int axis) const { return tensor->operand.sizes[axis]; }
  /// Of the line that stands for line `at` of `larger`, which it is broadcast to or reduced from.
  /// Along the second axis, neighbours may share one.
  [[nodiscard]] std::int64_t line_for(const Place& at, const Array& larger) const {
    const auto index = [&](int axis) { return at[axis] * size(axis) / larger.size(axis); };
    return ((index(0) * size(1) + index(1)) * size(2) + index(2)) * size(3);
  }
  template <typename Visit>
  void for_each_line(const Visit& visit) const {
    for (std::int64_t line = 0; line < size(0) * size(1) * size(2); ++line)
      visit(Place{line / size(2) / size(1), line / size(2) % size(1), line % size(2), 0},
            line * size(3));
  }
};
using Inputs = std::vector<const Array*>;

float to_bfloat16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return std::isnan(value) ? value
                           : std::bit_cast<float>((bits + 0x7fff + (bits >> 16 & 1)) & ~0xffffU);
}

std::optional<float> pointwise(int mode, float x, float b, float t, std::int64_t index) {
  switch (mode) {
    case CUDNN_POINTWISE_ADD:
      return x + b;
    case CUDNN_POINTWISE_SUB:
      return x - b;
    case CUDNN_POINTWISE_MUL:
      return x * b;
    case CUDNN_POINTWISE_DIV:
      return x / b;
    case CUDNN_POINTWISE_EXP:
      return std::exp(x);
    case CUDNN_POINTWISE_LOG:
      return std::log(x);
    case CUDNN_POINTWISE_CMP_GE:
      return x >= b;
    case CUDNN_POINTWISE_CMP_LT:
      return x < b;
    case CUDNN_POINTWISE_LOGICAL_AND:
      return x != 0 && b != 0;
    case CUDNN_POINTWISE_GEN_INDEX:
      return static_cast<float>(index);
    case CUDNN_POINTWISE_BINARY_SELECT:
      return t != 0 ? x : b;
    default:
      return std::nullopt;
  }
}

void apply(const Fusion::Step& step, const Inputs& inputs, Array& y) {
  y.for_each_line([&](Place at, std::int64_t start) {
    const float absent = 0;
    std::array<const float*, 3> lines = {&absent, &absent, &absent};
    std::array<std::int64_t, 3> steps{};
    for (std::size_t i = 0; i < lines.size(); ++i) {
      if (!inputs[i]) continue;
      lines[i] = &inputs[i]->values[inputs[i]->line_for(at, y)];
      steps[i] = inputs[i]->size(3) > 1 ? 1 : 0;
    }
    for (const std::int64_t columns = y.size(3); at[3] < columns; ++at[3]) {
      const auto input = [&](int i) { return lines[i][at[3] * steps[i]]; };
      y.values[start + at[3]] =
          pointwise(step.mode, input(0), input(1), input(2), at[step.axis]).value_or(kNaN);
    }
  });
}

void reduce(int mode, const Array& x, Array& y) {
  const bool adds = mode == CUDNN_REDUCE_TENSOR_ADD;
  std::ranges::fill(y.values, adds ? 0 : -std::numeric_limits<float>::infinity());
  x.for_each_line([&](const Place& at, std::int64_t start) {
    float* line = &y.values[y.line_for(at, x)];
    const std::int64_t step = y.size(3) > 1 ? 1 : 0;
    for (std::int64_t i = 0; i < x.size(3); ++i, line += step)
      *line = adds ? *line + x.values[start + i] : std::max(*line, x.values[start + i]);
  });
}

/// The same memory, seen through other sizes and strides.
void reshape(const Array& x, Array& y) {
  const auto visit = [](const Array& array, const auto& use) {
    const std::vector<std::int64_t>& strides = array.tensor->operand.strides;
    array.for_each_line([&](const Place& at, std::int64_t start) {
      const std::int64_t line =
          std::inner_product(at.begin(), at.end(), strides.begin(), std::int64_t{0});
      for (std::int64_t i = 0; i < array.size(3); ++i) use(start + i, line + i * strides[3]);
    });
  };
  Values memory(x.tensor->operand.bytes(), kNaN);
  visit(x, [&](std::int64_t i, std::int64_t place) { memory[place] = x.values[i]; });
  visit(y, [&](std::int64_t i, std::int64_t place) { y.values[i] = memory.at(place); });
}

/// Beyond a batch's own m and n, a virtual result is zero, and a stored one undefined. False if one
/// of a batch's sizes is out of range.
bool multiply(const Inputs& inputs, Array& c) {
  Array a = *inputs[0];
  Array b = *inputs[1];
  for (Array* factor : {&a, &b})
    std::ranges::transform(factor->values, factor->values.begin(), to_bfloat16);
  std::ranges::fill(c.values, c.tensor->is_virtual ? 0 : kNaN);
  bool sound = true;
  c.for_each_line([&](const Place& at, std::int64_t start) {
    const auto own = [&](int input, std::int64_t whole) {
      const auto size =
          inputs[input] ? static_cast<std::int64_t>(inputs[input]->values.at(at[0])) : whole;
      sound &= size >= 1 && size <= whole;
      return size;
    };
    const std::int64_t m = own(2, c.size(2));
    const std::int64_t n = own(3, c.size(3));
    const std::int64_t k = std::min((own(4, a.size(3)) + kTile - 1) / kTile * kTile, a.size(3));
    if (!sound || at[2] >= m) return;
    const std::span<float> sums(&c.values[start], n);
    const float* factors = &a.values[a.line_for(at, c)];
    const float* lines = &b.values[b.line_for({at[0], at[1], 0, 0}, c)];
    std::ranges::fill(sums, 0);
    for (std::int64_t i = 0; i < k; ++i) add_multiple(sums, factors[i], lines + i * b.size(3));
  });
  return sound;
}

/// The attributes of one kind of operation.
struct StepNames {
  cudnnBackendDescriptorType_t type;
  Fusion::Kind kind;
  cudnnBackendAttributeName_t result;
  std::vector<cudnnBackendAttributeName_t> inputs;
};

const StepNames* names_of(const Descriptor& operation) {
  using enum Fusion::Kind;
  static const std::array<StepNames, 4> all = {
      {{CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR,
        matmul,
        CUDNN_ATTR_OPERATION_MATMUL_CDESC,
        {CUDNN_ATTR_OPERATION_MATMUL_ADESC, CUDNN_ATTR_OPERATION_MATMUL_BDESC,
         CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC,
         CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC,
         CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC}},
       {CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR,
        pointwise,
        CUDNN_ATTR_OPERATION_POINTWISE_YDESC,
        {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
         CUDNN_ATTR_OPERATION_POINTWISE_TDESC}},
       {CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR,
        reduction,
        CUDNN_ATTR_OPERATION_REDUCTION_YDESC,
        {CUDNN_ATTR_OPERATION_REDUCTION_XDESC}},
       {CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR,
        reshape,
        CUDNN_ATTR_OPERATION_RESHAPE_YDESC,
        {CUDNN_ATTR_OPERATION_RESHAPE_XDESC}}}};
  const auto* found = std::ranges::find(all, operation.type, &StepNames::type);
  return found == all.end() ? nullptr : found;
}

/// False if it is not one that is simulated.
bool read_mode(const Descriptor& operation, Fusion::Step& step) {
  if (const Descriptor* function = operation.find(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR)) {
    step.mode = function->value<int>(CUDNN_ATTR_POINTWISE_MODE);
    step.axis = function->value<std::int64_t>(CUDNN_ATTR_POINTWISE_AXIS);
    return pointwise(step.mode, 1, 1, 1, 0).has_value();
  }
  if (const Descriptor* function = operation.find(CUDNN_ATTR_OPERATION_REDUCTION_DESC)) {
    step.mode = function->value<int>(CUDNN_ATTR_REDUCTION_OPERATOR);
    return step.mode == CUDNN_REDUCE_TENSOR_ADD || step.mode == CUDNN_REDUCE_TENSOR_MAX;
  }
  return true;
}

Values load(const Fusion::Tensor& tensor, const void* memory) {
  if (tensor.by_value) return {*static_cast<const float*>(memory)};
  Values values = tensor.operand.read(memory);
  if (!tensor.integers) return values;
  for (float& value : values) value = static_cast<float>(std::bit_cast<std::int32_t>(value));
  return values;
}

}  // namespace

std::shared_ptr<const Fusion> Fusion::read(const Descriptor& graph) {
  Fusion fusion;
  bool simulated = true;
  const auto note = [&](const Descriptor* tensor, bool written) -> std::optional<std::int64_t> {
    if (!tensor) return std::nullopt;
    const auto type = tensor->value<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE);
    const Tensor read{
        .operand = {type == CUDNN_DATA_BFLOAT16 ? Element::bfloat16 : Element::float32,
                    tensor->list<std::int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS),
                    tensor->list<std::int64_t>(CUDNN_ATTR_TENSOR_STRIDES)},
        .integers = type == CUDNN_DATA_INT32,
        .is_virtual = tensor->value<char>(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0,
        .by_value = tensor->value<char>(CUDNN_ATTR_TENSOR_IS_BY_VALUE) != 0,
        .written = written,
        .alignment = tensor->value<std::int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)};
    const auto id = tensor->value<std::int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID);
    const bool is_new = fusion.tensors_.emplace(id, read).second;
    const bool in_order = written ? is_new : !is_new || !read.is_virtual;
    const bool known_type =
        type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_BFLOAT16 || read.integers || read.is_virtual;
    simulated &= in_order && known_type && read.operand.sizes.size() == 4 &&
                 !tensor->find(CUDNN_ATTR_TENSOR_RAGGED_OFFSET_DESC);
    return id;
  };
  for (const auto& operation : graph.operations) {
    const StepNames* names = names_of(*operation);
    if (!names) return nullptr;
    Step step{.kind = names->kind};
    for (const auto name : names->inputs) step.inputs.push_back(note(operation->find(name), false));
    step.result = note(operation->find(names->result), true).value_or(0);
    simulated &= read_mode(*operation, step);
    fusion.steps_.push_back(std::move(step));
  }
  return simulated ? std::make_shared<const Fusion>(std::move(fusion)) : nullptr;
}

int Fusion::matmuls() const {
  return static_cast<int>(std::ranges::count(steps_, Kind::matmul, &Step::kind));
}

std::string Fusion::run(const std::map<std::int64_t, void*>& memory, bool wrong) const {
  std::map<std::int64_t, Array> arrays;
  for (const auto& [id, tensor] : tensors_) {
    arrays[id] = {&tensor,
                  tensor.written ? Values(tensor.operand.count()) : load(tensor, memory.at(id))};
  }
  for (const Step& step : steps_) {
    Inputs inputs;
    for (const auto& id : step.inputs) inputs.push_back(id ? &arrays.at(*id) : nullptr);
    Array& result = arrays.at(step.result);
    if (step.kind == Kind::pointwise) apply(step, inputs, result);
    if (step.kind == Kind::reduction) reduce(step.mode, *inputs[0], result);
    if (step.kind == Kind::reshape) reshape(*inputs[0], result);
    if (step.kind == Kind::matmul && !multiply(inputs, result))
      return "a batch's own size is below 1, or beyond its tensor";
    const Tensor& tensor = *result.tensor;
    for (float& value : result.values) {
      if (wrong && !tensor.is_virtual) value *= 1.25F;
      if (tensor.operand.element == Element::bfloat16) value = to_bfloat16(value);
    }
    if (!tensor.is_virtual) tensor.operand.write(result.values, memory.at(step.result));
  }
  return "";
}

}  // namespace gpurun::simulated
