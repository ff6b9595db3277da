#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "common/core/model_enums.h"

namespace gpurun {

struct PaddingSpec {
  bool same = false;
  std::int64_t cells = 0;  ///< On each side; 0 is `valid`.

  bool operator==(const PaddingSpec&) const = default;
};

/// One entry of `model.layers`. Members that its kind has no option for keep their default.
struct LayerSpec {
  std::string kind = "dense";  ///< Its name in a job file, such as "conv2d" or "relu".
  std::int64_t width = 0;      ///< `units`, `filters`, or an embedding's `size`.
  std::int64_t window = 0;     ///< `kernel`, or a pool's `size`.
  std::int64_t stride = 1;     ///< For a pool without one, the reader fills in its size.
  PaddingSpec padding;
  Activation activation = Activation::none;
  bool softmax = false;  ///< `activation: softmax` on a dense layer.
  bool bias = true;
  bool sync = true;
  double rate = 0;
  std::int64_t blocks = 0, heads = 0;  ///< Of a transformer, whose `size` is the `width`.
  std::int64_t members = 0;            ///< Of an ensemble, whose `layers` are the `blocks`.
  bool log_link = false;
  std::vector<LayerSpec> layers;
  std::string where;  ///< "job.yaml:12:7"
};

[[nodiscard]] inline bool is_ensemble(const std::vector<LayerSpec>& layers) {
  return !layers.empty() && layers.front().members > 0;
}

struct LoraSpec {
  std::int64_t rank = 0;
  double alpha = 0;
  double dropout = 0;
  std::vector<std::string> targets;  ///< The ends of modules' names; empty for all in the blocks.

  bool operator==(const LoraSpec&) const = default;
};

/// In `freeze`, all but the head.
inline constexpr const char* kFreezeBackbone = "backbone";

/// The `model` section.
struct ModelSpec {
  std::optional<std::vector<LayerSpec>> layers;  ///< Absent: from `weights`, or the default model.
  std::filesystem::path weights;                 ///< Absolute; empty for none.
  std::string pretrained;  ///< An absolute folder, or `owner/name[@revision]`; empty for none.
  std::vector<std::string> freeze;
  std::optional<LoraSpec> lora;
  bool from_scratch = false;
  /// No key: the `ModelDescription` of `pretrained`, for a process that is not to fetch it itself.
  std::string description;
};

}  // namespace gpurun
