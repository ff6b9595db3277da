"""A published model's weights, compared with what safetensors reads; and a real download."""

import contextlib
import json
import os
import struct
from pathlib import Path

import huggingface_hub
import ml_dtypes
import numpy as np
import pytest
import safetensors
from safetensors.numpy import load_file, save

from harness import call
from hub_server import Driver, Hub, lines

REAL_MODEL = "timm/resnet18.a1_in1k"
INDEX = "model.safetensors.index.json"
DTYPES = {
    "F32": np.float32,
    "F16": np.float16,
    "BF16": ml_dtypes.bfloat16,
    "F64": np.float64,
    "I64": np.int64,
    "I32": np.int32,
    "I16": np.int16,
    "I8": np.int8,
    "U8": np.uint8,
    "BOOL": np.bool_,
}
ONE = save({"a": np.ones(2, np.float32)})


@pytest.fixture
def hub():
    with contextlib.closing(Hub()) as served:
        yield served


@pytest.fixture
def drive(program, tmp_path, hub):
    return Driver(program, tmp_path, hub)


def with_header(header, data):
    """The data starts at an odd offset."""
    text = json.dumps(header).encode()
    text += b" " * (1 - len(text) % 2)
    return struct.pack("<Q", len(text)) + text + data


def unaligned(tensors):
    header, data = {}, b""
    for name, values in tensors.items():
        dtype = next(word for word, kind in DTYPES.items() if values.dtype == kind)
        offsets = [len(data), len(data) + values.nbytes]
        header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": offsets}
        data += values.tobytes()
    return with_header(header, data)


def one_tensor(dtype, shape, data):
    entry = {"dtype": dtype, "shape": shape, "data_offsets": [0, len(data)]}
    return {"model.safetensors": with_header({"a": entry}, data)}


def index_of(**shards):
    return json.dumps({"metadata": {}, "weight_map": shards}).encode()


def check_dump(run, dump, tensors):
    names = sorted(tensors)
    shapes = [" ".join([name, *map(str, tensors[name].shape)]) for name in names]
    assert lines(run, "tensor") == shapes
    expected = np.concatenate([tensors[name].astype(np.float32).ravel() for name in names])
    assert np.array_equal(np.fromfile(dump, np.uint32), expected.view(np.uint32))


def every_kind_of_tensor():
    random = np.random.default_rng(0)
    tensors = {
        word: (random.uniform(-100, 100, (3, 7)) % 200 - 100 * (word != "U8")).astype(kind)
        for word, kind in DTYPES.items()
    }
    bits = np.arange(1 << 16, dtype=np.uint16)
    for word, exponent in (("F16", 0x7C00), ("BF16", 0x7F80)):
        tensors[f"every.{word}"] = bits[bits & exponent != exponent].view(DTYPES[word])
    tensors["scalar"] = np.array(3, np.int64)
    tensors["empty"] = np.zeros((0, 4), np.float32)
    tensors["in.pieces"] = random.normal(size=(501, 499)).astype(np.float16)
    return tensors


