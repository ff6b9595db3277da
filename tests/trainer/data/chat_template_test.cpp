// The expected texts are those of Jinja2 3.1.6, set up by transformers.
#include "trainer/data/chat/chat_template.h"

#include <gmock/gmock.h>

#include "common/core/error.h"

namespace gpurun {
namespace {

using testing::HasSubstr;

struct TemplateCase {
  std::string source;
  std::string expected;
};

const std::vector<ChatMessage> kShortChat = {{"system", "Be brief. "},
                                             {"user", " Hé</s>\n"},
                                             {"assistant", "hm</think>\nYes"},
                                             {"user", "Why?"}};

std::vector<ChatPiece> chat_pieces(const std::string& source,
                                   const std::vector<ChatMessage>& chat) {
  return ChatTemplate(source, {{"bos_token", "<s>"}, {"eos_token", "</s>"}}, "the model")
      .render(chat, true);
}

std::string rendered_chat(const std::string& source,
                          const std::vector<ChatMessage>& chat = kShortChat) {
  std::string text;
  for (const ChatPiece& piece : chat_pieces(source, chat)) text += piece.text;
  return text;
}

std::string template_refusal(const std::string& source,
                             const std::vector<ChatMessage>& chat = kShortChat) {
  try {
    return "rendered as " + rendered_chat(source, chat).substr(0, 20);
  } catch (const Error& error) {
    EXPECT_EQ(error.fault(), Fault::invalid_data);
    EXPECT_EQ(error.diagnoses().front().where, "the model");
    return error.diagnoses().front().cause;
  }
}

TEST(ChatTemplate, RendersOneInTheMannerOfSmolLm) {
  const std::string source =
      R"jinja({% for m in messages %}{% if loop.first and messages[0]['role'] != 'system' %}{{ '<|im_start|>system
Be kind.<|im_end|>
' }}{% endif %}{{'<|im_start|>' + m['role'] + '
' + m['content'] + '<|im_end|>' + '
'}}{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant
' }}{% endif %})jinja";
  EXPECT_EQ(rendered_chat(source),
            "<|im_start|>system\nBe brief. <|im_end|>\n<|im_start|>user\n "
            "Hé</s>\n<|im_end|>\n<|im_start|>assistant\nhm</"
            "think>\nYes<|im_end|>\n<|im_start|>user\nWhy?<|im_end|>\n<|im_start|>assistant\n");
}

TEST(ChatTemplate, RendersOneInTheMannerOfLlama2) {
  const std::string source = R"jinja({% if messages[0]['role'] == 'system' %}
  {% set turns = messages[1:] %}{% set rules = messages[0]['content'] %}
{% else %}
  {% set turns = messages %}{% set rules = false %}
{% endif %}
{% for turn in turns %}
  {% if (turn['role'] == 'user') != (loop.index0 % 2 == 0) %}
    {{ raise_exception('Take turns, ' ~ turn.role) }}
  {% endif %}
  {% set said = turn['content'] %}
  {% if loop.index0 == 0 and rules != false %}
    {% set said = '<<SYS>>\n' + rules + '\n<</SYS>>\n\n' + said %}
  {% endif %}
  {% if turn['role'] == 'user' %}{{ bos_token + '[INST] ' + said.strip() + ' [/INST]' }}
  {%- else %}{{ ' ' + said.strip() + ' ' + eos_token }}{% endif %}
{% endfor %})jinja";
  EXPECT_EQ(rendered_chat(source),
            "<s>[INST] <<SYS>>\nBe brief. \n<</SYS>>\n\n Hé</s> [/INST] hm</think>\nYes "
            "</s><s>[INST] Why? [/INST]");
}

TEST(ChatTemplate, RendersOneInTheMannerOfLlama3) {
  const std::string source = R"jinja({{- bos_token }}
{%- if not day is defined %}
  {%- set day = strftime_now("%d %b") if strftime_now is defined else "1 May" %}
{%- endif %}
{#- The first message may give the rules. #}
{%- set rules = "" %}
{%- if messages[0].role == 'system' %}
  {%- set rules = messages[0].content|trim %}
  {%- set messages = messages[1:] %}
{%- endif %}
{{- "<|h|>system<|/h|>\n\nToday: " + day + "\n" }}
{%- if tools is not none %}
  {{- "Tools: " + tools | reject('equalto', 'code') | sort | join(", ") }}
  {%- for t in tools %}{{ t | tojson(indent=4) }}{{ t.name.zfill(1.5) }}{% endfor %}
{%- endif %}
{{- rules + "<|eot|>" }}
{%- for m in messages if not (m.role == 'tool' or 'tool_calls' in m) %}
  {{- '<|h|>' + m.role + '<|/h|>\n\n'+ m['content'] | trim + '<|eot|>' }}
{%- endfor %}
{%- if add_generation_prompt %}{{- '<|h|>assistant<|/h|>\n\n' }}{%- endif %}
)jinja";
  EXPECT_EQ(rendered_chat(source),
            "<s><|h|>system<|/h|>\n\nToday: 1 May\nBe "
            "brief.<|eot|><|h|>user<|/h|>\n\nHé</s><|eot|><|h|>assistant<|/h|>\n\nhm</"
            "think>\nYes<|eot|><|h|>user<|/h|>\n\nWhy?<|eot|><|h|>assistant<|/h|>\n\n");
}

TEST(ChatTemplate, RendersOneInTheMannerOfQwen) {
  const std::string source = R"jinja({%- if tools %}{{- '# Tools\n{\"name\": <name>}' }}
{%- elif messages[0].role != 'system' %}{{- '<|im_start|>system\nHelp.<|im_end|>\n' }}
{%- endif %}
{%- set ns = namespace(asked=-1) %}
{%- for m in messages[::-1] %}
  {%- if m.role == "user" %}{% set ns.asked = messages|length - loop.index %}{% break %}{% endif %}
{%- endfor %}
{%- for m in messages %}
  {{- '<|im_start|>' + m.role + '\n' }}
  {%- if m.role == "assistant" and not m.tool_calls and loop.index0 < ns.asked %}
    {%- generation %}{{ m.content.split('</think>')[-1].lstrip('\n') }}{% endgeneration %}
  {%- else %}{{ m.content }}{% endif %}
  {{- '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{- '<|im_start|>assistant\n' }}{%- endif %})jinja";
  EXPECT_EQ(rendered_chat(source),
            "<|im_start|>system\nBe brief. <|im_end|>\n<|im_start|>user\n "
            "Hé</"
            "s>\n<|im_end|>\n<|im_start|>assistant\nYes<|im_end|>\n<|im_start|>user\nWhy?<|im_end|>"
            "\n<|im_start|>assistant\n");
}

TEST(ChatTemplate, RendersOneInTheMannerOfMistral) {
  const std::string source =
      R"jinja({%- set asked = messages | selectattr("role", "equalto", "user") | list %}
{%- set rules = messages | selectattr("role", "eq", "system") | map(attribute="content") | join %}
{{- bos_token }}
{%- for m in messages | rejectattr("role", "equalto", "system") %}
  {%- if m.tool_calls is defined and m.tool_calls is not none %}{% continue %}{% endif %}
  {%- if m["role"] == "user" %}
    {{- "[INST] " + (rules + "\n\n" if rules and m == asked[-1] else "") + m.content + "[/INST]" }}
  {%- else %}
    {{- " " + m["content"]|trim + eos_token}}
  {%- endif %}
{%- endfor %})jinja";
  EXPECT_EQ(rendered_chat(source),
            "<s>[INST]  Hé</s>\n[/INST] hm</think>\nYes</s>[INST] Be brief. \n\nWhy?[/INST]");
}

TEST(ChatTemplate, RendersOneInTheMannerOfZephyr) {
  const std::string source = R"jinja({% for m in messages %}
{% if m['role'] in ['user', 'system', 'assistant'] %}
{{ '<|' + m['role'] + '|>\n'  + m['content'] + eos_token }}
{% endif %}
{% if loop.last and add_generation_prompt %}
{{ '<|assistant|>' }}
{% endif %}
{% endfor %})jinja";
  EXPECT_EQ(
      rendered_chat(source),
      "<|system|>\nBe brief. </s>\n<|user|>\n "
      "Hé</s>\n</s>\n<|assistant|>\nhm</think>\nYes</s>\n<|user|>\nWhy?</s>\n<|assistant|>\n");
}

TEST(ChatTemplate, FollowsJinjaInTheSmallThings) {
  const TemplateCase cases[] = {
      {"a\r\n  {# c #}\n  {%+ if 1 +%}\n b {%- endif -%} \n c\n", "a\n  \n bc"},
      {" {{ 1 }} {% if 1 %} x{% endif %}\n\n", " 1  x"},
      {R"({{ 'a\x41\u00e9\101\q' "b" }}{{ {'a': {'b': 1}}.a.b }})", R"(aAéA\qb1)"},
      {"{{ -7 // 2 }} {{ -7 % 2 }} {{ 1 + 2 * 3 }} {{ 1 ~ none ~ true ~ x }} {{ '-' * 3 }}",
       "-4 1 7 1NoneTrue ---"},
      {"{{ 0 or 'b' }} {{ 1 and 0 }} {{ 'a' if x }} {{ 1 not in [true] }} {{ (1,) == [1] }}",
       "b 0  False False"},
      {"{{ 'héllo'[1] }} {{ 'héllo'[-9:3] }} {{ 'héllo'[::-2] }} {{ 'hé'|length }}{{ [1][5] }}",
       "é hél olh 2"},
      {R"({{ '\u3000a\x1f'|trim }} {{ ' a  b c '.split(none, 1)|tojson }} {{ 'aXa'.strip('a') }})",
       R"(a ["a", "b c "] X)"},
      {R"({{ "it's a-b"|title }} {{ "it's".title() }} {{ 'aB'|capitalize }})", "It's A-B It'S Ab"},
      {R"({{ {'a': [1, none], 'b': {}}|tojson(indent=1) }} {{ ['é"\x01', true]|tojson }})",
       "{\n \"a\": [\n  1,\n  null\n ],\n \"b\": {}\n} [\"é\\\"\\u0001\", true]"},
      {"{{ x is iterable }} {{ {} is sequence }} {{ 4 is divisibleby 2 }} {{ x|d('y') }}",
       "True True True y"},
      {"{% set n = 1 %}{% for i in range(2) %}{% set n = n + 1 %}{{ n }}{% endfor %}{{ n }}",
       "221"},
      {"{% for i in [1] %}[{{ bos_token }}]{% endfor %}{% set bos_token = 1 %}", "[]"},
      {"{% for i in [1] %}{% break %}{% else %}else{% endfor %}", "else"},
      {"{% for k, v in {'a': 1, 'b': 2}.items() %}{{ k ~ v ~ loop.revindex }}{% endfor %}",
       "a12b21"},
      {"{% macro f(a, b=2) %}{{ a + b }}{% endmacro %}{{ f(1) ~ f(b=5, a=1) }}", "36"},
      {"{% set x %}a{{ 1 }}{% endset %}{{ x|upper }}{{ 'yes' if []|select }}", "A1yes"},
  };
  for (const auto& [source, expected] : cases) EXPECT_EQ(rendered_chat(source), expected) << source;
}

TEST(ChatTemplate, KeepsTheOriginOfAMessagesText) {
  const TemplateCase cases[] = {
      {"('<' + a + b + '>')", "<0( a</s> )1(b\n)>"},
      {"(' ' ~ a ~ eos_token)|trim", "0(a</s> )</s>"},
      {"('xy' + a)[1:4]", "y0( a)"},
      {"(a + 'x')[::-3]", "x0(sa)"},
      {"a|replace('a', '<s>')", "0( <s></s> )"},
      {"'<{}>'.replace('{}', b)", "<1(b\n)>"},
      {"(a + 'x').split()|join('-')", "0(a</s>)-x"},
      {"('x' + b)|upper", "X1(B\n)"},
      {"{b: b}|tojson", R"x({"1(b\n)": "1(b\n)"})x"},
      {"b|list|first * 2", "1(bb)"},
  };
  const std::string names = "{% set a, b = messages|map(attribute='content') %}";
  for (const auto& [source, expected] : cases) {
    std::string marked;
    for (const auto& [text, message] :
         chat_pieces(names + "{{ " + source + " }}", {{"user", " a</s> "}, {"assistant", "b\n"}})) {
      marked +=
          message == ChatPiece::kOfTemplate ? text : std::to_string(message) + "(" + text + ")";
    }
    EXPECT_EQ(marked, expected) << source;
  }
  EXPECT_THAT(template_refusal("", {{"user</s>", ""}}), HasSubstr("the role 'user</s>'"));
}

TEST(ChatTemplate, RefusesByNameWhatItCannotRender) {
  const TemplateCase cases[] = {
      {"\n\n{{ x|wordwrap }}", "line 3 of the chat template: the filter 'wordwrap'"},
      {"{{ 'a'.zfill(3) }}", "the method 'zfill'"},
      {"{{ 'a' is lower }}", "the test 'lower'"},
      {"{{ strftime_now('%d') }}", "the function 'strftime_now'"},
      {"{% include 'other' %}", "the tag 'include'"},
      {"{{ 1.5 }}", "the number 1.5"},
      {"{{ messages }}", "printing a list"},
      {"{{ 'ß'|upper }}", "not ASCII"},
      {"{{ messages[0].items is defined }}", "the attribute 'items'"},
      {"{{ 9223372036854775807 + 1 }}", "more than 64 bits"},
      {"{% set s = [1]|select %}{{ s|first }}{{ s|first }}", "an iterator twice"},
      {"{% set n = namespace() %}{% for i in [1] if n.a %}{% endfor %}", "a namespace in"},
      {"{% if x %}", "expected 'endif'"},
      {"{{ 'a }}", "a string is not closed"},
      {"{{ raise_exception('No ' + messages[0].role) }}", "refuses these messages: No system"},
  };
  for (const auto& [source, expected] : cases)
    EXPECT_THAT(template_refusal(source), HasSubstr(expected));
}

TEST(ChatTemplate, BoundsWhatATemplateCanAskFor) {
  const auto times = [](int count, const std::string& text) {
    std::string all;
    for (int i = 0; i < count; ++i) all += text;
    return all;
  };
  const auto grown = [](const std::string& step) {
    return "{% set n = namespace(x='x') %}{% for i in range(99) %}{% set n.x = " + step +
           " %}{% endfor %}";
  };
  const TemplateCase cases[] = {
      {"{{" + times(9999, "(") + "}}", "levels of nesting"},
      {"{{" + times(9999, "not ") + "}}", "levels of nesting"},
      {"{{ 1" + times(9999, "+1") + "}}", "levels of nesting"},
      {times(9999, "{% if 1 %}"), "levels of nesting"},
      {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "levels of nesting"},
      {grown("[n.x]"), "levels of nesting"},
      {grown("[n.x, n.x]"), "bytes in a list"},
      {grown("n.x + n.x"), "bytes in a text"},
      {grown("n"), "storing a namespace"},
      {"{{ range(999999999) }}", "items in a list"},
      {"{% set r = range(999) %}" + times(3, "{% for i in r %}") + times(3, "{% endfor %}"),
       "too many steps"},
      {std::string(300'000, ' '), "more than 262144 bytes"},
  };
  for (const auto& [source, expected] : cases)
    EXPECT_THAT(template_refusal(source), HasSubstr(expected));
}

}  // namespace
}  // namespace gpurun
