#include "trainer/state/weights_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "common/core/error.h"
#include "trainer/data/encoders/targets.h"
#include "trainer/data/refuse.h"
#include "trainer/layers/layer_schema.h"

namespace gpurun {
namespace {

constexpr std::size_t kMostListed = 8;

std::vector<std::string> output_names(const TargetInfo& target) {
  if (target.task == Task::classification) return target.classes;
  if (target.names.size() == target.mean.size()) return target.names;
  std::vector<std::string> positions;
  for (std::size_t i = 1; i <= target.mean.size(); ++i) positions.push_back(std::to_string(i));
  return positions;
}

/// For each output, the earlier model's output of the same name, if it had one. Names are matched
/// as test labels are, but each earlier output goes to one new one, and first to its exact name.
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

void read_outputs(const SafetensorsFile& file, const Slice& slice, const TargetInfo& earlier,
                  const TargetInfo& now, std::span<float> values) {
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
    file.read(parameter.name, static_cast<std::int64_t>(*source) * width + column, part);
    if (now.task != Task::regression) continue;
    // The target is standardised anew. This keeps its predictions the same.
    const double gain = earlier.scale[*source] / now.scale[output];
    const bool bias = parameter.shape.size() == 1;
    const double shift = bias ? (earlier.mean[*source] - now.mean[output]) / now.scale[output] : 0;
    for (float& value : part) value = static_cast<float>(value * gain + shift);
  }
}

/// Throws unless all of its values can be read.
void check_values(const SafetensorsFile& file, const Parameter& stored) {
  std::vector<float> values;
  for (const Slice& slice : slices_of(stored)) {
    values.resize(slice.count);
    file.read(stored.name, slice.first, values);
  }
}

std::vector<Notice> describe_changes(const TargetInfo& earlier, const TargetInfo& now,
                                     const std::string& file) {
  const auto sources = match_outputs(earlier, now);
  const std::vector<std::string> names = output_names(now);
  const std::vector<std::string> earlier_names = output_names(earlier);
  std::vector<bool> taken(earlier_names.size());
  std::vector<std::string> fresh;
  std::vector<std::string> respelled;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::optional<std::size_t> source = sources[i];
    if (!source) {
      fresh.push_back(names[i]);
      continue;
    }
    taken[*source] = true;
    if (earlier_names[*source] != names[i]) respelled.push_back(names[i]);
  }
  std::vector<std::string> dropped;
  for (std::size_t i = 0; i < taken.size(); ++i) {
    if (!taken[i]) dropped.push_back(earlier_names[i]);
  }

  const bool classes = now.task == Task::classification;
  const std::string kind = classes ? "classes" : "targets";
  std::vector<Notice> notices;
  if (!fresh.empty()) {
    notices.push_back(
        {.cause = classes ? "new_classes" : "new_targets",
         .message = fmt::format("{} of {} {} are new to {} and start fresh: {}", fresh.size(),
                                names.size(), kind, file, excerpts(fresh))});
  }
  if (!respelled.empty()) {
    notices.push_back({.cause = classes ? "classes_matched" : "targets_matched",
                       .message = fmt::format("these {} go on from those that {} spells a little "
                                              "differently: {}",
                                              kind, file, excerpts(respelled))});
  }
  if (!dropped.empty()) {
    notices.push_back({.cause = classes ? "classes_dropped" : "targets_dropped",
                       .message = fmt::format("the new model no longer predicts these {} of {}: {}",
                                              kind, file, excerpts(dropped))});
  }
  return notices;
}

/// The layer without the options that only steer training, which a job is free to change.
LayerSpec architecture_of(LayerSpec layer) {
  layer.rate = 0;
  layer.sync = true;
  for (LayerSpec& inner : layer.layers) inner = architecture_of(inner);
  return layer;
}

std::string shape_text(const std::vector<std::int64_t>& shape) {
  std::string text;
  for (const std::int64_t axis : shape) text += (text.empty() ? "" : ", ") + std::to_string(axis);
  return "[" + text + "]";
}

}  // namespace

WeightsFile::WeightsFile(const std::filesystem::path& path) : WeightsFile(SafetensorsFile(path)) {}

