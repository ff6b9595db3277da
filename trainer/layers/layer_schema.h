#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/schema/type.h"
#include "common/spec/experiment.h"

// How layers, and the sections that hold them, are read from a job file and written to one.
namespace gpurun {

[[nodiscard]] schema::Type<ModelSpec> model_section();
/// A JSON Schema that holds `model_section` must define this as "layers".
[[nodiscard]] const schema::Type<std::vector<LayerSpec>>& layer_list();
/// `layer_list`, looked up only when it is used: a residual layer is part of that list.
[[nodiscard]] schema::Type<std::vector<LayerSpec>> lazy_layer_list();

/// The layers as JSON text in the job file's own form, with every option filled in.
[[nodiscard]] std::string write_layers(const std::vector<LayerSpec>& layers);
/// The inverse of `write_layers`. `where` names the text in errors and in each layer.
[[nodiscard]] std::vector<LayerSpec> read_layers(std::string_view text, const std::string& where);

/// The three sections as JSON text in the job file's own form, with nothing lost but the places.
[[nodiscard]] std::string write_experiment(const Experiment& experiment);
/// Reads YAML or JSON text that holds those sections. `where` names the text in errors.
[[nodiscard]] Experiment read_experiment(std::string_view text, const std::string& where);

}  // namespace gpurun
