#include "trainer/train/device_state.h"

#include <algorithm>
#include <array>
#include <vector>
#include "trainer/backend/arithmetic/bfloat16.h"

namespace gpurun {

DeviceState::Held DeviceState::find(StateBuffer buffer, const Slice& slice) const {
  const graph::Graph& graph = compiler_.graph();
  const Parameter& placed = graph.parameters().at(slice.parameter - network_.parameters.data());
  const ArenaLayout& layout = compiler_.layout();
  const Tensor whole = std::array{layout.weights, layout.best_weights, layout.first_moment,
                                  layout.second_moment}[static_cast<std::size_t>(buffer)];
  const auto at = [&](std::int64_t floats) { return whole.offset + floats * bytes_of(DType::f32); };
  const FlatLayout& flat = graph.layout();
  if (buffer == StateBuffer::weights || !is_sharded()) {
    return {0,
            {placed.dtype, slice.count, at(placed.offset) + slice.first * bytes_of(placed.dtype)}};
  }
  const std::int64_t first = placed.offset + slice.first;
  if (!placed.trained()) {
    const std::int64_t others = flat.trained_floats - flat.trained_floats / shard_.ranks;
    return {0, {.count = slice.count, .offset = at(first - others)}};
  }
  const FlatLayout::GroupRange& bucket =
      *(std::ranges::upper_bound(flat.buckets, first, {}, &FlatLayout::GroupRange::offset) - 1);
  const Shard::Range piece = shard_.piece_of(bucket);
  const std::int64_t begin = std::max(first, piece.first);
  const std::int64_t end = std::min(first + slice.count, piece.first + piece.count);
  if (end <= begin) return {};
  return {begin - first,
          {.count = end - begin, .offset = at(shard_.kept_of(bucket).first + begin - piece.first)}};
}

void DeviceState::write(StateBuffer buffer, const Slice& slice, std::span<const float> values) {
  const auto [skipped, tensor] = find(buffer, slice);
  if (tensor.dtype == DType::bf16) {
    std::vector<std::uint16_t> narrow(values.size());
    std::ranges::transform(values, narrow.begin(), math::to_bfloat16);
    backend_.write(tensor.offset, std::as_bytes(std::span(narrow)));
  } else if (tensor.count > 0) {
    backend_.write(tensor.offset, std::as_bytes(values.subspan(skipped, tensor.count)));
  }
}

void DeviceState::read(StateBuffer buffer, const Slice& slice, std::span<float> values) {
  const Tensor tensor = find(buffer, slice).tensor;
  ensure(tensor.count == std::ssize(values), "a worker reads what it holds");
  if (tensor.dtype == DType::f32) {
    backend_.read(tensor.offset, std::as_writable_bytes(values));
    return;
  }
  std::vector<std::uint16_t> narrow(values.size());
  backend_.read(tensor.offset, std::as_writable_bytes(std::span(narrow)));
  std::ranges::transform(narrow, values.begin(), math::from_bfloat16);
}

std::optional<Slice> DeviceState::own_part(const Parameter& parameter) const {
  const auto [skipped, tensor] =
      find(StateBuffer::best_weights, {&parameter, 0, parameter.count()});
  if (tensor.count == 0 || (!parameter.trained() && shard_.rank > 0)) return std::nullopt;
  return Slice{&parameter, skipped, tensor.count};
}

}  // namespace gpurun
