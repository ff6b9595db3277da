#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/core/choices.h"

namespace gpurun {

enum class LayerKind {
  dense,
  conv1d,
  conv2d,
  max_pool,
  avg_pool,
  global_max_pool,
  global_avg_pool,
  flatten,
  batch_norm,
  layer_norm,
  dropout,
  embedding,
  residual,
  activation,  ///< `relu`, `gelu` and the like, as a layer of their own.
};

struct PaddingSpec {
  bool same = false;
  std::int64_t cells = 0;  ///< On each side; 0 is `valid`.

  bool operator==(const PaddingSpec&) const = default;
};

/// One entry of `model.layers`. Members that its kind has no option for keep their default.
struct LayerSpec {
  LayerKind kind = LayerKind::dense;
  std::int64_t width = 0;   ///< `units`, `filters`, or an embedding's `size`.
  std::int64_t window = 0;  ///< `kernel`, or a pool's `size`.
  std::int64_t stride = 1;  ///< For a pool without one, the reader fills in its size.
  PaddingSpec padding;
  Activation activation = Activation::none;
  bool softmax = false;  ///< `activation: softmax` on a dense layer.
  bool bias = true;
  bool sync = true;
  double rate = 0;
  std::vector<LayerSpec> layers;
  std::string where;  ///< "job.yaml:12:7"
};

/// The layer's name in a job file, such as "conv2d" or "relu".
[[nodiscard]] std::string_view name_of(const LayerSpec& layer);
[[nodiscard]] std::string_view name_of(Activation activation);

/// The layers as JSON text in the job file's own form, with every option filled in.
[[nodiscard]] std::string write_layers(const std::vector<LayerSpec>& layers);
/// The inverse of `write_layers`. `where` names the text in errors and in each layer.
[[nodiscard]] std::vector<LayerSpec> read_layers(std::string_view text, const std::string& where);

/// The `model` section.
struct ModelSpec {
  std::optional<std::vector<LayerSpec>> layers;  ///< Absent: from `weights`, or the default model.
  std::filesystem::path weights;                 ///< Absolute; empty for none.
};

}  // namespace gpurun
