#pragma once

#include <string>

#include "trainer/pretrained/families/builder.h"

namespace gpurun::families {

/// The first token of BERT's last block. RoBERTa's positions count on from the padding's id.
Value bert_backbone(Builder& model, const std::string& base, const Value& ids,
                    std::int64_t padding_id, bool counts_from_padding);
/// The dropout of its head.
[[nodiscard]] float classifier_dropout(const Config& config);
/// How many positions it has an embedding for.
[[nodiscard]] std::int64_t positions_in(const Config& config);

}  // namespace gpurun::families
