"""Texts that try a tokenizer, and small tokenizers in the manner of larger ones."""

# ruff: noqa: RUF001, SIM905 (look-alike letters are the point, and a list of them would be long)

import functools
import json
import random
import unicodedata

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

WORDS = (
    "the The THE tokenizer unbelievable don't I'LL we've She'S do not n't 3.14 1234567 2026-01-01 "
    "naïve café Ångström İstanbul ıſ STRAẞE ΟΔΟΣ ǅ ﬁn ½ ² Ⅷ ｆｕｌｌ ｶﾞｷﾞ ㍿ ™ … — «a» ¿qué? "
    "a_b x=y+1; #tag ##ing http://a.b/c?d=e привет Ёж 你好世界 𠀀 こんにちは 한국어 ㅋㅋㅋ "
    "مَرْحَبًا ﷺ שָׁלוֹם नमस्ते क्षि ๑๒ น้ำ Tiếng Việt ▁ ▁▁a Ġ <0x41> </s> <s> <unk> <mask> [MASK] "
    "[mask] [CLS] [SEP] <|endoftext|> <|im_start|> <|im_end|> <|im_ 😀 👍🏽 👩‍👩‍👧 🇩🇪🇫🇷 ❤️ 1️⃣ 🫠"
).split()
SPACES = [
    *" \t\n\r\v\f\0\x1c\x1f\x7f\x85\xa0\xad\u1680\u180e\u2003\u2009\u200b\u200c\u200d\u2028\u2029",
    *"\u202f\u205f\u2060\u3000\ufeff\ufffd\ue000",
    *("  ", "    ", "\r\n", "\n\n", " \n "),
]
BLOCKS = [
    (0x20, 0x7F), (0x20, 0x7F), (0x80, 0x250), (0x300, 0x370), (0x370, 0x530), (0x590, 0x900),
    (0x900, 0xF00), (0x1100, 0x1200), (0x1E00, 0x2000), (0x2000, 0x2C00), (0x3000, 0x3400),
    (0x4E00, 0xA000), (0xAC00, 0xD7A4), (0xF900, 0x10000), (0x10000, 0x20000), (0x1F300, 0x1FB00),
]  # fmt: skip
# The letters, marks, digits and punctuation of Unicode 15, which Debian 12's PCRE2 does not know.
TOO_NEW = [
    (0xCF3, 0xCF3), (0xECE, 0xECE), (0x10EFD, 0x10EFF), (0x1123F, 0x11241), (0x11B00, 0x11B09),
    (0x11F00, 0x11F59), (0x1342F, 0x1342F), (0x13440, 0x13455), (0x1B132, 0x1B132),
    (0x1B155, 0x1B155), (0x1D2C0, 0x1D2D3), (0x1DF25, 0x1DF2A), (0x1E030, 0x1E08F),
    (0x1E4D0, 0x1E4F9), (0x2B739, 0x2B739), (0x2EBF0, 0x2EE5D), (0x31350, 0x323AF),
]  # fmt: skip


@functools.cache
def is_settled(code):
    """Whether it is a character of Unicode 14, or a later symbol such as an emoji."""
    newer = any(first <= code <= last for first, last in TOO_NEW)
    return not newer and unicodedata.category(chr(code)) not in ("Cn", "Cs")


@functools.cache
def mixed_texts(count):
    """Seeded texts of mixed scripts, emoji and odd spaces. More of them start with the same."""
    chance = random.Random(21)

    def part():
        kind = chance.random()
        if kind < 0.4:
            word = chance.choice(WORDS)
            return unicodedata.normalize("NFD", word) if kind < 0.08 else word
        if kind < 0.75:
            return " " if kind < 0.6 else chance.choice(SPACES)
        codes = chance.choices(range(*chance.choice(BLOCKS)), k=chance.randint(1, 4))
        text = "".join(map(chr, filter(is_settled, codes)))
        # A repeat has several cuts with the same tokens, whose scores differ only by rounding.
        return text[:1] * chance.choice([3, 5, 7, 11, 101]) if kind < 0.78 else text

    return ["".join(part() for _ in range(chance.randrange(16))) for _ in range(count)]


