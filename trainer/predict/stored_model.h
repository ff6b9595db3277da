#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <functional>
#include "trainer/data/encoders/preprocessing.h"
#include "trainer/pretrained/model_description.h"
#include "trainer/program/objective_config.h"
#include "trainer/state/weights_file.h"

namespace gpurun {

class PretrainedModel;

/// A weights file that gpurun wrote, checked and ready to predict.
class StoredModel {
 public:
  /// A LoRA run's base is fetched, if the cache lacks it, and `context` is told of that.
  explicit StoredModel(const SafetensorsFile& file, const PreparationContext& context = {});

  [[nodiscard]] const ModelMetadata& metadata() const { return metadata_; }
  [[nodiscard]] const TargetInfo& target() const { return metadata_.target; }
  [[nodiscard]] const Preprocessing& preprocessing() const { return preprocessing_; }
  [[nodiscard]] const Network& network() const { return network_; }
  /// Of a model that was fine-tuned.
  [[nodiscard]] const std::optional<ModelDescription>& description() const { return description_; }
  [[nodiscard]] const RecordFormat& format() const { return format_; }
  /// The part of the training's objective that decides a score's loss.
  [[nodiscard]] Objective objective() const;

  /// In PyTorch's layout.
  void read(const Slice& slice, std::span<float> values) const;
  /// Of all parameters, as memory holds them.
  void for_each_slice(const std::function<void(const Slice&, std::span<const float>)>& visit) const;
  /// The network's flat buffer.
  [[nodiscard]] std::vector<float> weights() const;
  /// As many as the run scored at once, unless their activations would be very large.
  [[nodiscard]] std::int64_t rows_at_once() const;
  /// The multiplications and additions of one row's matmuls and convolutions.
  [[nodiscard]] double operations_per_row() const;

 private:
  void use_pretrained(const std::string& where, const PreparationContext& context);

  WeightsFile tensors_;
  ModelMetadata metadata_;
  Preprocessing preprocessing_;
  RecordFormat format_;
  std::optional<ModelDescription> description_;
  std::shared_ptr<const PretrainedModel> base_;  ///< It has the parameters that are `in_base`.
  Network network_;
};

/// The bytes of a weights file that has no tensors, but names a published language model as its
/// base.
[[nodiscard]] std::string weights_file_for(const PretrainedModel& published);

}  // namespace gpurun
