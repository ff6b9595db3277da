#include "trainer/model/builder.h"

namespace gpurun {

Value Builder::value(const Shape& shape, bool needs_gradient) {
  const DType dtype = shape.kind == ShapeKind::tokens ? DType::i32 : DType::f32;
  return {.id = tensor(pass_.rows * shape.height * shape.width * shape.channels, dtype),
          .shape = shape,
          .needs_gradient = needs_gradient};
}

Weight Builder::declare(Parameter parameter) {
  Weight weight{.value = tensor(parameter.count())};
  if (parameter.learned && pass_.training) weight.gradient = tensor(parameter.count());
  parameters_.emplace_back(std::move(parameter), weight);
  return weight;
}

void Builder::on_backward(const Value& output, std::function<void(TensorId)> step) {
  if (pass_.training && output.needs_gradient) tape_.emplace_back(output.id, std::move(step));
}

void Builder::add_gradient(const Value& value, TensorId gradient) {
  if (!value.needs_gradient) return;
  const auto [entry, first] = gradients_.try_emplace(value.id.index, gradient);
  if (first) return;
  const TensorId sum = like(value);
  emit(op::Activate{.x = gradient, .addend = entry->second, .y = sum});
  entry->second = sum;
}

void Builder::emit_backward() {
  for (; !tape_.empty(); tape_.pop_back()) {
    const auto& [output, step] = tape_.back();
    step(gradients_.at(output.index));
  }
}

}  // namespace gpurun
