#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace gpurun {

struct ChatMessage {
  std::string role;  ///< "system", "user" or "assistant"
  std::string content;
};

/// A stretch of a rendered chat.
struct ChatPiece {
  static constexpr int kOfTemplate = -1;
  std::string text;
  /// The message whose content this text is of. Only the template's own may hold control tokens.
  int message = kOfTemplate;
};

/// A model's chat template, in the part of Jinja that such templates use. It renders as
/// transformers' Jinja2 does, or else throws an Error of `Fault::invalid_data` that names what it
/// cannot render. It never changes, so any number of threads may use it.
class ChatTemplate {
 public:
  /// `variables` are the special tokens, such as "bos_token". `where` names the template in errors.
  ChatTemplate(std::string_view source, std::map<std::string, std::string> variables,
               std::string where);

  /// No two neighbouring pieces are of the same origin.
  [[nodiscard]] std::vector<ChatPiece> render(const std::vector<ChatMessage>& messages,
                                              bool add_generation_prompt) const;

 private:
  struct Parsed;
  std::shared_ptr<const Parsed> parsed_;
};

}  // namespace gpurun
