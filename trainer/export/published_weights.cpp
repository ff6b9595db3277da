#include "trainer/export/published_weights.h"

#include "common/core/files.h"
#include "trainer/graph/ops/adapted_linear.h"

namespace gpurun {
namespace {

void undo_standardisation(const TargetInfo& target, const Slice& slice, std::span<float> values) {
  const std::int64_t width = slice.parameter->count() / target.outputs();
  const bool is_bias = slice.parameter->shape.size() == 1;
  std::int64_t at = slice.first;
  for (float& value : values) {
    const std::int64_t output = at++ / width;
    value = static_cast<float>(value * target.scale[output] + (is_bias ? target.mean[output] : 0));
  }
}

/// What LoRA adds to one weight matrix; nothing for a parameter without adapters.
class Adaptation {
 public:
  Adaptation(const StoredModel& model, const Parameter& weights) {
    const graph::Graph& graph = *model.network().graph;
    const auto whole = [&](const graph::ParameterRef& matrix) {
      std::vector<float> values(graph[matrix].count());
      model.read({&graph[matrix], 0, std::ssize(values)}, values);
      return values;
    };
    for (const graph::AdaptedLinear& op : graph.all<graph::AdaptedLinear>()) {
      if (graph[op.base.weights].name != weights.name) continue;
      op_ = op;
      down_ = whole(op.down);
      up_ = whole(op.up);
    }
  }

  void add_to(const Slice& slice, std::span<float> values) const {
    if (down_.empty()) return;
    const std::int64_t rank = op_.down.shape[0];
    const std::int64_t features = op_.down.shape[1];
    const std::int64_t columns = slice.parameter->shape[1];
    const float* up = up_.data();
    const float* down = down_.data();
    std::int64_t at = slice.first;
    for (float& value : values) {
      const std::int64_t unit = op_.base.transposed ? at % columns : at / columns;
      const std::int64_t feature = op_.base.transposed ? at / columns : at % columns;
      float sum = 0;
      for (std::int64_t r = 0; r < rank; ++r)
        sum += up[unit * rank + r] * down[r * features + feature];
      value += op_.gain * sum;
      ++at;
    }
  }

 private:
  graph::AdaptedLinear op_;
  std::vector<float> down_, up_;
};

}  // namespace

void write_published_weights(const StoredModel& model, const std::vector<PublishedTensor>& tensors,
                             const std::filesystem::path& path) {
  // PyTorch's batch norm also stores a count, which its arithmetic does not use.
  std::vector<TensorShape> shapes;
  for (const auto& [name, parameter] : tensors) {
    if (name.ends_with(".running_mean"))
      shapes.push_back({name.substr(0, name.rfind('.')) + ".num_batches_tracked", {}, "I64"});
  }
  const std::string counts(shapes.size() * sizeof(std::int64_t), '\0');
  for (const auto& [name, parameter] : tensors) shapes.push_back({name, parameter->shape});

  AtomicFile file(path);
  file.append(safetensors_header(shapes, {{"format", "pt"}}) + counts);
  std::vector<float> values;
  for (const auto& [name, parameter] : tensors) {
    const Adaptation adaptation(model, *parameter);
    for (const Slice& slice : slices_of(*parameter)) {
      values.resize(slice.count);
      model.read(slice, values);
      adaptation.add_to(slice, values);
      if (parameter->per_output && model.target().task == Task::regression)
        undo_standardisation(model.target(), slice, values);
      file.append({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)});
    }
  }
  file.commit();
}

}  // namespace gpurun
