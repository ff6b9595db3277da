#pragma once

#include <cstdint>
#include "trainer/pretrained/model_description.h"

namespace gpurun {

/// One for each byte, and one that ends a text.
inline constexpr std::int64_t kByteTokens = 257;

/// Gives a language model that is only a config those tokens, and a plain template for chats.
void use_byte_tokenizer(ModelDescription& description);

}  // namespace gpurun
