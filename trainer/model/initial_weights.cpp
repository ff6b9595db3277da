#include "trainer/model/initial_weights.h"

#include <algorithm>

#include "common/text/utf8.h"

namespace gpurun {
namespace {

float draw(const Parameter& parameter, Random& random) {
  switch (parameter.init) {
    case Parameter::Init::uniform:
      return (2 * random.uniform() - 1) * parameter.bound;
    case Parameter::Init::normal:
      return random.normal();
    case Parameter::Init::ones:
      return 1;
    case Parameter::Init::zeros:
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

Scoring scoring_of(const TrainingSetup& setup, std::int64_t rows_at_once) {
  const DataSpec& data = setup.experiment.data;
  const std::vector<Notice>& notices = setup.dataset.notices;
  Scoring scoring{
      .loss = setup.objective.loss,
      .class_weights = setup.objective.class_weights,
      .label_smoothing = setup.objective.label_smoothing,
      .rows_at_once = rows_at_once,
      .tf32 = setup.experiment.train.precision.value_or(Precision::fp32) != Precision::fp32,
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

InitialWeights::InitialWeights(const TrainingSetup& setup)
    : setup_(setup), random_(0, RandomStream::weights, 0) {
  if (const auto& path = setup.experiment.model.weights; !path.empty()) stored_.emplace(path);
}

void InitialWeights::fill(const Slice& slice, std::span<float> values) {
  if (slice.first == 0) {
    random_ = Random(setup_.experiment.train.seed, RandomStream::weights, stream_++);
  }
  for (float& value : values) value = draw(*slice.parameter, random_);
  if (stored_) stored_->read(slice, setup_.dataset.target, values);
}

Metadata weights_metadata(const TrainingSetup& setup, std::int64_t rows_at_once) {
  const Network& network = setup.network;
  return write_model_metadata({.hidden = network.hidden,
                               .output = network.output,
                               .input = network.input,
                               .preprocessing = setup.dataset.preprocessing,
                               .target = setup.dataset.target,
                               .scoring = scoring_of(setup, rows_at_once)});
}

}  // namespace gpurun
