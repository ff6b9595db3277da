"""The timing jobs and their data: files for gpurun, and the same rows as arrays for PyTorch.

A public data set is used where the machine has it. Otherwise a file of the same format and shape is
generated, which takes as long to train on.
"""

import gzip
import json
import string
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from numpy.typing import NDArray

JOBS = Path(__file__).resolve().with_name("jobs")
SHARED = Path(__file__).resolve().parents[2] / "shared/data"
# A bundle of gpu-check brings its own copy.
PACKED = Path(__file__).resolve().parents[1] / "fashion-mnist"
FASHION_MNIST = PACKED if PACKED.is_dir() else Path("/usr/share/datasets/fashion-mnist")
# The number of values in each column of the Adult table; 0 for a number.
ADULT_COLUMNS = (0, 9, 0, 16, 0, 7, 15, 6, 5, 2, 0, 0, 0, 42, 2)

Array = NDArray[Any]
Section = dict[str, Any]


@dataclass
class Dataset:
    inputs: Array
    targets: Array
    real: bool


def read_job(name: str) -> Section:
    job: Section = yaml.safe_load((JOBS / f"{name}.yaml").read_text())
    return job


def lasting(train: Section, steps: int) -> Section:
    """The `train` section with exactly so many steps."""
    return train | {"max_steps": steps, "epochs": steps}


def provide(path: Path, source: Path, generate: Callable[[np.random.Generator], bytes]) -> bool:
    """Links `path` to the real file, or generates it. Says whether it is real."""
    if source.is_file():
        path.symlink_to(source)
        return True
    path.write_bytes(generate(np.random.default_rng(0)))
    return False


def classes(labels: Array | list[str]) -> Array:
    return np.unique(labels, return_inverse=True)[1]


def adult(folder: Path, data: Section) -> Dataset:
    def generate(random: np.random.Generator) -> bytes:
        columns = [
            [f"kind{n}" if kinds else str(n) for n in random.integers(kinds or 1000, size=32561)]
            for kinds in ADULT_COLUMNS
        ]
        return "".join(", ".join(row) + "\n" for row in zip(*columns, strict=True)).encode()

    path = folder / data["train"]
    real = provide(path, SHARED / "adult" / path.name, generate)
    cells = np.array([line.split(", ") for line in path.read_text().splitlines() if line])
    features = []
    for column, kinds in zip(cells.T[:-1], ADULT_COLUMNS, strict=False):
        if kinds:
            # gpurun keeps one more input, for values that training did not see.
            features.append(np.eye(kinds + 1)[classes(column)])
        else:
            numbers = column.astype(float)[:, None]
            features.append((numbers - numbers.mean()) / numbers.std())
    return Dataset(np.hstack(features).astype(np.float32), classes(cells[:, -1]), real)


def wide(folder: Path, data: Section) -> Dataset:
    random = np.random.default_rng(0)
    inputs = random.standard_normal((20000, 440), dtype=np.float32)
    targets = random.standard_normal(20000, dtype=np.float32)
    np.save(folder / data["train"]["inputs"], inputs)
    np.save(folder / data["train"]["targets"], targets)
    return Dataset(inputs, targets, real=False)


def dense_rows(folder: Path, data: Section) -> Dataset:
    random = np.random.default_rng(0)
    width = sum(kinds + 1 for kinds in ADULT_COLUMNS[:-1])
    inputs = random.standard_normal((32561, width), dtype=np.float32)
    targets = random.integers(2, size=len(inputs))
    np.save(folder / data["train"]["inputs"], inputs)
    np.save(folder / data["train"]["targets"], targets)
    return Dataset(inputs, targets, real=False)


def full_texts(folder: Path, data: Section) -> Dataset:
    random = np.random.default_rng(0)
    length, vocabulary = data["text"]["length"], data["text"]["vocabulary"]
    tokens = random.integers(2, vocabulary, (5574, length))
    labels = random.integers(2, size=len(tokens))
    alphabet = np.array([chr(code) for code in range(ord("("), ord("(") + vocabulary)])
    lines = (f"{y}\t{''.join(alphabet[x])}\n" for y, x in zip(labels, tokens, strict=True))
    (folder / data["train"]).write_text("".join(lines))
    return Dataset(tokens, labels, real=False)


def messages(folder: Path, data: Section) -> Dataset:
    def generate(random: np.random.Generator) -> bytes:
        alphabet = list(string.ascii_letters + string.digits + string.punctuation.replace('"', ""))
        lines = [
            str(random.choice(["ham", "spam"]))
            + "\t"
            + " ".join("".join(random.choice(alphabet, 4)) for _ in range(random.integers(2, 32)))
            for _ in range(5574)
        ]
        return "".join(line + "\n" for line in lines).encode()

    path = folder / data["train"]
    real = provide(path, SHARED / "sms-spam" / path.name, generate)
    rows = [line.split("\t", 1) for line in path.read_text("utf-8").split("\n") if line]
    length, vocabulary = data["text"]["length"], data["text"]["vocabulary"]
    # Token 0 pads, and token 1 stands for the rare characters.
    common = Counter("".join(text for _, text in rows)).most_common(vocabulary - 2)
    ids = {character: token for token, (character, _) in enumerate(common, start=2)}
    tokens = np.zeros((len(rows), length), dtype=np.int64)
    for row, (_, text) in enumerate(rows):
        tokens[row, : len(text)] = [ids.get(character, 1) for character in text[:length]]
    return Dataset(tokens, classes([label for label, _ in rows]), real)


