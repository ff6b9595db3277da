#include "trainer/graph/parameter.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>

#include "trainer/program/buckets.h"
#include "trainer/program/tensor.h"

namespace gpurun {
namespace {

std::int64_t aligned_floats(const Parameter& parameter) {
  return round_up((parameter.count() + parameter.spare) * bytes_of(parameter.dtype), kAlignment) /
         bytes_of(DType::f32);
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

FlatLayout lay_out(std::vector<Parameter>& parameters, const LayoutOptions& options) {
  constexpr std::int64_t kFloat = bytes_of(DType::f32);
  // Two buckets at a time take memory of their own.
  constexpr std::int64_t kLeastBuckets = 48;
  const std::int64_t bucket_floats =
      std::min(count_trained(parameters) / kLeastBuckets, kNcclBuckets.most / kFloat);
  FlatLayout layout{.groups = ordered_groups(parameters)};
  std::int64_t& end = layout.total_floats;
  const auto append = [&](Parameter& parameter) {
    parameter.offset = end;
    end += aligned_floats(parameter);
  };
  std::set<const Parameter*> averages;
  const auto append_all = [&](Parameter::Role role, DType dtype = DType::f32) {
    for (Parameter& parameter : parameters) {
      if (parameter.role == role && parameter.dtype == dtype && !averages.contains(&parameter))
        append(parameter);
    }
  };
  std::int64_t bucket_start = 0;
  const auto end_bucket = [&](const ParameterGroup& group) {
    if (options.shards == 1 || end == bucket_start) return;
    end = round_up(end, options.shards * kAlignment / kFloat);
    layout.buckets.push_back({group, bucket_start, end - bucket_start});
    bucket_start = end;
  };
  for (Parameter& parameter : parameters)
    parameter.dtype = options.bf16 && parameter.may_narrow ? DType::bf16 : DType::f32;
  for (FlatLayout::GroupRange& range : layout.groups) {
    range.offset = end;
    for (Parameter& parameter : parameters) {
      if (!parameter.trained() || parameter.group != range.group) continue;
      append(parameter);
      if (end - bucket_start >= bucket_floats) end_bucket(range.group);
    }
    end_bucket(range.group);
    range.floats = end - range.offset;
  }
  layout.trained_floats = end;
  for (const Parameter& parameter : parameters) {
    if (parameter.average < 0) continue;
    parameters.at(parameter.average).offset = end + parameter.offset;
    averages.insert(&parameters[parameter.average]);
  }
  layout.averaged = !averages.empty();
  if (layout.averaged) end *= 2;
  append_all(Parameter::Role::state);
  layout.changing_floats = end;
  append_all(Parameter::Role::frozen);
  append_all(Parameter::Role::constant);
  layout.wide_floats = end;
  append_all(Parameter::Role::frozen, DType::bf16);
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
