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
#include "trainer/state/average_file.h"
#include "trainer/state/output_matching.h"

namespace gpurun {
namespace {

constexpr std::size_t kMostListed = 8;

std::optional<ModelMetadata> metadata_of_one_model(const SafetensorsFile& file) {
  if (!is_average(file)) return read_model_metadata(file);
  refuse_data(file.where(), "this is the average of several folds' models, and one is needed here",
              "name that of a fold, such as fold-1/model.safetensors in the run's folder; or train "
              "without `folds`");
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

  const bool classes = now.task != Task::regression;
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

const char* kind_of_answer(Task task) {
  if (task == Task::multilabel) return "several labels";
  return task == Task::regression ? "a number" : "a class";
}

std::string shape_text(const std::vector<std::int64_t>& shape) {
  std::string text;
  for (const std::int64_t axis : shape) text += (text.empty() ? "" : ", ") + std::to_string(axis);
  return "[" + text + "]";
}

}  // namespace

WeightsFile::WeightsFile(const std::filesystem::path& path) : WeightsFile(SafetensorsFile(path)) {}

WeightsFile::WeightsFile(SafetensorsFile file)
    : file_(std::move(file)), metadata_(metadata_of_one_model(file_)) {}

bool WeightsFile::matched_by_name(const Parameter& parameter) const {
  return metadata_ && parameter.per_output;
}

void WeightsFile::check_metadata(const ModelMetadata& metadata, const Network& network,
                                 const TargetInfo& target) const {
  const auto mismatch = [&](const std::string& where, const std::string& cause,
                            const char* remedy) {
    throw Error({.fault = Fault::invalid_job, .where = where, .cause = cause, .remedy = remedy});
  };
  if ((metadata.target.task == Task::language_model) != (target.task == Task::language_model)) {
    mismatch(file_.where(), "only one of these weights and the job is of a language model",
             "set data.task, or remove model.weights");
  }
  if (metadata.target.task != target.task) {
    mismatch(file_.where(),
             fmt::format("these weights predict {}, but the job's target is {}",
                         kind_of_answer(metadata.target.task), kind_of_answer(target.task)),
             "set data.task, or remove model.weights");
  }
  // A pretrained model's weights serve texts of any length that it takes.
  Shape input = metadata.input;
  if (input.packed && !metadata.pretrained.empty()) input.width = network.input.width;
  if (input != network.input) {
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
    if (!parameter.is_stored()) continue;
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
  if (const auto& constant = slice.parameter->values) {
    std::copy_n(constant->begin() + slice.first, values.size(), values.begin());
  } else if (matched_by_name(*slice.parameter)) {
    const auto read = [&](std::int64_t first, std::span<float> part) {
      file_.read(slice.parameter->name, first, part);
    };
    const bool log_link = !metadata_->hidden.empty() && metadata_->hidden.front().log_link;
    read_outputs(read, slice, metadata_->target, target, log_link, values);
  } else {
    file_.read(slice.parameter->name, slice.first, values);
  }
}

}  // namespace gpurun