def trained(model, trainer, **stages):
    tokenizer = Tokenizer(model)
    for name, stage in stages.items():
        setattr(tokenizer, name, stage)
    tokenizer.train_from_iterator(mixed_texts(300), trainer)
    return tokenizer


def changed(tokenizer, change):
    """`change` edits the file's JSON in place."""
    file = json.loads(tokenizer.to_str())
    change(file)
    return Tokenizer.from_str(json.dumps(file))


def sentence_piece_bpe(byte_tokens=256, fuse_unk=True):
    special = ["<unk>", "<s>", "</s>"]
    spelled = [f"<0x{byte:02X}>" for byte in range(byte_tokens)]
    tokenizer = trained(
        models.BPE(unk_token="<unk>", fuse_unk=fuse_unk, byte_fallback=True),
        trainers.BpeTrainer(vocab_size=900, special_tokens=special + spelled, limit_alphabet=200),
        pre_tokenizer=pre.Metaspace(),
        post_processor=processors.TemplateProcessing("<s> $A", "<s> $A <s>:1 $B:1", [("<s>", 1)]),
        decoder=decoders.Sequence(
            [
                decoders.Replace("▁", " "),
                decoders.ByteFallback(),
                decoders.Fuse(),
                decoders.Strip(" ", 1, 0),
            ]
        ),
    )
    return changed(tokenizer, lambda file: file.update(added_tokens=file["added_tokens"][:3]))


def like_llama2():
    tokenizer = sentence_piece_bpe()
    tokenizer.normalizer = norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")])
    tokenizer.pre_tokenizer = None
    tokenizer.add_tokens([AddedToken("tokenizer", normalized=True)])
    return tokenizer


def like_later_llama2():
    tokenizer = sentence_piece_bpe()
    tokenizer.pre_tokenizer = pre.Metaspace(prepend_scheme="first", split=False)
    return tokenizer


def byte_level_bpe(digits, **settings):
    words = (
        rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|\p{{N}}{digits}"
        r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )
    spelling = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer = trained(
        models.BPE(**settings),
        trainers.BpeTrainer(vocab_size=1200, initial_alphabet=pre.ByteLevel.alphabet()),
        pre_tokenizer=pre.Sequence([pre.Split(Regex(words), "isolated"), spelling]),
        decoder=decoders.ByteLevel(),
    )
    tokenizer.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    return tokenizer


def like_llama3():
    tokenizer = byte_level_bpe("{1,3}", ignore_merges=True)
    start = [("<|im_start|>", tokenizer.token_to_id("<|im_start|>"))]
    template = processors.TemplateProcessing("<|im_start|> $A", "<|im_start|> $A $B:1", start)
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    # Some words are then tokens that no merge makes.
    return changed(tokenizer, lambda file: file["model"]["merges"].__delitem__(slice(300, None)))


def like_qwen2():
    tokenizer = byte_level_bpe("")
    tokenizer.normalizer = norm.NFC()
    tokenizer.post_processor = processors.ByteLevel()
    tokenizer.add_tokens([AddedToken("<mask>", normalized=False)])
    return tokenizer


def unigram_with_bytes():
    tokenizer = trained(
        models.Unigram(),
        trainers.UnigramTrainer(vocab_size=2000, special_tokens=["<unk>"], unk_token="<unk>"),
        normalizer=norm.Sequence([norm.NFKC(), norm.Replace(Regex(" {2,}"), " ")]),
        pre_tokenizer=pre.Metaspace(),
        decoder=decoders.Sequence([decoders.Metaspace(), decoders.ByteFallback()]),
    )

    def add_bytes(file):
        file["model"]["byte_fallback"] = True
        file["model"]["vocab"] += [[f"<0x{byte:02X}>", -30.0] for byte in range(0xF0)]

    return changed(tokenizer, add_bytes)