WeightsFile::WeightsFile(SafetensorsFile file)
    : file_(std::move(file)), metadata_(read_model_metadata(file_)) {}

bool WeightsFile::matched_by_name(const Parameter& parameter) const {
  return metadata_ && parameter.name.starts_with("output.");
}

void WeightsFile::check_metadata(const ModelMetadata& metadata, const Network& network,
                                 const TargetInfo& target) const {
  const auto mismatch = [&](const std::string& where, const std::string& cause,
                            const char* remedy) {
    throw Error({.fault = Fault::invalid_job, .where = where, .cause = cause, .remedy = remedy});
  };
  if (metadata.target.task != target.task) {
    mismatch(file_.where(),
             target.task == Task::regression
                 ? "these weights predict a class, but the job's target is a number"
                 : "these weights predict a number, but the job's target is a class",
             "set data.task, or remove model.weights");
  }
  if (metadata.input != network.input) {
    mismatch(file_.where(),
             fmt::format("these weights take {}, but the job's data is {}",
                         describe(metadata.input), describe(network.input)),
             "use data of the shape that they were trained on, or remove model.weights");
  }
  constexpr const char* kInherit = "remove model.layers: the layers come with the weights";
  if (metadata.hidden.size() != network.hidden.size()) {
    mismatch(network.output.where,
             fmt::format("the job has {} layers before the output, but {} has {}",
                         network.hidden.size(), file_.where(), metadata.hidden.size()),
             kInherit);
  }
  for (std::size_t i = 0; i < metadata.hidden.size(); ++i) {
    if (write_layers({architecture_of(metadata.hidden[i])}) !=
        write_layers({architecture_of(network.hidden[i])})) {
      mismatch(
          network.hidden[i].where,
          fmt::format("in {} this layer is {}", file_.where(), write_layers({metadata.hidden[i]})),
          kInherit);
    }
  }
}

void WeightsFile::check_tensors(const Network& network) const {
  std::vector<Diagnosis> problems;
  const auto problem = [&](const std::string& cause, const char* remedy) {
    if (problems.size() == kMostListed) return;
    problems.push_back(
        {.fault = Fault::invalid_data, .where = file_.where(), .cause = cause, .remedy = remedy});
  };
  constexpr const char* kNames =
      "name tensors layers.<position in model.layers>.weight and .bias, and output.weight and "
      ".bias";
  std::set<std::string> wanted;
  for (const Parameter& parameter : network.parameters) {
    wanted.insert(parameter.name);
    std::vector<std::int64_t> shape = parameter.shape;
    if (metadata_ && matched_by_name(parameter)) shape.front() = metadata_->output.width;
    const auto entry = file_.entries().find(parameter.name);
    if (entry == file_.entries().end()) {
      problem(fmt::format("it has no tensor {}, of shape {}", parameter.name, shape_text(shape)),
              kNames);
    } else if (entry->second.shape != shape) {
      problem(fmt::format("tensor {} has shape {}, but the model needs {}", parameter.name,
                          shape_text(entry->second.shape), shape_text(shape)),
              "give model.layers the sizes that the weights were trained with");
    } else {
      check_values(file_, {.name = parameter.name, .shape = shape});
    }
  }
  for (const auto& [name, entry] : file_.entries()) {
    // PyTorch's batch norm stores a step count that its arithmetic does not use.
    if (wanted.contains(name) || name.ends_with(".num_batches_tracked")) continue;
    problem(fmt::format("the model has no place for its tensor {}", name), kNames);
  }
  if (!problems.empty()) throw Error(problems);
}

std::vector<Notice> WeightsFile::check(const Network& network, const TargetInfo& target) const {
  if (metadata_) check_metadata(*metadata_, network, target);
  check_tensors(network);
  return metadata_ ? describe_changes(metadata_->target, target, file_.where())
                   : std::vector<Notice>();
}

void WeightsFile::read(const Slice& slice, const TargetInfo& target,
                       std::span<float> values) const {
  if (metadata_ && matched_by_name(*slice.parameter)) {
    read_outputs(file_, slice, metadata_->target, target, values);
  } else {
    file_.read(slice.parameter->name, slice.first, values);
  }
}

}  // namespace gpurun
