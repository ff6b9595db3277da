#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/core/json.h"
#include "trainer/data/chat/chat_template.h"
#include "trainer/data/dataset.h"
#include "trainer/data/dictionary.h"

namespace gpurun {

/// A language model's tokens: those of a pretrained model's tokenizer, or the characters or words
/// of the training text. Text that spells a control token stays text. Any number of threads may use
/// it, and a tokenizer or a template is parsed only when it is first needed.
class LanguageEncoder {
 public:
  /// The ids of a vocabulary of characters or words.
  static constexpr std::int32_t kUnknown = 0;
  static constexpr std::int32_t kEnd = 1;
  static constexpr std::int32_t kFirstUnit = 2;

  /// For a published model, without any data.
  explicit LanguageEncoder(const PretrainedInput& model);
  /// `units` have the ids from `kFirstUnit` on.
  LanguageEncoder(TextSpec::Unit unit, Dictionary units);
  /// From what `write` made. The vocabulary is that of `input`.
  LanguageEncoder(const Json& json, const Shape& input, std::string where);
  void write(Json& json) const;

  /// Every id is below this.
  [[nodiscard]] std::int64_t vocabulary() const { return vocabulary_; }
  /// Nothing for a pretrained model.
  [[nodiscard]] std::optional<TextSpec::Unit> unit() const { return unit_; }
  /// The text of a pretrained model's tokenizer.json; else empty.
  [[nodiscard]] const std::string& tokenizer_json() const;
  /// These two are as in `PretrainedInput`.
  [[nodiscard]] const std::string& chat_template() const { return chat_template_; }
  [[nodiscard]] const std::map<std::string, std::string>& special_tokens() const {
    return special_tokens_;
  }
  /// Whether prompts should be laid out as a chat: it has a template, and was not trained on plain
  /// text or on prompts and completions.
  [[nodiscard]] bool chats() const;
  void set_trained_on_chats(bool on_chats) { raw_ = !on_chats; }

  /// The start of a text, as training would have it. There is at least one token.
  [[nodiscard]] std::vector<std::int32_t> encode_prompt(std::string_view text) const;
  /// A chat, up to where the assistant's next answer begins.
  [[nodiscard]] std::vector<std::int32_t> encode_chat(
      const std::vector<ChatMessage>& messages) const;
  /// Whether the token ends a text or an answer.
  [[nodiscard]] bool ends(std::int32_t id) const;
  /// Without the special tokens. A character that is cut short at the end is U+FFFD.
  [[nodiscard]] std::string decode(std::span<const std::int32_t> ids) const;

  // For training.

  /// What the tokenizer puts before every text; often nothing.
  [[nodiscard]] std::span<const std::int32_t> opening() const;
  /// What follows every text.
  [[nodiscard]] std::int32_t end_token() const;
  /// With nothing around it. While the vocabulary is yet to be chosen, characters and words are
  /// added to `met`, which takes its place.
  [[nodiscard]] std::vector<std::int32_t> encode_text(std::string_view text,
                                                      Dictionary* met = nullptr) const;
  /// The first `most` tokens of a whole chat. The assistant's, with their end tokens, are
  /// `kMarked`.
  [[nodiscard]] std::vector<std::int32_t> mark_answers(const std::vector<ChatMessage>& messages,
                                                       std::size_t most) const;

 private:
  struct Tokens;
  struct Layout;
  struct Parsed;
  [[nodiscard]] const Tokens& tokens() const;
  [[nodiscard]] const Layout& layout() const;
  [[nodiscard]] std::vector<std::int32_t> ids_of(std::span<const ChatPiece> pieces) const;
  [[nodiscard]] std::vector<std::int32_t> checked(std::vector<std::int32_t> ids) const;

  std::int64_t vocabulary_ = 0;
  std::optional<TextSpec::Unit> unit_;
  Dictionary units_;
  std::string name_;  ///< The model's, for messages.
  std::string tokenizer_json_;
  std::string chat_template_;
  std::map<std::string, std::string> special_tokens_;
  bool raw_ = false;
  std::shared_ptr<Parsed> parsed_;  ///< Copies share it.
};

}  // namespace gpurun
