#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/core/json.h"
#include "trainer/data/chat/chat_template.h"
#include "trainer/data/dataset.h"

namespace gpurun {

/// A language model's tokens: those of a pretrained model's tokenizer, or the characters or words
/// of the training text.
class LanguageEncoder {
 public:
  /// For a published model, without any data.
  explicit LanguageEncoder(const PretrainedInput& model);

  /// The text of a pretrained model's tokenizer.json; else empty.
  [[nodiscard]] const std::string& tokenizer_json() const;
  /// Whether prompts should be laid out as a chat: it has a template, and was not trained on plain
  /// text or on prompts and completions.
  [[nodiscard]] bool chats() const;

  /// The start of a text, as training would have it. There is at least one token.
  [[nodiscard]] std::vector<std::int32_t> encode_prompt(std::string_view text) const;
  /// A chat, up to where the assistant's next answer begins.
  [[nodiscard]] std::vector<std::int32_t> encode_chat(
      const std::vector<ChatMessage>& messages) const;
  /// Whether the token ends a text or an answer.
  [[nodiscard]] bool ends(std::int32_t id) const;
  /// Without the special tokens. A character that is cut short at the end is U+FFFD.
  [[nodiscard]] std::string decode(std::span<const std::int32_t> ids) const;
};

}  // namespace gpurun
