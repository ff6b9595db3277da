"""Small random models of each family, at odd sizes, with data for them and their own libraries."""

import csv
import functools
import json
import random

import numpy as np
import safetensors.numpy
import timm
import tokenizers
import torch
import transformers
from PIL import Image
from tokenizers import models, pre_tokenizers, processors

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
torch.backends.mkldnn.enabled = False
torch.set_num_threads(1)

CLASSES = ["bad", "fair", "good"]
WORDS = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", *(f"w{i}" for i in range(33))]
ROWS, BATCH = 26, 7

NO_DROPOUT = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
BLOCKS = {"hidden_size": 18, "num_attention_heads": 3, "num_hidden_layers": 2}
BLOCKS |= NO_DROPOUT | {"initializer_range": 0.2}
TEXT = {"vocab_size": len(WORDS) + 2, "max_position_embeddings": 21, "pad_token_id": 1}
BERT = TEXT | BLOCKS | {"intermediate_size": 23}
RESNET = {"embedding_size": 5, "depths": [2, 1], "downsample_in_bottleneck": True}
CONFIGS = {
    "bert": BERT,
    "roberta": BERT | {"type_vocab_size": 1, "layer_norm_eps": 1e-3},
    "xlm-roberta": BERT | {"type_vocab_size": 1, "hidden_act": "silu"},
    "distilbert": TEXT
    | {"dim": 20, "n_heads": 4, "n_layers": 2, "hidden_dim": 13, "initializer_range": 0.2}
    | {"dropout": 0, "attention_dropout": 0, "seq_classif_dropout": 0},
    "vit": BLOCKS | {"intermediate_size": 23, "image_size": 15, "patch_size": 5, "qkv_bias": False},
    "dinov2": BLOCKS | {"mlp_ratio": 2, "image_size": 20, "patch_size": 4, "layerscale_value": 0.7},
    "resnet": RESNET | {"hidden_sizes": [12, 22], "layer_type": "bottleneck"},
    "timm": {"layers": [1, 2, 1, 1], "channels": [5, 6, 7, 9]},
}
TEXT_FAMILIES = ["bert", "roberta", "xlm-roberta", "distilbert"]
PROCESSORS = {
    "vit": lambda: transformers.ViTImageProcessorPil(size={"height": 15, "width": 15}),
    "dinov2": lambda: transformers.BitImageProcessorPil(
        size={"shortest_edge": 17}, crop_size={"height": 13, "width": 13}
    ),
    "resnet": lambda: transformers.ConvNextImageProcessorPil(size={"shortest_edge": 23}),
}


def make_tokenizer(second_type):
    vocabulary = {word: i for i, word in enumerate(WORDS)}
    tokenizer = tokenizers.Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.TemplateProcessing(
        single="[CLS] $A [SEP]",
        pair=f"[CLS] $A [SEP] $B:{second_type} [SEP]:{second_type}",
        special_tokens=[("[CLS]", 0), ("[SEP]", 2)],
    )
    names = ["input_ids", "attention_mask", *(["token_type_ids"] if second_type else [])]
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="[PAD]", model_input_names=names, model_max_length=19
    )


def stir(model):
    """Norms and biases start as ones and zeros, which would hide one that is left out."""
    with torch.no_grad():
        for tensor in model.state_dict().values():
            if tensor.dim() == 1:
                tensor += 0.2 * torch.rand_like(tensor)


def save_model(family, folder, labels=CLASSES, *, stirred=True, **changes):
    """As the model's own library saves it. `labels` may be just a count."""
    torch.manual_seed(0)
    if family == "timm":
        model = timm.create_model("resnet18", num_classes=len(labels), **CONFIGS[family])
        if stirred:
            stir(model)
        model.pretrained_cfg |= {"input_size": (3, 37, 37), "crop_pct": 0.9}
        extra = {"label_names": labels}
        timm.models.save_for_hf(model, folder, extra, CONFIGS[family], safe_serialization=True)
        return folder
    named = (
        {"num_labels": labels} if isinstance(labels, int) else {"id2label": dict(enumerate(labels))}
    )
    config = transformers.AutoConfig.for_model(family, **CONFIGS[family] | named | changes)
    model = auto_class(family in TEXT_FAMILIES).from_config(config)
    if stirred:
        stir(model)
    model.save_pretrained(folder)
    preparer = (
        make_tokenizer(int(family == "bert")) if family in TEXT_FAMILIES else PROCESSORS[family]()
    )
    preparer.save_pretrained(folder)
    return folder


def auto_class(of_text):
    if of_text:
        return transformers.AutoModelForSequenceClassification
    return transformers.AutoModelForImageClassification


