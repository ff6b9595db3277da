"""Chats are laid out as transformers lays them out with Jinja2. The loss shows any other token."""

import json

import pytest
import torch
import transformers

from small_language_models import END, load, loss_of, save_model

LIKE_LLAMA_3 = """{{- '<|start|>' }}
{%- if not day is defined %}{%- set day = "1 May" %}{%- endif %}
{#- The first message may give the rules. #}
{%- if messages[0]['role'] == 'system' %}
    {%- set rules = messages[0]['content']|trim %}
    {%- set messages = messages[1:] %}
{%- else %}
    {%- set rules = "" %}
{%- endif %}
{{- "<|start|>system\\n\\nToday: " + day + "\\n" }}
{%- if tools is defined and tools is not none %}{{ tools | tojson(indent=4) }}{%- endif %}
{{- rules + "<|end|>" }}
{%- for message in messages %}
    {%- if not (message.role == 'tool' or 'tool_calls' in message) %}
        {{- '<|start|>' + message['role'] + '\\n\\n' + message['content'] | trim + '<|end|>' }}
    {%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<|start|>assistant\\n\\n' }}
{%- endif %}
"""
LIKE_QWEN = """{%- if tools %}
    {{- raise_exception('No tools') }}
{%- elif messages[0].role == 'system' %}
    {{- '<|start|>system\\n' + messages[0].content + '<|end|>\\n' }}
{%- else %}
    {{- '<|start|>system\\nYou help.<|end|>\\n' }}
{%- endif %}
{% set state = namespace(asked=0) %}
{% for message in messages %}
    {% if message.role == "user" or (message.role == "system" and not loop.first) %}
        {% set state.asked = state.asked + 1 %}
<|start|>{{ message.role }} {{ state.asked }}
{{ message.content }}<|end|>
    {% elif message.role == "assistant" and not message.tool_calls %}
        {{- '<|start|>' ~ message.role ~ '\\n' ~ message.content.lstrip('\\n') ~ '<|end|>\\n' }}
    {%- endif %}
{% endfor %}
{%- if add_generation_prompt %}{{- '<|start|>assistant\\n' }}{%- endif %}
"""
TURNS = [
    {"role": "user", "content": " H\u00e9 {{ 1 }}\n"},
    {"role": "assistant", "content": "\nYes "},
]
CHATS = [TURNS, [{"role": "system", "content": " Be brief.\n"}, *TURNS]]


@pytest.mark.parametrize("template", [LIKE_LLAMA_3, LIKE_QWEN], ids=["llama3", "qwen"])
def test_a_template_gives_the_tokens_of_jinja2(gpurun, template):
    model = save_model("qwen2", gpurun.folder / "model")
    (model / "chat_template.jinja").write_text(template)
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(model)
    rows = []
    for chat in CHATS:
        asked = tokenizer.apply_chat_template(chat[:-1], add_generation_prompt=True)["input_ids"]
        ids = tokenizer.apply_chat_template(chat)["input_ids"]
        ids = ids[: ids.index(tokenizer.convert_tokens_to_ids(END), len(asked)) + 1]
        rows.append((torch.tensor(ids), torch.tensor([-100] * len(asked) + ids[len(asked) :])))
    (gpurun.folder / "chats.json").write_text(json.dumps([{"messages": chat} for chat in CHATS]))
    data = {"train": "chats.json", "test": "chats.json", "validation": "none"}
    train = {"learning_rate": 0, "max_steps": 1}
    run = gpurun.train({"data": data, "model": {"pretrained": "model"}, "train": train})
    loss, tokens = loss_of(load(model), rows)
    assert run.summary["test"]["tokens"] == tokens
    assert run.summary["test"]["loss"] == pytest.approx(loss.item(), rel=1e-6)
