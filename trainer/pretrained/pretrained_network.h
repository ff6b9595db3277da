#pragma once

#include <string>
#include <vector>

#include "common/spec/model_spec.h"
#include "trainer/data/dataset.h"
#include "trainer/layers/network.h"
#include "trainer/pretrained/model_description.h"

namespace gpurun {

/// What the data must become for this model. One that gpurun does not build is refused.
[[nodiscard]] PretrainedInput pretrained_input(const ModelDescription& description);

/// The model with a head of so many outputs, and with `freeze` applied. `where` is that key's
/// place. `columns_rate_scale` is as in `add_columns_beside`.
[[nodiscard]] Network make_pretrained_network(const ModelDescription& description,
                                              const Shape& input, const RecordFormat& format,
                                              const OutputSpec& outputs,
                                              const std::vector<std::string>& freeze = {},
                                              const std::string& where = "",
                                              float columns_rate_scale = 1);

/// Whether a parameter is of the part that transformers or timm adds for the task, or of the
/// layers for a table's other columns.
[[nodiscard]] bool is_of_head(const std::string& name);
/// What its backbone's names start with. A model that was published without a head leaves that out.
[[nodiscard]] std::string backbone_prefix(const ModelDescription& description);
/// transformers' class for the model with its head; empty for timm's.
[[nodiscard]] std::string classifier_class(const ModelDescription& description);
/// A learning rate at which AdamW fine-tunes all of it well.
[[nodiscard]] double fine_tuning_rate(const ModelDescription& description, const Network& network);

}  // namespace gpurun