def fashion_mnist(folder: Path, data: Section) -> Dataset:
    def idx(key: str, shape: tuple[int, ...], values: int) -> tuple[Array, bool]:
        header = bytes([0, 0, 8, len(shape)]) + np.array(shape, dtype=">u4").tobytes()

        def generate(random: np.random.Generator) -> bytes:
            content = random.integers(values, size=shape, dtype=np.uint8).tobytes()
            return gzip.compress(header + content, compresslevel=1)

        path = folder / data["train"][key]
        real = provide(path, FASHION_MNIST / path.name, generate)
        content = bytearray(gzip.decompress(path.read_bytes()))
        return np.frombuffer(content, np.uint8, offset=len(header)).reshape(shape), real

    images, real = idx("inputs", (60000, 28, 28), 256)
    return Dataset(images, idx("targets", (60000,), 10)[0], real)


def sentences(folder: Path, data: Section) -> Dataset:
    def generate(random: np.random.Generator) -> bytes:
        words = ["a", "film", "that", "is", "never", "quite", "moving", "and", "dull", ","]
        lengths = random.gamma(4.5, 5, 6920).astype(int) + 1
        return "".join(f"{' '.join(random.choice(words, n))}\t{n % 2}\n" for n in lengths).encode()

    path = folder / data["train"]
    real = provide(path, SHARED / "sst2/train.tsv", generate)
    texts, labels = zip(
        *(line.split("\t") for line in path.read_text("utf-8").splitlines()), strict=True
    )
    return Dataset(np.array(texts), classes(list(labels)), real)


def photographs(folder: Path, data: Section) -> Dataset:
    """The inputs are the files' paths."""
    from PIL import Image  # A host for gpu-check need not have it.

    path, source = folder / data["train"], SHARED / "flowers/train"
    if source.is_dir():
        path.symlink_to(source)
    for i in range(0 if source.is_dir() else 300):
        (path / str(i % 5)).mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(i).integers(256, size=(24, 32, 3), dtype=np.uint8)
        Image.fromarray(pixels).resize((320, 240)).save(path / f"{i % 5}/{i}.jpg")
    files = sorted(path.glob("*/*"))
    labels = classes([file.parent.name for file in files])
    return Dataset(np.array(list(map(str, files))), labels, source.is_dir())


def characters(folder: Path, data: Section) -> Dataset:
    """Windows of a text, and the character after each of theirs."""
    path, length = folder / data["train"], data["text"]["length"]
    real = provide(
        path,
        SHARED / "shakespeare" / path.name,
        lambda random: random.integers(32, 97, 1_000_000, dtype=np.uint8).tobytes(),
    )
    ids = classes(list(path.read_text("utf-8")))
    count = (len(ids) - 1) // length * length
    return Dataset(ids[:count].reshape(-1, length), ids[1 : count + 1].reshape(-1, length), real)


def instructions(folder: Path, data: Section) -> Dataset:
    """The inputs are what the user says, and the targets the answers."""

    def generate(random: np.random.Generator) -> bytes:
        def words(most: int) -> str:
            return " ".join(random.choice(["the", "of", "word", "name"], random.integers(2, most)))

        rows = [{"instruction": words(30), "input": "", "output": words(20)} for _ in range(1100)]
        return json.dumps(rows).encode()

    path = folder / data["train"]
    real = provide(path, SHARED / "instructions" / path.name, generate)
    rows = json.loads(path.read_text("utf-8"))
    asked = ["\n\n".join(filter(None, (row["instruction"], row["input"]))) for row in rows]
    return Dataset(np.array(asked), np.array([row["output"] for row in rows]), real)


# By job. Each is given an empty folder for the files that the job's `data` section names.
DATASETS: dict[str, Callable[[Path, Section], Dataset]] = {
    "adult": adult,
    "wide": wide,
    "lenet": fashion_mnist,
    "char-cnn": messages,
    "resnet": fashion_mnist,
}
# Two of those on data that leaves no zeros to skip.
VARIANTS = {"adult-dense": dense_rows, "char-cnn-full": full_texts}
# Most of these download a model.
LARGE_MODELS = {
    "sentiment": sentences,
    "flowers": photographs,
    "shakespeare": characters,
    "instructions": instructions,
}
ALL_DATASETS = DATASETS | VARIANTS | LARGE_MODELS
