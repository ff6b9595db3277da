#include "trainer/predict/average.h"

#include <algorithm>
#include <cmath>

#include "trainer/data/refuse.h"
#include "trainer/state/average_file.h"

namespace gpurun {
namespace {

/// log(e^a + e^b)
double log_of_sum(double a, double b) {
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

/// In the units of the target, for the output at that position.
double number_of(double output, std::size_t position, const TargetInfo& target) {
  const std::size_t i = position % target.mean.size();
  return output * target.scale[i] + target.mean[i];
}

float output_for(double number, std::size_t position, const TargetInfo& target) {
  const std::size_t i = position % target.mean.size();
  return static_cast<float>((number - target.mean[i]) / target.scale[i]);
}

}  // namespace

std::vector<StoredModel> open_models(const SafetensorsFile& file) {
  std::vector<StoredModel> models;
  for (const SafetensorsFile& member : members_of(file)) {
    const TargetInfo& own = models.emplace_back(member).target();
    const TargetInfo& first = models.front().target();
    if (own.task != first.task || own.names != first.names || own.classes != first.classes ||
        own.separator != first.separator ||
        (own.task == Task::language_model && models.size() > 1)) {
      refuse_data(file.where(), "its folds' models do not predict the same",
                  "copy the file again from its run folder");
    }
  }
  return models;
}

void restate(std::span<float> values, const TargetInfo& from, const TargetInfo& to) {
  if (from.task != Task::regression) return;
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = output_for(number_of(values[i], i, from), i, to);
}

void OutputAverage::add(std::span<const float> outputs, const TargetInfo& own) {
  const bool first = count_++ == 0;
  sums_.resize(outputs.size());
  if (own.task == Task::regression) {
    for (std::size_t i = 0; i < outputs.size(); ++i) sums_[i] += number_of(outputs[i], i, own);
    return;
  }
  if (own.task == Task::multilabel) {
    // Each label is a pair of classes. Both shares are kept, since 1 less the other would round.
    against_.resize(outputs.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const double total = log_of_sum(0, outputs[i]);
      sums_[i] = first ? outputs[i] - total : log_of_sum(sums_[i], outputs[i] - total);
      against_[i] = first ? -total : log_of_sum(against_[i], -total);
    }
    return;
  }
  const auto width = static_cast<std::size_t>(own.outputs());
  for (std::size_t row = 0; row < outputs.size(); row += width) {
    double total = outputs[row];
    for (std::size_t i = row + 1; i < row + width; ++i) total = log_of_sum(total, outputs[i]);
    for (std::size_t i = row; i < row + width; ++i)
      sums_[i] = first ? outputs[i] - total : log_of_sum(sums_[i], outputs[i] - total);
  }
}

std::vector<float> OutputAverage::outputs() const {
  const auto count = static_cast<double>(count_);
  std::vector<float> outputs(sums_.size());
  for (std::size_t i = 0; i < sums_.size(); ++i) {
    const double whole = target_.task == Task::multilabel ? against_[i] : std::log(count);
    outputs[i] = target_.task == Task::regression ? output_for(sums_[i] / count, i, target_)
                                                  : static_cast<float>(sums_[i] - whole);
  }
  return outputs;
}

}  // namespace gpurun
