#include "trainer/graph/parameter.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "trainer/program/buckets.h"
#include "trainer/program/tensor.h"

namespace gpurun {
namespace {

std::int64_t aligned_floats(const Parameter& parameter) {
  return round_up(parameter.count(), kAlignment / bytes_of(DType::f32));
}

/// Gradients are reduced from the buffer's end as they become complete. So groups keep the model's
/// order, except that small ones come first: one of all biases is complete only at the very end.
std::vector<FlatLayout::GroupRange> ordered_groups(const std::vector<Parameter>& parameters) {
  std::vector<FlatLayout::GroupRange> groups;
  for (const Parameter& parameter : parameters) {
    if (!parameter.trained()) continue;
    auto found = std::ranges::find(groups, parameter.group, &FlatLayout::GroupRange::group);
    if (found == groups.end()) found = groups.insert(found, {parameter.group});
    found->floats += aligned_floats(parameter);
  }
  std::ranges::stable_sort(groups, {}, [](const FlatLayout::GroupRange& range) {
    return range.floats * bytes_of(DType::f32) >= kFirstBucketBytes;
  });
  return groups;
}

/// Transposes each filter, as a matrix of `rows` rows.
void transpose_filters(const Parameter& parameter, std::int64_t rows, std::span<float> values) {
  std::vector<float> filter(filter_floats(parameter));
  const std::int64_t columns = std::ssize(filter) / rows;
  for (; !values.empty(); values = values.subspan(filter.size())) {
    std::ranges::copy(values.first(filter.size()), filter.begin());
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t column = 0; column < columns; ++column) {
        values[column * rows + row] = filter[row * columns + column];
      }
    }
  }
}

}  // namespace

std::int64_t Parameter::count() const {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies{});
}

std::int64_t count_trained(std::span<const Parameter> parameters) {
  std::int64_t count = 0;
  for (const Parameter& parameter : parameters)
    count += parameter.trained() ? parameter.count() : 0;
  return count;
}

FlatLayout lay_out(std::vector<Parameter>& parameters) {
  FlatLayout layout{.groups = ordered_groups(parameters)};
  const auto append = [&](Parameter::Role role, const ParameterGroup* group = nullptr) {
    for (Parameter& parameter : parameters) {
      if (parameter.role != role || (group != nullptr && parameter.group != *group)) continue;
      parameter.offset = layout.total_floats;
      layout.total_floats += aligned_floats(parameter);
    }
  };
  for (FlatLayout::GroupRange& range : layout.groups) {
    range.offset = layout.total_floats;
    append(Parameter::Role::trained, &range.group);
  }
  layout.trained_floats = layout.total_floats;
  append(Parameter::Role::state);
  layout.changing_floats = layout.total_floats;
  append(Parameter::Role::frozen);
  append(Parameter::Role::constant);
  return layout;
}

std::int64_t filter_floats(const Parameter& parameter) {
  return parameter.channels_last ? parameter.count() / parameter.shape[0] : 1;
}

void to_memory_layout(const Parameter& parameter, std::span<float> values) {
  if (parameter.channels_last) transpose_filters(parameter, parameter.shape[1], values);
}

void to_pytorch_layout(const Parameter& parameter, std::span<float> values) {
  if (!parameter.channels_last) return;
  transpose_filters(parameter, filter_floats(parameter) / parameter.shape[1], values);
}

}  // namespace gpurun
