#include "trainer/model/initial_weights.h"

#include <algorithm>

#include "common/text/utf8.h"
#include "trainer/model/bin_knots.h"

namespace gpurun {
namespace {

float draw_one(const Parameter& parameter, Random& random) {
  switch (parameter.init) {
    case Parameter::Init::uniform:
      return (2 * random.uniform() - 1) * parameter.scale;
    case Parameter::Init::normal:
      return random.normal() * parameter.scale;
    case Parameter::Init::ones:
      return parameter.scale;
    case Parameter::Init::zeros:
    case Parameter::Init::quantiles:
      break;
  }
  return 0;
}

std::vector<std::string> declared_missing(const DataSpec& data, const std::string& column) {
  std::vector<std::string> declared = data.missing;
  for (const auto& [name, values] : data.missing_by_column) {
    if (folded(name) != folded(column)) continue;
    declared.insert(declared.end(), values.begin(), values.end());
  }
  return declared;
}

Scoring scoring_of(const TrainingSetup& setup, std::int64_t rows_at_once, bool on_gpu) {
  const DataSpec& data = setup.experiment.data;
  const std::vector<Notice>& notices = setup.dataset.notices;
  Scoring scoring{.loss = setup.objective.loss,
                  .class_weights = setup.objective.class_weights,
                  .label_smoothing = setup.objective.label_smoothing,
                  .rows_at_once = rows_at_once,
                  .tf32 = on_gpu && setup.experiment.train.precision.value_or(Precision::fp32) !=
                                        Precision::fp32,
                  .renamed = std::ranges::count(notices, "header_replaced", &Notice::cause) > 0};
  for (const std::string& name : setup.dataset.target.names) {
    scoring.missing.push_back(declared_missing(data, name));
  }
  constexpr std::string_view kDetected = ",;\t| ";
  if (data.delimiter && kDetected.find(*data.delimiter) == std::string_view::npos) {
    scoring.delimiter = *data.delimiter;
  }
  return scoring;
}

}  // namespace

InitialWeights::InitialWeights(const TrainingSetup& setup, ReadPretrained read_pretrained)
    : setup_(setup),
      read_pretrained_(std::move(read_pretrained)),
      random_(0, RandomStream::weights, 0) {
  if (const auto& path = setup.experiment.model.weights; !path.empty()) stored_.emplace(path);
}

bool InitialWeights::is_pretrained(const Parameter& parameter) const {
  return setup_.description && !stored_ && !setup_.experiment.model.from_scratch &&
         std::ranges::count(setup_.description->fresh, parameter.name) == 0;
}

void InitialWeights::draw(const Slice& slice, std::span<float> values) {
  const Parameter& parameter = *slice.parameter;
  if (slice.first == 0) {
    const auto stream = static_cast<std::uint32_t>(&parameter - setup_.network.parameters.data());
    random_ = Random(setup_.experiment.train.seed, RandomStream::weights, stream);
  }
  std::int64_t at = slice.first;
  for (float& value : values) {
    value = draw_one(parameter, random_);
    if (parameter.padding_row >= 0 && at++ / parameter.shape.back() == parameter.padding_row)
      value = 0;
  }
}

void InitialWeights::fill(const Slice& slice, std::span<float> values) {
  const Parameter& parameter = *slice.parameter;
  if (parameter.values) {
    std::copy_n(parameter.values->begin() + slice.first, values.size(), values.begin());
  } else if (is_pretrained(parameter)) {
    read_pretrained_(slice, values);
  } else if (parameter.init == Parameter::Init::quantiles && !stored_) {
    const std::vector<float> knots = fit_bin_knots(setup_.dataset.train, parameter.shape.back());
    std::copy_n(knots.begin() + slice.first, values.size(), values.begin());
  } else {
    // Starting weights may lack some of the outputs.
    if (!stored_ || parameter.per_output) draw(slice, values);
    if (stored_) stored_->read(slice, setup_.dataset.target, values);
  }
}

Metadata weights_metadata(const TrainingSetup& setup, std::int64_t rows_at_once, bool on_gpu) {
  const Network& network = setup.network;
  std::string pretrained;
  if (std::optional<ModelDescription> description = setup.description) {
    // Only adapters need to find their model again. A folder's path would tell others of this
    // machine, and make copies of a run differ.
    if (description->base.empty()) {
      description->fresh.clear();
      if (description->source.starts_with('/')) description->source = "the pretrained model";
    }
    pretrained = write_model_description(*description);
  }
  return write_model_metadata({.hidden = network.hidden,
                               .output = network.output,
                               .input = network.input,
                               .preprocessing = setup.dataset.preprocessing,
                               .target = setup.dataset.target,
                               .scoring = scoring_of(setup, rows_at_once, on_gpu),
                               .pretrained = pretrained});
}

}  // namespace gpurun
