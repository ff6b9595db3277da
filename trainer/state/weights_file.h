#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "common/core/notice.h"
#include "trainer/layers/network.h"
#include "trainer/state/model_metadata.h"
#include "trainer/state/safetensors.h"
#include "trainer/state/slices.h"

namespace gpurun {

/// The file that `model.weights` names.
class WeightsFile {
 public:
  explicit WeightsFile(const std::filesystem::path& path);
  explicit WeightsFile(SafetensorsFile file);

  [[nodiscard]] const std::optional<ModelMetadata>& metadata() const { return metadata_; }

  /// Throws unless the file fits `network`; says which outputs start fresh, and which are gone.
  [[nodiscard]] std::vector<Notice> check(const Network& network, const TargetInfo& target) const;
  /// Overwrites what the file has of a slice, in PyTorch's layout, for a network that passed
  /// `check`.
  void read(const Slice& slice, const TargetInfo& target, std::span<float> values) const;

 private:
  void check_metadata(const ModelMetadata& metadata, const Network& network,
                      const TargetInfo& target) const;
  void check_tensors(const Network& network) const;
  /// Whether the parameter's rows are outputs that are matched by name.
  [[nodiscard]] bool matched_by_name(const Parameter& parameter) const;

  SafetensorsFile file_;
  std::optional<ModelMetadata> metadata_;
};

}  // namespace gpurun
