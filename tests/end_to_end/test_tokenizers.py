"""The subword tokenizers give what the library `tokenizers` gives, and refuse what they cannot."""

import base64
import functools
import json
import subprocess
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from tokenizer_samples import (
    NORMALIZERS,
    PRE_TOKENIZERS,
    SMALL,
    is_settled,
    mixed_texts,
    transparent,
)

REAL = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "bert-cased": "google-bert/bert-base-cased",
    "roberta": "FacebookAI/roberta-base",
    "xlm-roberta": "FacebookAI/xlm-roberta-base",
    "gpt2": "distilbert/distilgpt2",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
}
STAGES = {
    **{f"normalizer-{name}": {"normalizer": step} for name, step in NORMALIZERS.items()},
    **{f"pre-{name}": {"pre_tokenizer": step} for name, step in PRE_TOKENIZERS.items()},
}


def download(name, file):
    try:
        return Path(hf_hub_download(REAL[name], file))
    except Exception as error:  # Which one depends on the client library underneath.
        pytest.skip(f"huggingface_hub cannot get {file} of {REAL[name]}: {error}")


class Driver:
    def __init__(self, program, folder):
        self.program, self.folder = program, folder

    def write(self, text, name="tokenizer.json"):
        (self.folder / name).write_text(text if isinstance(text, str) else json.dumps(text))
        return self.folder / name

    def file_of(self, name):
        if name in REAL:
            return download(name, "tokenizer.json")
        return self.write(
            (SMALL[name]() if name in SMALL else transparent(**STAGES[name])).to_str()
        )

    def run(self, file, texts, **settings):
        raw = (text if isinstance(text, bytes) else text.encode() for text in texts)
        return subprocess.run(
            [self.program, file, *(f"{key}={value:d}" for key, value in settings.items())],
            input=b"".join(b"%d %b" % (len(text), text) for text in raw),
            capture_output=True,
            timeout=300,
            check=False,
        )

    def encode(self, file, texts, **settings):
        done = self.run(file, texts, **settings)
        assert done.returncode == 0, done.stderr.decode()
        return [json.loads(line) for line in done.stdout.splitlines()]

    def refusal(self, file, texts=(), **settings):
        done = self.run(file, texts, **settings)
        assert done.returncode == 2, done.stderr.decode()
        return done.stderr.decode()

    def compare(self, file, reference, texts, *, add_special=True, pairs=False, **settings):
        """Ids, type ids and, with `decode`, the texts that those give back."""
        inputs = list(zip(texts[::2], texts[1::2], strict=True)) if pairs else texts
        reference.no_padding()
        reference.no_truncation()
        if "length" in settings:
            reference.enable_truncation(settings["length"])
        found = self.encode(file, texts, add_special=add_special, pairs=pairs, **settings)
        wanted = reference.encode_batch(inputs, add_special_tokens=add_special)
        for text, ours, theirs in zip(inputs, found, wanted, strict=True):
            expected = [theirs.ids, theirs.type_ids]
            if settings.get("decode"):
                expected += [reference.decode(theirs.ids, skip) for skip in (False, True)]
            assert ours == expected, ascii(text)[:2000]


@pytest.fixture
def driver(program, tmp_path):
    built = program.parents[1] / "tests/tokenizer-driver"
    if not built.is_file():
        pytest.skip(f"{built} is not built: run scripts/setup --tests")
    return Driver(built, tmp_path)


def reference_of(file):
    return Tokenizer.from_file(str(file))


@pytest.mark.parametrize("name", [*REAL, *SMALL])
def test_texts_and_pairs_get_the_ids_of_the_library(driver, name):
    file = driver.file_of(name)
    compare = functools.partial(driver.compare, file, reference_of(file))
    compare(mixed_texts(1000), decode=True)
    compare(mixed_texts(100), length=12)
    compare(mixed_texts(200), pairs=True, length=41)
    compare(mixed_texts(200), pairs=True, length=30, add_special=False)


