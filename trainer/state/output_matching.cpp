#include "trainer/state/output_matching.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "trainer/data/encoders/targets.h"

namespace gpurun {

OutputSpec output_spec_of(const TargetInfo& target, std::int64_t training_rows) {
  const double mean = target.mean.empty() ? 0 : target.mean[0] / target.scale[0];
  return {target.task, target.outputs(), mean, training_rows};
}

std::vector<std::string> output_names(const TargetInfo& target) {
  if (target.task != Task::regression) return target.classes;
  if (target.names.size() == target.mean.size()) return target.names;
  std::vector<std::string> positions;
  for (std::size_t i = 1; i <= target.mean.size(); ++i) positions.push_back(std::to_string(i));
  return positions;
}

std::vector<std::optional<std::size_t>> match_outputs(const TargetInfo& earlier,
                                                      const TargetInfo& now) {
  std::map<std::string, std::size_t> by_name;
  for (const std::string& name : output_names(earlier)) by_name.emplace(name, by_name.size());
  std::vector<std::optional<std::size_t>> sources;
  const std::vector<std::string> names = output_names(now);
  for (const std::string& name : names) {
    const auto found = by_name.find(name);
    sources.push_back(found != by_name.end() ? std::optional(found->second) : std::nullopt);
    if (found != by_name.end()) by_name.erase(found);
  }
  std::vector<std::string> spare;
  spare.reserve(by_name.size());
  for (const auto& entry : by_name) spare.push_back(entry.first);
  Classes loosely(std::move(spare));
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::optional<std::int32_t> id = sources[i] ? std::nullopt : loosely.match(names[i]);
    if (!id) continue;
    const auto found = by_name.extract(loosely.names()[static_cast<std::size_t>(*id)]);
    if (found) sources[i] = found.mapped();
  }
  return sources;
}

void read_outputs(const ReadTensor& read, const Slice& slice, const TargetInfo& earlier,
                  const TargetInfo& now, bool log_link, std::span<float> values) {
  const Parameter& parameter = *slice.parameter;
  const auto sources = match_outputs(earlier, now);
  const std::int64_t width = parameter.count() / std::ssize(sources);
  for (std::int64_t at = slice.first; !values.empty();) {
    const std::int64_t output = at / width;
    const std::int64_t column = at % width;
    const std::span<float> part = values.first(std::min(width - column, std::ssize(values)));
    at += std::ssize(part);
    values = values.subspan(part.size());
    const std::optional<std::size_t> source = sources[output];
    if (!source) continue;
    read(static_cast<std::int64_t>(*source) * width + column, part);
    if (now.task != Task::regression) continue;
    // The target is standardised anew. This keeps its predictions the same.
    const double gain = log_link ? 1 : earlier.scale[*source] / now.scale[output];
    const double moved = log_link ? std::log(earlier.mean[*source] / now.mean[output])
                                  : (earlier.mean[*source] - now.mean[output]) / now.scale[output];
    const double shift = parameter.shape.size() == 1 ? moved : 0;
    for (float& value : part) value = static_cast<float>(value * gain + shift);
  }
}

}  // namespace gpurun