def with_odd_added_tokens():
    tokenizer = byte_level_bpe("+")
    tokenizer.normalizer = norm.Lowercase()
    tokenizer.post_processor = processors.BertProcessing(("a", 5), ("b", 6))
    tokenizer.add_tokens(
        [
            AddedToken("THE", single_word=True),
            AddedToken("a", single_word=True, lstrip=True, normalized=False),
            AddedToken("[MASK]", lstrip=True, rstrip=True, normalized=False),
            AddedToken("<|im_", rstrip=True, normalized=False),
            AddedToken("你好"),
            AddedToken("你好世"),
            AddedToken("\n\n"),
        ]
    )
    return tokenizer


SMALL = {
    "llama2": like_llama2,
    "later-llama2": like_later_llama2,
    "llama3": like_llama3,
    "qwen2": like_qwen2,
    "some-bytes": lambda: sentence_piece_bpe(byte_tokens=0xE0),
    "unknowns-apart": lambda: sentence_piece_bpe(byte_tokens=0, fuse_unk=False),
    "unigram-with-bytes": unigram_with_bytes,
    "added-tokens": with_odd_added_tokens,
}


def transparent(normalizer=None, pre_tokenizer=None):
    """Its ids show each byte of each word, and whether it is the word's first."""
    tokens = ["?!", *(start + byte for byte in pre.ByteLevel.alphabet() for start in ("", "##"))]
    vocab = {token: number for number, token in enumerate(sorted(tokens))}
    tokenizer = Tokenizer(models.WordPiece(vocab, unk_token="?!", max_input_chars_per_word=9999))
    tokenizer.normalizer = normalizer
    steps = [pre_tokenizer, pre.ByteLevel(add_prefix_space=False, use_regex=False)]
    tokenizer.pre_tokenizer = pre.Sequence([step for step in steps if step is not None])
    return tokenizer


BEHAVIORS = ("removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous")
NORMALIZERS = {
    "nfc": norm.NFC(),
    "nfd": norm.NFD(),
    "nfkc": norm.NFKC(),
    "nfkd": norm.NFKD(),
    "lowercase": norm.Lowercase(),
    "strip-accents": norm.StripAccents(),
    "bert": norm.BertNormalizer(),
    "bert-accents": norm.BertNormalizer(False, False, True, False),
    "strip": norm.Strip(),
    "strip-right": norm.Strip(left=False),
    "replace-empty-matches": norm.Replace(Regex(r"(?<=.)a*"), "-"),
    "replace-lines": norm.Replace(Regex(r"^.|\S$|\u00e9|\x41"), "__"),
}
PRE_TOKENIZERS = {
    "bert": pre.BertPreTokenizer(),
    "whitespace": pre.Whitespace(),
    "whitespace-split": pre.WhitespaceSplit(),
    "digits": pre.Digits(),
    "byte-level": pre.ByteLevel(),
    "metaspace-never": pre.Metaspace("_", "never"),
    "metaspace-first": pre.Sequence([pre.WhitespaceSplit(), pre.Metaspace(prepend_scheme="first")]),
    "punctuation": pre.Punctuation("contiguous"),
    "split-text": pre.Split("e", "merged_with_next"),
    "split-scripts": pre.Split(Regex(r"[\p{Han}\p{Hiragana}]+|\d{2}|(?<=a)\s"), "isolated"),
    "split-empty-matches": pre.Split(Regex(r"(?=\p{Lu})|e*"), "merged_with_previous"),
    **{
        f"split-{behavior}-{invert}": pre.Split(Regex(r"\s|\p{P}"), behavior, invert)
        for behavior in BEHAVIORS
        for invert in (False, True)
    },
}