@pytest.mark.parametrize("name", STAGES)
def test_each_step_does_what_it_does_in_the_library(driver, name):
    file = driver.file_of(name)
    driver.compare(file, reference_of(file), mixed_texts(300))


@pytest.mark.full
@pytest.mark.parametrize("name", [*REAL, *SMALL, *STAGES])
def test_ten_thousand_mixed_texts(driver, name):
    file = driver.file_of(name)
    driver.compare(file, reference_of(file), mixed_texts(10_000), decode=True)


@pytest.mark.full
@pytest.mark.parametrize("name", [*REAL, "llama2", "llama3", "qwen2"])
def test_every_text_of_the_public_data(driver, shared, name):
    file = driver.file_of(name)
    reference = reference_of(file)
    paths = [p for p in (shared / "data").rglob("*") if p.suffix not in (".jpg", ".png")]
    texts = [path.read_bytes().decode(errors="replace") for path in paths if path.is_file()]
    assert len(texts) > 20
    for text in texts:
        driver.compare(file, reference, text.split("\n"))
    driver.compare(file, reference, [(shared / "data/shakespeare/input.txt").read_text()])


@pytest.mark.full
@pytest.mark.parametrize(
    "name",
    [
        *("minilm", "xlm-roberta", "pre-bert", "pre-whitespace", "pre-digits", "pre-byte-level"),
        *(f"normalizer-{name}" for name in ("nfc", "nfkd", "lowercase", "strip-accents", "bert")),
    ],
)
def test_every_character(driver, name):
    codes = [code for code in range(0x110000) if is_settled(code) and code < 0xF0010]
    texts = [f"a{chr(code)}1 {chr(code)}\u0323 \uac00{chr(code)}" for code in codes]
    file = driver.file_of(name)
    driver.compare(file, reference_of(file), texts)


@pytest.mark.parametrize("name", ["xlm-roberta", "smollm2", "llama2", "minilm"])
def test_text_that_spells_a_special_token_can_stay_text(driver, name):
    file = driver.file_of(name)
    reference = reference_of(file)
    reference.no_padding()
    reference.no_truncation()
    reference.encode_special_tokens = True
    added = reference.get_added_tokens_decoder()
    special = {number for number in added if "unk" not in added[number].content.lower()}
    special = {number for number in special if added[number].special}
    spelled = [added[number].content for number in special]
    texts = [text for text in mixed_texts(500) if "<unk>" not in text] + spelled
    found = driver.encode(file, texts, add_special=False, match_special=False, decode=True)
    for text, (ids, _, decoded, _) in zip(texts, found, strict=True):
        theirs = reference.encode(text, add_special_tokens=False).ids
        assert not special & set(ids), ascii(text)
        # With these two the library still finds `</s>`, in the model's own vocabulary.
        if name in ("smollm2", "minilm") or not any(token in text for token in spelled):
            assert ids == theirs, ascii(text)
        assert text not in spelled or decoded.replace(" ", "").lower() == text.lower()


def test_bytes_that_are_not_utf8_count_as_replacement_characters(driver):
    broken = [b"a\xffb", b"\xe2\x82", b"\xf0\x9f\x98 x", b"\xed\xa0\x80", b"\xc0\x80\xf4\x90\x80"]
    file = driver.write(transparent().to_str())
    mended = [text.decode(errors="replace") for text in broken]
    assert driver.encode(file, broken) == driver.encode(file, mended)


@pytest.mark.parametrize("name", ["llama2", "qwen2", "unigram-with-bytes"])
def test_long_runs_of_one_kind_are_within_the_limits(driver, name):
    file = driver.file_of(name)
    runs = [run * 20_000 for run in (" ", "a", "\u0301\u0323", "\n ", "!")]
    driver.compare(file, reference_of(file), runs)


