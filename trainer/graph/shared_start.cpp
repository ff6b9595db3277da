#include "trainer/graph/shared_start.h"

namespace gpurun::graph {

TensorId SharedStart::whole_tensor(const Shape& shape) const {
  if (shared_ == 0) return to_.tensor(shape);
  return to_.tensor(Tensor{.count = to_.options().tokens * shape.channels});
}

TensorId SharedStart::expand(TensorId x, const Shape& shape) const {
  if (shared_ == 0) return x;
  const std::int64_t width = shape.channels;
  const TensorId slots = to_.places(op::LoadTokens::Part::slot);
  const TensorId whole = whole_tensor(shape);
  to_.emit(op::CopyRows{to_.options().tokens, width, {x, 0, width, slots}, {whole, 0, width}});
  return whole;
}

TensorId SharedStart::contract(TensorId whole, const Shape& shape) const {
  if (shared_ == 0) return whole;
  const std::int64_t width = shape.channels;
  const TensorId indices = to_.places(op::LoadTokens::Part::index);
  const TensorId y = to_.tensor(shape);
  to_.emit(op::CopyRows{to_.cells(shape), width, {whole, 0, width, indices}, {y, 0, width}});
  return y;
}

TensorId SharedStart::expand_backward(TensorId dwhole, const Shape& shape) const {
  if (shared_ == 0) return dwhole;
  const TensorId dx = contract(dwhole, shape);
  const std::int64_t rows = to_.options().rows;
  const std::int64_t width = shared_ * shape.channels;
  const TensorId starts = to_.tensor(Shape{.channels = width});
  const TensorId sum = to_.tensor(Tensor{.count = width, .stays_float32 = true});
  to_.emit(op::CopyRows{
      rows, width, {dwhole, 0, shape.channels, to_.offsets(shape)}, {starts, 0, width}});
  to_.emit(op::ColumnSum{rows, width, false, starts, sum});
  to_.emit(op::CopyRows{1, width, {sum}, {dx}});
  return dx;
}

TensorId SharedStart::contract_backward(TensorId dy, const Shape& shape) const {
  if (shared_ == 0) return dy;
  const std::int64_t width = shape.channels;
  const TensorId indices = to_.places(op::LoadTokens::Part::index);
  const TensorId dwhole = whole_tensor(shape);
  to_.emit(op::Zero{dwhole});
  to_.emit(op::CopyRows{to_.cells(shape), width, {dy, 0, width}, {dwhole, 0, width, indices}});
  return dwhole;
}

}  // namespace gpurun::graph
