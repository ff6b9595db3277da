#include "trainer/program/operands.h"

#include "common/core/error.h"

namespace gpurun {
namespace {

Operands of(const op::LoadBatch& o) { return {"load batch", {}, {o.x, o.targets}}; }
Operands of(const op::Offsets& o) { return {"offsets", {}, {o.y}}; }
Operands of(const op::LoadTokens& o) { return {"load tokens", {o.offsets}, {o.y, o.targets}}; }
Operands of(const op::Partition& o) { return {"partition", {o.keys}, {o.order, o.sorted}}; }
Operands of(const op::CopyRows& o) {
  return {"copy rows", {o.from.tensor, o.from.offsets, o.to.offsets}, {o.to.tensor}};
}
Operands of(const op::Zero& o) { return {"zero", {}, {o.y}}; }
Operands of(const op::Matmul& o) { return {"matmul", {o.a, o.b, o.bias}, {o.c}}; }
Operands of(const op::ColumnSum& o) { return {"column sum", {o.x}, {o.y}}; }
Operands of(const op::Transpose& o) { return {"transpose", {o.x}, {o.y}}; }
Operands of(const op::Convolve& o) { return {"convolution", {o.x, o.weights, o.bias}, {o.y}}; }
Operands of(const op::ConvolveBackward& o) {
  return {"convolution backward", {o.dy, o.weights}, {o.dx}};
}
Operands of(const op::ConvolveWeightGradient& o) {
  return {"convolution weight gradient", {o.x, o.dy}, {o.dweights}};
}
Operands of(const op::Pool& o) { return {"pool", {o.x}, {o.y, o.choice}}; }
Operands of(const op::PoolBackward& o) { return {"pool backward", {o.dy, o.choice}, {o.dx}}; }
Operands of(const op::Activate& o) {
  return {"activation", {o.x, o.addend}, {o.y}, {o.x, o.addend}};
}
Operands of(const op::ActivateBackward& o) {
  return {"activation backward", {o.dy, o.saved}, {o.dx}, {o.dy, o.saved}};
}
Operands of(const op::Multiply& o) { return {"multiply", {o.a, o.b}, {o.y}, {o.a, o.b}}; }
Operands of(const op::Rotate& o) { return {"rotary", {o.x, o.positions, o.table}, {o.y}, {o.x}}; }
Operands of(const op::AttendCached& o) {
  const op::Attention& a = o.attention;
  return {
      "cached attention", {a.q.tensor, a.k.tensor, a.v.tensor, o.cache}, {o.y, o.cache, o.scores}};
}
Operands of(const op::Dropout& o) { return {"dropout", {o.x, o.offsets}, {o.y}, {o.x}}; }
Operands of(const op::Embed& o) { return {"embedding", {o.ids, o.table}, {o.y}}; }
Operands of(const op::EmbedBackward& o) {
  return {"embedding backward", {o.ids, o.dy}, {o.dtable}};
}
Operands of(const op::Moments& o) { return {"batch norm sums", {o.x}, {o.sums}}; }
Operands of(const op::Statistics& o) {
  if (!o.sums)
    return {"batch norm statistics", {o.running_mean, o.running_variance}, {o.statistics}};
  return {"batch norm statistics",
          {o.sums, o.running_mean, o.running_variance},
          {o.statistics, o.running_mean, o.running_variance}};
}
Operands of(const op::Normalize& o) {
  return {"batch norm", {o.x, o.statistics, o.scale, o.shift, o.addend}, {o.y}};
}
Operands of(const op::GradientMoments& o) {
  return {"batch norm gradient sums", {o.x, o.dy, o.statistics}, {o.sums, o.dscale, o.dshift}};
}
Operands of(const op::NormalizeBackward& o) {
  return {"batch norm backward", {o.x, o.dy, o.statistics, o.scale, o.sums}, {o.dx}, {o.dy}};
}
Operands of(const op::LayerNorm& o) {
  return {"layer norm", {o.x, o.scale, o.shift}, {o.y, o.statistics}};
}
Operands of(const op::LayerNormBackward& o) {
  return {"layer norm backward", {o.x, o.dy, o.statistics, o.scale}, {o.dx, o.dscale, o.dshift}};
}
Operands of(const op::Attend& o) {
  const op::Attention& a = o.attention;
  return {"attention", {a.offsets, a.q.tensor, a.k.tensor, a.v.tensor}, {o.y, o.statistics}};
}
Operands of(const op::AttendBackward& o) {
  const op::Attention& a = o.attention;
  return {"attention backward",
          {a.offsets, a.q.tensor, a.k.tensor, a.v.tensor, o.y, o.statistics, o.dy},
          {o.dq.tensor, o.dk.tensor, o.dv.tensor}};
}
Operands of(const op::Loss& o) {
  return {"loss", {o.x, o.targets, o.class_weights}, {o.dx, o.step_totals}};
}
Operands of(const op::Score& o) { return {"score", {o.x, o.targets, o.class_weights}, {o.scores}}; }
Operands of(const op::Bins& o) {
  return {"bins", {o.inputs.x, o.inputs.knots, o.inputs.gates}, {o.y}};
}
Operands of(const op::BinsBackward& o) {
  return {"bins backward", {o.inputs.x, o.inputs.knots, o.inputs.gates, o.dy}, {o.dgates}};
}
Operands of(const op::Average& o) { return {"average", {o.x}, {o.y}}; }
Operands of(const op::DevianceGradient& o) {
  return {"deviance gradient", {o.x, o.targets}, {o.dx}};
}
Operands of(const op::UpdateAverage& o) {
  return {"update average", {o.weights, o.average}, {o.average}};
}
Operands of(const op::Vote& o) { return {"vote", {o.step_totals}, {o.step_totals}}; }
Operands of(const op::AllReduce& o) { return {"all-reduce", {o.data}, {o.data}}; }
Operands of(const op::ReduceScatter& o) { return {"reduce-scatter", {o.data}, {o.data}}; }
Operands of(const op::AllGather& o) { return {"all-gather", {o.data}, {o.data}}; }
Operands of(const op::AwaitReductions& /*unused*/) { return {"wait for all-reduces"}; }
Operands of(const op::SquaredNorm& o) { return {"squared norm", {o.x}, {o.y}}; }
Operands of(const op::Update& o) {
  return {"update",
          {o.gradients, o.squared_norm, o.weights, o.first_moment, o.second_moment},
          {o.weights, o.first_moment, o.second_moment}};
}

}  // namespace

Operands operands_of(const Operation& operation) {
  Operands operands = std::visit([](const auto& o) { return of(o); }, operation);
  for (auto* list : {&operands.reads, &operands.writes, &operands.in_place}) {
    std::erase(*list, TensorId{});
  }
  return operands;
}

void check_places(const Program& program, const Operation& operation, std::int64_t arena_bytes) {
  const Operands operands = operands_of(operation);
  for (const auto* list : {&operands.reads, &operands.writes}) {
    for (const TensorId id : *list) {
      const Tensor& tensor = program[id];
      ensure(tensor.offset >= 0 && tensor.offset + tensor.bytes() <= arena_bytes,
             "a tensor lies in the arena");
    }
  }
}

}  // namespace gpurun