@pytest.mark.parametrize("name", ["minilm", "bert-cased"])
def test_a_vocab_txt_gives_the_ids_of_the_same_models_tokenizer_json(driver, name):
    download(name, "tokenizer_config.json")
    vocab, reference = download(name, "vocab.txt"), reference_of(driver.file_of(name))
    driver.compare(vocab, reference, mixed_texts(400), pairs=True, decode=True)


def test_a_vocab_txt_takes_the_settings_of_its_config(driver):
    vocab = driver.write('[UNK]\r\n[CLS]\r\n<end>\r\né\r\ne\r\n你\r\n##好\r\n"\r\n', "vocab.txt")
    config = {
        "strip_accents": False,
        "tokenize_chinese_chars": False,
        "sep_token": {"content": "<end>"},
        "added_tokens_decoder": {"9": {"content": "Two"}, "8": {"content": "one"}},
        "additional_special_tokens": ["<x>"],
    }
    driver.write(config, "tokenizer_config.json")
    [(ids, _)] = driver.encode(vocab, ['É 你好 "TWOone[MASK]<x> f'])
    assert ids == [1, 3, 5, 6, 7, 9, 8, 11, 12, 0, 2]
    for setting, named in [
        ({"never_split": ["a"]}, "never_split"),
        ({"do_basic_tokenize": False}, "do_basic_tokenize"),
        ({"tokenizer_class": "BertJapaneseTokenizer"}, "BertJapaneseTokenizer"),
        ({"cls_token": "<start>"}, "vocab.txt: it lacks '<start>'"),
        ({"added_tokens_decoder": {"20": {"content": "x"}}}, "its id would be 8"),
    ]:
        driver.write(config | setting, "tokenizer_config.json")
        assert named in driver.refusal(vocab)


BPE = {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}
BERT = {"type": "BertProcessing", "cls": ["a", 0], "sep": ["b", 1]}


def split(regex):
    return {"pre_tokenizer": {"type": "Split", "pattern": {"Regex": regex}, "behavior": "Isolated"}}


def sequence(key, steps):
    return {"type": "Sequence", key: steps}


def charsmap(table):
    text = base64.b64encode(table).decode()
    return {"normalizer": {"type": "Precompiled", "precompiled_charsmap": text}}


REFUSED = [
    ({"version": "2.0"}, "the version '2.0'"),
    ({"novelty": 1}, "the setting 'novelty'"),
    ({"model": BPE | {"type": "WordLevel"}}, "the model 'WordLevel'"),
    ({"model": BPE | {"dropout": 0.1}}, "'dropout', which makes the tokens random"),
    ({"model": BPE | {"end_of_word_suffix": "</w>"}}, "'end_of_word_suffix'"),
    ({"model": BPE | {"merges": [["b", "a"]]}}, "at model.merges[0]: the vocabulary lacks"),
    ({"model": BPE | {"vocab": {"a": 2**31}}}, "at model.vocab.a: expected a whole number"),
    ({"model": BPE | {"vocab": {"a" * 2000: 0}}}, "longer than 1024 bytes"),
    ({"model": BPE | {"unk_token": "?"}}, "the vocabulary lacks '?'"),
    ({"model": {"vocab": [["a", 0]], "unk_id": 0, "alpha": 0.1}}, "the setting 'alpha'"),
    ({"model": {"vocab": [["a", 0]], "unk_id": 1}}, "at model.unk_id: the vocabulary lacks"),
    (
        {"normalizer": sequence("normalizers", [{"type": "NFC"}, {"type": "Nmt"}])},
        "at normalizer.normalizers[1]: gpurun does not support the normalizer 'Nmt'",
    ),
    ({"normalizer": sequence("normalizers", [{"type": "NFC"}] * 33)}, "more than 32 steps"),
    ({"pre_tokenizer": {"type": "UnicodeScripts"}}, "the pre-tokenizer 'UnicodeScripts'"),
    ({"pre_tokenizer": sequence("pretokenizers", [{"type": "ByteLevel"}] * 3)}, "more than two"),
    (
        {
            "normalizer": {"type": "NFC"},
            "pre_tokenizer": {"type": "Metaspace", "replacement": "_", "prepend_scheme": "first"},
        },
        "'first' after a normalizer",
    ),
    ({"post_processor": BERT | {"cls": ["c", 3]}}, "the vocabulary lacks the id 3"),
    ({"post_processor": sequence("processors", [BERT, BERT])}, "a second post-processor"),
    ({"decoder": {"type": "CTC\x1b"}}, "the decoder 'CTC\\x1b'"),
    ({"padding": json.loads("[" * 20 + "]" * 20)}, "more than 16 levels"),
    (charsmap(b"\xff\0\0\0abcd"), "its table is cut short"),
    (split("(a"), "missing closing parenthesis"),
    (split(r"(a)\1"), r"'\1' in a pattern"),
    (split(r"\w+"), r"'\w' in a pattern"),
    (split("(?m:.)"), "'(?m:' in a pattern"),
    (split("a{1,3}+"), "'{1,3}+' in a pattern"),
    (split("a{60000}"), "'{60000}' in a pattern"),
    (split("[a[b]]"), "a class within a class"),
]


