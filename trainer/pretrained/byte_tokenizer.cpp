#include "trainer/pretrained/byte_tokenizer.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include "common/core/json.h"

namespace gpurun {

void use_byte_tokenizer(ModelDescription& description) {
  constexpr const char* kEnd = "<|endoftext|>";
  Json tokenizer = Json::parse(R"({
    "version": "1.0",
    "added_tokens": [{"id": 256, "content": "<|endoftext|>", "special": true, "normalized": false,
                      "single_word": false, "lstrip": false, "rstrip": false}],
    "decoder": {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}]},
    "model": {"type": "BPE", "byte_fallback": true, "merges": []}})");
  Json& vocabulary = tokenizer["model"]["vocab"];
  for (int byte = 0; byte + 1 < kByteTokens; ++byte)
    vocabulary[fmt::format("<0x{:02X}>", byte)] = byte;
  vocabulary[kEnd] = kByteTokens - 1;
  description.tokenizer = tokenizer.dump();
  description.processor =
      Json{{"tokenizer_class", "PreTrainedTokenizerFast"},
           {"eos_token", kEnd},
           {"chat_template",
            "{% for m in messages %}{{ m.role + ': ' + m.content + eos_token }}{% endfor %}"
            "{% if add_generation_prompt %}assistant: {% endif %}"}}
          .dump();
}

}  // namespace gpurun
