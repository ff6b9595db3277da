// A model's chat template, rendered for one chat.
#include "trainer/data/chat/chat_template.h"

#include "common/core/error.h"
#include "tests/fuzz/target.h"

namespace gpurun::fuzz {
namespace {

void read_chat_template(std::string_view bytes) {
  // No template can hold or make this byte, which is not UTF-8, so it shows where content goes.
  const std::vector<ChatMessage> chat = {
      {"system", "Be \xff brief."}, {"user", " \xff</s>\"é\n"}, {"assistant", "a,\xff"}};
  const ChatTemplate layout(bytes, {{"eos_token", "</s>"}}, "the template");
  int previous = ChatPiece::kOfTemplate - 1;
  for (const auto& [text, message] : layout.render(chat, true)) {
    ensure(!text.empty() && message != previous, "neighbouring pieces differ in origin");
    ensure(message >= ChatPiece::kOfTemplate && message < std::ssize(chat), "an origin is known");
    ensure(message != ChatPiece::kOfTemplate || text.find('\xff') == std::string::npos,
           "a message's text never passes for the template's");
    previous = message;
  }
}

}  // namespace

Target chat_template_target() {
  return {"chat_template",
          read_chat_template,
          {"{% for m in messages %}\n{{ '<' + m['role'] + '>\\n' + m.content|trim }}{% endfor %}",
           "{%- if tools %}{{ 1.5 }}{% elif x is not none -%} {# a #}{{ eos_token }}{% endif %}",
           "{% set n = namespace(a='') %}{% set n.a = messages[1].content[::-1] * 2 %}{{ n.a }}",
           "{{ messages|selectattr('role', 'eq', 'user')|list|tojson(indent=2) }}",
           "{% macro f(a, b=',') %}{{ a.split(b)|join('-') }}{% endmacro %}{{ f('a,b') }}",
           "{% for k, v in messages[-1].items() if k %}{{ v.replace('a', k) }}{% endfor %}",
           "{% generation %}{{ {'a': (7 // 2, [1])}.a[0] if 1 < 2 else 0 }}{% endgeneration %}"},
          {"{{", "}}", "{%", "-%}", "{% break %}", "{% else %}", "loop.last", "|first", "|reverse",
           "|map('upper')", "[1:]", " ~ ", " in ", "range(9)", "9223372036854775807", "\\u00e9",
           "messages[1].content", ".strip()", "raise_exception('')"}};
}

}  // namespace gpurun::fuzz