@pytest.mark.parametrize(("parts", "named"), REFUSED, ids=range(len(REFUSED)))
def test_what_is_wrong_or_not_built_is_refused_by_name(driver, parts, named):
    file = driver.write({"model": BPE} | parts)
    message = driver.refusal(file)
    assert str(file) in message
    assert named in message


def test_a_cut_file_is_refused(driver):
    file = driver.write(json.dumps({"model": BPE})[:-5])
    assert "it is not valid JSON at byte" in driver.refusal(file)


def test_a_length_must_hold_the_special_tokens(driver):
    file = driver.write({"model": BPE, "post_processor": BERT})
    assert driver.encode(file, ["ab"], length=2) == [[[0, 1], [0, 0]]]
    assert "does not hold the 3 special tokens" in driver.refusal(file, "ab", pairs=True, length=2)


@pytest.mark.parametrize("regex", ["(a|aa)+[bc]", "(?=a*+[bc])", "(?:(?=.*+b)|a)*[cd]", "a*[bc]|."])
def test_no_pattern_can_hang_the_search(driver, regex):
    file = driver.write({"model": BPE} | split(regex))
    assert "the pattern takes too much work" in driver.refusal(file, ["a" * 20_000])


@pytest.mark.parametrize("stage", ["normalizer", "decoder"])
def test_no_file_can_blow_a_text_up(driver, stage):
    step = {"type": "Replace", "pattern": {"String": "a"}, "content": "a" * 1000}
    file = driver.write({"model": BPE, stage: sequence(stage + "s", [step] * 30)})
    assert "more than 32 times as long" in driver.refusal(file, ["a"], decode=True)


def test_added_tokens_do_not_multiply_a_normalizers_allowance(driver):
    prepend = {"model": BPE, "normalizer": {"type": "Prepend", "prepend": "b" * 1000}}
    raw = driver.write(prepend | {"added_tokens": [{"content": "a", "normalized": False}]})
    assert "more than 32 times as long" in driver.refusal(raw, ["xa" * 100])
    shrink = {"type": "Replace", "pattern": {"String": "b" * 1000}, "content": ""}
    steps = sequence("normalizers", [prepend["normalizer"], shrink])
    many = {"model": BPE, "normalizer": steps, "added_tokens": [{"content": "a"}] * 3000}
    assert "takes too long over them" in driver.refusal(driver.write(many), ["a"])


def test_a_pattern_cannot_smuggle_in_an_escape_that_cuts_a_character(driver):
    file = driver.write({"model": BPE} | split(r"\uA}\C?"))
    assert r"\u" in driver.refusal(file, ["\n\N{GRINNING FACE}"])