class Peer:
    """A folder's model, in its own library. Inputs are pairs of texts, texts or images' paths."""

    def __init__(self, folder):
        self.folder = folder
        self.is_timm = "architecture" in json.loads((folder / "config.json").read_text())
        self.of_text = (folder / "tokenizer.json").exists()
        if self.is_timm:
            self.model = timm.create_model(f"local-dir:{folder}", pretrained=True)
            self.labels = self.model.pretrained_cfg.get("label_names")
        else:
            self.model, info = auto_class(self.of_text).from_pretrained(
                folder, output_loading_info=True, dtype=torch.float32
            )
            assert not any(info.values()), info
            self.labels = [label for _, label in sorted(self.model.config.id2label.items())]

    @functools.cached_property
    def preparer(self):
        if self.of_text:
            return transformers.AutoTokenizer.from_pretrained(self.folder)
        if self.is_timm:
            return timm.data.create_transform(**timm.data.resolve_model_data_config(self.model))
        return transformers.AutoImageProcessor.from_pretrained(self.folder, backend="pil")

    def prepare(self, inputs):
        if self.of_text:
            return self.preparer(inputs, padding=True, truncation=True, return_tensors="pt")
        images = [Image.open(path).convert("RGB") for path in inputs]
        if self.is_timm:
            return {"x": torch.stack([self.preparer(image) for image in images])}
        return self.preparer(images, return_tensors="pt")

    def logits(self, inputs):
        outputs = self.model(**self.prepare(inputs))
        return outputs if self.is_timm else outputs.logits

    def outputs(self, inputs):
        self.model.eval()
        with torch.no_grad():
            return self.logits(inputs)

    def train(self, inputs, classes, steps, rate):
        """Plain SGD on the rows in their order. Returns the weights, named as files name them."""
        self.model.train()
        optimizer = torch.optim.SGD(self.model.parameters(), lr=rate)
        starts = range(0, len(inputs), BATCH)
        for step in range(steps):
            rows = slice(starts[step % len(starts)], starts[step % len(starts)] + BATCH)
            targets = torch.tensor([self.labels.index(name) for name in classes[rows]])
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(self.logits(inputs[rows]), targets).backward()
            optimizer.step()
        trained = self.folder.with_name(f"{self.folder.name}-trained")
        if self.is_timm:
            timm.models.save_for_hf(self.model, trained, safe_serialization=True)
        else:
            self.model.save_pretrained(trained)
        return weights_in(trained)


def weights_in(folder):
    stored = safetensors.numpy.load_file(folder / "model.safetensors")
    return {name: w for name, w in stored.items() if not name.endswith("num_batches_tracked")}


class Rows:
    """A table for a family, in `folder`. BERT's has pairs of texts."""

    def __init__(self, family, folder):
        chance = random.Random(3)
        self.classes = [CLASSES[i % 3] for i in range(ROWS)]
        self.numbers = [round(chance.gauss(40, 9), 2) for _ in range(ROWS)]

        def text():
            return " ".join(chance.choices([*WORDS[3:], "[PAD]", "new"], k=chance.randint(1, 14)))

        if family == "bert":
            self.inputs = [(text(), text()) for _ in range(ROWS)]
            columns, kind = (
                ["first", "second"],
                {"text": {"column": ["first", "second"], "length": 19}},
            )
        elif family in TEXT_FAMILIES:
            self.inputs = [text() for _ in range(ROWS)]
            columns, kind = ["text"], {"text": {"column": "text"}}
        else:
            self.inputs = [str(folder / f"{i}.png") for i in range(ROWS)]
            for i, path in enumerate(self.inputs):
                size = (chance.randint(9, 50), chance.randint(9, 50), 3)
                pixels = np.random.default_rng(i).integers(0, 150 + 4 * i, size, dtype=np.uint8)
                Image.fromarray(pixels).save(path)
            columns, kind = ["file"], {"image": {"column": "file"}}
        self.file = folder / "rows.csv"
        with self.file.open("w", newline="") as table:
            writer = csv.writer(table)
            writer.writerow([*columns, "verdict", "price"])
            for given, *targets in zip(self.inputs, self.classes, self.numbers, strict=True):
                writer.writerow([*(given if isinstance(given, tuple) else [given]), *targets])
        self.data = {"train": str(self.file), "target": "verdict", "validation": "none"} | kind


def sgd_job(rows, model, steps=20, rate=0.1):
    train = {"optimizer": "sgd", "learning_rate": rate, "schedule": "constant", "clip_norm": "none"}
    train |= {"batch_size": BATCH, "max_steps": steps, "shuffle": False, "precision": "fp32"}
    return {"data": dict(rows.data), "model": {"pretrained": str(model)}, "train": train}


def probabilities(predictions, labels):
    return np.array([[float(row[f"probability_{name}"]) for name in labels] for row in predictions])
