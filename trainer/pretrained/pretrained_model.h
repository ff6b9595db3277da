#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <map>
#include "common/core/notice.h"
#include "trainer/data/dataset.h"
#include "trainer/layers/network.h"
#include "trainer/pretrained/hub/settings.h"
#include "trainer/pretrained/model_description.h"
#include "trainer/pretrained/pretrained_weights.h"
#include "trainer/state/slices.h"

namespace gpurun {

/// The model that `model.pretrained` names, fetched and opened.
class PretrainedModel {
 public:
  /// The weights are fetched last, once all else is known to be of use, and only `with_weights`.
  PretrainedModel(const std::string& source, bool with_weights, const PreparationContext& context,
                  const hub::Variables& variables);

  [[nodiscard]] const ModelDescription& description() const { return description_; }
  /// It is the same for two models only if their weights and settings are.
  [[nodiscard]] const std::string& identity() const { return identity_; }
  /// Whether a folder still has the weights that it had. A commit always does.
  [[nodiscard]] bool is_unchanged() const;
  [[nodiscard]] const std::vector<Notice>& notices() const { return notices_; }

  /// Finds the tensor for each parameter, and decides whether the head is kept. That settles the
  /// description's `fresh`. A model that lacks any other tensor is refused.
  void match(const Network& network, const TargetInfo& target);
  /// Fills values of a parameter that is not fresh, in PyTorch's layout.
  void read(const Slice& slice, std::span<float> values) const;

 private:
  /// The stored head's outputs, if they are the data's.
  [[nodiscard]] std::optional<TargetInfo> kept_outputs(std::int64_t stored) const;
  void note_fresh_parts();

  ModelDescription description_;
  std::string identity_;
  std::string folder_digest_;  ///< Of the weights, if they are in a folder.
  std::vector<Notice> notices_;
  std::optional<PretrainedWeights> weights_;
  std::vector<std::string> labels_;               ///< Empty if they have no names.
  std::map<std::string, std::string> tensor_of_;  ///< By parameter.
  TargetInfo target_;
  std::optional<TargetInfo> stored_target_;
};

}  // namespace gpurun
