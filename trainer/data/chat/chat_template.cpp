#include "trainer/data/chat/chat_template.h"

#include "common/core/error.h"
#include "trainer/data/chat/renderer.h"

namespace gpurun {
namespace {

/// A longer chat may take more work: this much for each of its bytes.
constexpr std::size_t kWorkPerChatByte = 64;

Error template_error(const std::string& where, int line, const jinja::Refusal& refusal) {
  return Error(
      {Fault::invalid_data, where,
       "cannot render line " + std::to_string(line) + " of the chat template: " + refusal.what(),
       "lay out the text yourself, in rows with 'prompt' and 'completion'"});
}

jinja::Value listed_messages(const std::vector<ChatMessage>& messages, const std::string& where) {
  const jinja::Value role = jinja::string("role");
  const jinja::Value content = jinja::string("content");
  jinja::Items list;
  for (const ChatMessage& message : messages) {
    const int index = static_cast<int>(list.values.size());
    // A role is printed as the template's own text, where it could spell a control token.
    if (!jinja::is_among(message.role, "system user assistant tool")) {
      throw Error({Fault::invalid_data, where,
                   "message " + std::to_string(index + 1) + " has the role '" +
                       message.role.substr(0, jinja::kMaxShort) + "'",
                   "use 'system', 'user', 'assistant' or 'tool'"});
    }
    jinja::Items fields;
    fields.set(role, jinja::string(message.role));
    fields.set(content, jinja::string(jinja::Text(message.content, index)));
    list.add(jinja::collection(jinja::Kind::mapping, std::move(fields)));
  }
  return jinja::collection(jinja::Kind::list, std::move(list));
}

}  // namespace

struct ChatTemplate::Parsed {
  jinja::Block root;
  jinja::Scope variables;
  std::string where;
};

// NOLINTNEXTLINE(performance-unnecessary-value-param): the variables are taken over.
ChatTemplate::ChatTemplate(std::string_view source, std::map<std::string, std::string> variables,
                           std::string where) {
  auto parsed = std::make_shared<Parsed>();
  parsed->where = std::move(where);
  int line = 1;
  try {
    // transformers always passes these two.
    parsed->variables.values = {{"tools", jinja::none()}, {"documents", jinja::none()}};
    for (const auto& [name, text] : variables) parsed->variables.values[name] = jinja::string(text);
    parsed->root = jinja::parse(source, line);
  } catch (const jinja::Refusal& refusal) {
    throw template_error(parsed->where, line, refusal);
  }
  parsed_ = std::move(parsed);
}

std::vector<ChatPiece> ChatTemplate::render(const std::vector<ChatMessage>& messages,
                                            bool add_generation_prompt) const {
  int line = 1;
  try {
    const jinja::Value chat = listed_messages(messages, parsed_->where);
    const jinja::Scope given{
        &parsed_->variables,
        {{"messages", chat}, {"add_generation_prompt", jinja::boolean(add_generation_prompt)}}};
    const jinja::Budget budget(jinja::kMaxWork + kWorkPerChatByte * chat.weight());
    return jinja::Renderer(given, budget, line).render(parsed_->root).pieces();
  } catch (const jinja::Refusal& refusal) {
    throw template_error(parsed_->where, line, refusal);
  } catch (const jinja::Raised& raised) {
    throw Error({Fault::invalid_data, parsed_->where,
                 "the chat template refuses these messages: " +
                     std::string(std::string_view(raised.what()).substr(0, 4 * jinja::kMaxShort))});
  }
}

}  // namespace gpurun
