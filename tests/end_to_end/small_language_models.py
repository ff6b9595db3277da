"""Small random language models of each family, with chats for them and transformers' training."""

import json
import random

import peft
import tokenizers
import torch
import transformers
from tokenizers import decoders, models, normalizers, pre_tokenizers

from small_models import BATCH, ROWS, stir, weights_in

START, END = "<|start|>", "<|end|>"
TEMPLATE = (
    "{% for m in messages %}{{ '<|start|>' + m['role'] + '\\n' + m['content'] + '<|end|>\\n' }}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|start|>assistant\\n' }}{% endif %}"
)
TOKENS = {"vocab_size": 261, "bos_token_id": 256, "eos_token_id": 257, "initializer_range": 0.2}
LLAMA = TOKENS | {"hidden_size": 18, "intermediate_size": 23, "num_hidden_layers": 2}
LLAMA |= {"num_attention_heads": 3, "num_key_value_heads": 1, "max_position_embeddings": 160}
ROPE = {"rope_type": "llama3", "rope_theta": 50.0, "factor": 4.0, "low_freq_factor": 1.0}
ROPE |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 32}
CONFIGS = {
    # As in SmolLM2, the padding is the end token, and the head is tied.
    "llama": LLAMA
    | {"rope_parameters": ROPE, "pad_token_id": 257, "tie_word_embeddings": True, "head_dim": 8},
    "qwen2": LLAMA | {"rms_norm_eps": 1e-3},
    "gpt2": TOKENS
    | {"n_embd": 15, "n_head": 3, "n_layer": 2, "n_positions": 160}
    | {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0},
}


def make_tokenizer():
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = tokenizers.Tokenizer(models.BPE({c: i for i, c in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([START, END])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token=END, chat_template=TEMPLATE
    )


def save_sentencepiece(folder):
    """As Llama 2's was published: its class overrides what its file says of spaces."""
    words = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "\u2581", "a"]
    vocabulary = {word: i for i, word in enumerate(words)}
    tokenizer = tokenizers.Tokenizer(
        models.BPE(vocabulary, [], unk_token="<unk>", byte_fallback=True)
    )
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend("\u2581"), normalizers.Replace(" ", "\u2581")]
    )
    tokenizer.add_special_tokens(words[:3])
    tokenizer.save(str(folder / "tokenizer.json"))
    template = TEMPLATE.replace(START, "<s>").replace(END, "</s>")
    settings = {"tokenizer_class": "LlamaTokenizer", "legacy": False, "eos_token": "</s>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    (folder / "chat_template.jinja").write_text(template)


def save_model(family, folder, settings=None):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **settings or CONFIGS[family])
    model = transformers.AutoModelForCausalLM.from_config(config)
    stir(model)
    model.save_pretrained(folder)
    make_tokenizer().save_pretrained(folder)
    return folder


def load(folder):
    auto = transformers.AutoModelForCausalLM
    model, info = auto.from_pretrained(folder, output_loading_info=True, dtype=torch.float32)
    assert not any(info.values()), info
    return model


def write_chats(path):
    """All open alike, so that a batch computes their first 16 tokens once."""
    chance = random.Random(5)

    def turn(role):
        return {
            "role": role,
            "content": "".join(chance.choices("ab c\u00e9", k=chance.randint(1, 9))),
        }

    chats = [[turn(role) for role in ["user", "assistant"] * (1 + i % 2)] for i in range(ROWS)]
    chats = [[{"role": "system", "content": "Be it."}, *chat] for chat in chats]
    path.write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in chats))
    return chats


def labelled(chat):
    """Its ids, and those that count or -100: the assistant's words and their end."""
    tokenizer = make_tokenizer()
    ids, labels = [], []
    for turn in chat:
        parts = [f"{START}{turn['role']}\n", turn["content"] + END, "\n"]
        for i, part in enumerate(tokenizer(parts)["input_ids"]):
            ids += part
            labels += part if (i, turn["role"]) == (1, "assistant") else [-100] * len(part)
    return torch.tensor(ids), torch.tensor(labels)


def loss_of(model, rows):
    """The mean over all of their counted tokens, each row by itself, and the count of those."""
    total = sum(
        torch.nn.functional.cross_entropy(
            model(ids[None]).logits[0, :-1], labels[1:], reduction="sum"
        )
        for ids, labels in rows
    )
    count = sum(int((labels[1:] >= 0).sum()) for _, labels in rows)
    return total / count, count


def fit(model, rows, steps, rate):
    optimizer = torch.optim.SGD([p for p in model.train().parameters() if p.requires_grad], rate)
    starts = range(0, len(rows), BATCH)
    for step in range(steps):
        optimizer.zero_grad()
        first = starts[step % len(starts)]
        loss_of(model, rows[first : first + BATCH])[0].backward()
        optimizer.step()
    return model


def weights_of(model, folder):
    model.save_pretrained(folder)
    return weights_in(folder)


def adapters_of(model):
    state = peft.get_peft_model_state_dict(model)
    return {name.removeprefix("base_model.model."): w.detach().numpy() for name, w in state.items()}


def greedy(model, tokenizer, ids, most):
    ids = torch.tensor([ids])
    made = model.generate(
        ids, attention_mask=torch.ones_like(ids), do_sample=False, max_new_tokens=most
    )
    return tokenizer.decode(made[0, ids.shape[1] :], skip_special_tokens=True)
