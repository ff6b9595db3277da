"""Jobs that train published families from a config alone, on generated data: nothing is fetched."""

import json
import struct
from pathlib import Path

import numpy as np

from scripts.gpu_check.jobs import BATCH, ROWS, VALIDATION_ROWS, Section

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *(f"w{i}" for i in range(59))]
# Heads of 16 suit every route of attention.
BLOCKS = {"hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 2}
SMALL_BERT = BLOCKS | {"model_type": "bert", "intermediate_size": 48, "initializer_range": 0.2}
SMALL_BERT |= {"vocab_size": len(WORDS), "max_position_embeddings": 32}
SMALL_DINOV2 = BLOCKS | {"model_type": "dinov2", "image_size": 20, "patch_size": 4}
SMALL_DINOV2 |= {"mlp_ratio": 2, "initializer_range": 0.2}


def model_in(folder: Path, config: Section) -> Section:
    (folder / "model").mkdir()
    (folder / "model/config.json").write_text(json.dumps(config))
    return {"pretrained": "./model", "from_scratch": True}


def bitmap(pixels: np.ndarray[tuple[int, ...], np.dtype[np.uint8]]) -> bytes:
    """As a BMP file. The width must be a multiple of four."""
    height, width, _ = pixels.shape
    header = struct.pack("<2sI4xI", b"BM", 54 + pixels.size, 54)
    return header + struct.pack("<IiiHH24x", 40, width, height, 1, 24) + pixels.tobytes()


def write_rows(path: Path, count: int, longest: int) -> None:
    """Texts of up to `longest` words, or with 0, the names of images."""
    random = np.random.default_rng(count)
    lines = ["input,label"]
    for row in range(count):
        if longest:
            cell = " ".join(random.choice(WORDS[5:], random.integers(longest // 3, longest + 1)))
        else:
            cell = f"{path.stem}-{row}.bmp"
            pixels = random.integers(100 + 50 * (row % 3), size=(20, 24, 3), dtype=np.uint8)
            path.with_name(cell).write_bytes(bitmap(pixels))
        lines.append(f"{cell},c{row % 3}")
    path.write_text("\n".join(lines) + "\n")


def architecture_job(config: Section, folder: Path, size: int, rows: int = ROWS) -> Section:
    """20 steps of plain SGD in fp32. `size` is a text's most words, or an image's side."""
    of_text = config["model_type"] == "bert"
    model = model_in(folder, config)
    data: Section = {"train": "train.csv", "validation": "validation.csv", "target": "label"}
    if of_text:
        (folder / "model/vocab.txt").write_text("\n".join(WORDS) + "\n")
    else:
        data["image"] = {"column": "input", "size": size}
        data["augment"] = {"crop": 0.5, "flip": True}
    for split, count in (("train", rows), ("validation", VALIDATION_ROWS)):
        write_rows(folder / data[split], count, size if of_text else 0)
    train: Section = {"epochs": 20, "max_steps": 20, "batch_size": BATCH, "precision": "fp32"}
    train |= {"optimizer": "sgd", "learning_rate": 0.1 if of_text else 0.05, "schedule": "constant"}
    return {"data": data, "model": model, "train": train}