@pytest.mark.parametrize("shards", [1, 3])
def test_every_type_is_read_exactly_at_any_offset(drive, hub, tmp_path, shards):
    tensors = every_kind_of_tensor()
    shard_of = {name: f"model-{n % shards}.safetensors" for n, name in enumerate(tensors)}
    files = {
        shard: unaligned({name: tensors[name] for name in tensors if shard_of[name] == shard})
        for shard in set(shard_of.values())
    }
    reference = {
        name: np.frombuffer(entry["data"], DTYPES[entry["dtype"]]).reshape(entry["shape"])
        for content in files.values()
        for name, entry in safetensors.deserialize(content)
    }
    if shards == 1:
        files = {"model.safetensors": files["model-0.safetensors"]}
    else:
        files[INDEX] = index_of(**shard_of)
    commit = hub.publish(files | {"pytorch_model.bin": b"pickle"})
    check_dump(drive("weights=dump"), tmp_path / "dump", reference)
    assert len(hub.downloads()) == len(files)

    hub.seen.clear()
    for source in ("owner/model", drive.model / "snapshots" / commit):
        check_dump(drive("weights=dump", source=source), tmp_path / "dump", reference)
    assert hub.seen == []


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"pytorch_model.bin": b"pickle"}, ["only pickled weights", "save_pretrained"]),
        ({"pytorch_model.bin.index.json": b"{}"}, ["only pickled weights"]),
        ({}, ["has neither model.safetensors nor"]),
        ({"model.safetensors": ONE[:-1]}, ["cut short", "/blobs/", "fetched again"]),
        ({INDEX: b"{"}, ["not valid JSON"]),
        ({INDEX: b"[]"}, ["no `weight_map`"]),
        ({INDEX: b"[" * 99}, ["beyond the limit"]),
        ({INDEX: index_of(a=7)}, ["shard of tensor a is not"]),
        ({INDEX: index_of(a="../1.safetensors")}, ["shard of tensor a is not"]),
        ({INDEX: index_of(a="/1.safetensors")}, ["shard of tensor a is not"]),
        ({INDEX: index_of(a="1.bin"), "1.bin": ONE}, ["shard of tensor a is not"]),
        ({INDEX: index_of(a="1.safetensors")}, ["has no file 1.safetensors"]),
        ({INDEX: index_of(b="1.safetensors"), "1.safetensors": ONE}, ["does not hold it"]),
        (one_tensor("F32", [1 << 40, 1 << 40], b"1234"), ["do not match its shape"]),
        (one_tensor("F8_E4M3", [1], b"1"), ["tensor a holds F8_E4M3"]),
        (one_tensor("F16", [1], b"\x01\x7c"), ["NaN or infinity"]),
        (one_tensor("BF16", [1], b"\x80\xff"), ["NaN or infinity"]),
    ],
)
def test_unusable_weights_are_explained(drive, hub, files, words):
    hub.publish(files)
    said = drive("weights=dump", expect=2).stderr
    assert [word for word in words if word not in said] == []
    assert not [seen for seen in hub.downloads() if ".bin" in seen.path]


def test_a_clone_without_its_large_files_is_explained(drive, tmp_path):
    (tmp_path / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in drive("weights=dump", source=".", expect=2).stderr


@pytest.fixture
def real_hub(drive):
    """Runs the driver on the real model, with the user's own hub and cache."""
    try:
        huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(REAL_MODEL, "config.json"))
    except Exception as error:  # Which one depends on the client library underneath.
        pytest.skip(f"huggingface_hub cannot reach {REAL_MODEL}: {error}")
    return lambda *steps, **variables: call(
        drive.program, REAL_MODEL, *steps, env=os.environ | variables, deadline=500
    )


def test_a_real_download_is_the_one_that_python_makes(real_hub, tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    run = real_hub("get=config.json", "find=tokenizer.json", HF_HUB_CACHE=str(ours))
    path, absent = lines(run, "file")
    other = Path(huggingface_hub.hf_hub_download(REAL_MODEL, "config.json", cache_dir=theirs))
    assert (Path(path).relative_to(ours), absent) == (other.relative_to(theirs), "absent")
    assert (Path(path).readlink(), Path(path).read_bytes()) == (
        other.readlink(),
        other.read_bytes(),
    )
    offline = {"cache_dir": ours, "local_files_only": True}
    assert huggingface_hub.hf_hub_download(REAL_MODEL, "config.json", **offline) == path
    run = real_hub("get=config.json", HF_HUB_CACHE=str(theirs), HF_HUB_OFFLINE="1")
    assert lines(run, "file") == [str(other)]


def test_real_weights_are_those_that_safetensors_reads(real_hub, tmp_path):
    run = real_hub(f"weights={tmp_path / 'dump'}")
    path = huggingface_hub.hf_hub_download(REAL_MODEL, "model.safetensors", local_files_only=True)
    tensors = load_file(path)
    assert {values.dtype.name for values in tensors.values()} == {"float32", "int64"}
    check_dump(run, tmp_path / "dump", tensors)
    (tmp_path / "dump").unlink()
