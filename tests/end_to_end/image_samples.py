"""Image files for tests, and what Pillow and gpurun each make of them."""

import re
import shutil
import struct
import zlib

import numpy as np
from PIL import Image, ImageOps


def picture(width=37, height=23, seed=0):
    """Smooth colours with no symmetry."""
    corners = np.random.default_rng(seed).integers(256, size=(4, 5, 3), dtype=np.uint8)
    return Image.fromarray(corners).resize((width, height), Image.Resampling.BICUBIC)


def write_classes(folder, classes=("blue", "red"), each=12, seed=0):
    """Noisy images of mixed sizes and formats, in which the class is the strongest colour."""
    random = np.random.default_rng(seed)
    for name in classes:
        (folder / name).mkdir(parents=True)
        for i in range(each):
            pixels = random.integers(100, size=(*random.integers(9, 14, size=2), 3), dtype=np.uint8)
            pixels[..., ["red", "green", "blue"].index(name)] += 150
            Image.fromarray(pixels).save(folder / name / f"{i}.{['png', 'JPG', 'bmp'][i % 3]}")
    return folder


def bmp(width, height, bits, data, *, compression=0, palette=(), masks=(), header=40):
    """A BMP of a kind that Pillow reads and does not write."""
    if header == 12:
        info = struct.pack("<IHHHH", header, width, height, 1, bits)
    else:
        fields = (header, width, height, 1, bits, compression, len(data), 0, 0, len(palette), 0)
        info = struct.pack(f"<IiiHHIIiiII{len(masks)}I", *fields, *masks).ljust(header, b"\0")
    info += b"".join(bytes(colour).ljust(3 if header == 12 else 4, b"\0") for colour in palette)
    start = 14 + len(info)
    return struct.pack("<2sIII", b"BM", start + len(data), 0, start) + info + data


def tiff(
    samples, photometric, tags=None, *, bits=None, tile=None, planar=False, order="<", big=False
):
    """A TIFF of a kind that Pillow does not write, with Deflate, in tiles or strips of 5 rows."""
    samples = np.atleast_3d(samples)
    height, width, bands = samples.shape
    rows, columns = tile or (5, width)

    def packed(block):
        if tile:
            block = np.pad(block, [(0, rows - len(block)), (0, columns - block.shape[1]), (0, 0)])
        if not bits:
            return block.astype(block.dtype.newbyteorder(order)).tobytes()
        digits = block[..., None] >> np.arange(bits)[::-1] & 1
        return np.packbits(digits.reshape(len(block), -1), axis=1).tobytes()

    blocks = [
        zlib.compress(packed(plane[y : y + rows, x : x + columns]))
        for plane in (np.dsplit(samples, bands) if planar else [samples])
        for y in range(0, height, rows)
        for x in range(0, width, columns)
    ]
    sizes = [len(block) for block in blocks]
    offsets = np.cumsum([16, *sizes[:-1]]).tolist()
    fields = {256: [width], 257: [height], 258: [bits or 8 * samples.itemsize] * bands, 259: [8]}
    fields |= {262: [photometric], 277: [bands], 284: [1 + planar]}
    fields |= {339: [" uif".index(samples.dtype.kind)] * bands}
    if tile:
        fields |= {322: [columns], 323: [rows], 324: offsets, 325: sizes}
    else:
        fields |= {273: offsets, 278: [rows], 279: sizes}
    fields |= tags or {}

    word, room = ("Q", 8) if big else ("I", 4)
    body, entries = b"".join(blocks), b""
    for tag, values in sorted(fields.items()):
        kind, code = (3, "H") if max(values) < 2**16 else (4, "I")
        data = struct.pack(f"{order}{len(values)}{code}", *values)
        if len(data) > room:
            body, data = body + data, struct.pack(order + word, 16 + len(body))
        entries += struct.pack(f"{order}HH{word}", tag, kind, len(values)) + data.ljust(room, b"\0")
    version = struct.pack(order + "3H", 43, 8, 0) if big else struct.pack(order + "H", 42)
    start = (b"II" if order == "<" else b"MM") + version + struct.pack(order + word, 16 + len(body))
    count = struct.pack(order + ("Q" if big else "H"), len(fields))
    return start.ljust(16, b"\0") + body + count + entries + bytes(room)


def by_pillow(path, size, channels, background):
    image = ImageOps.exif_transpose(Image.open(path))
    if image.mode.startswith("I"):
        values = np.array(image)
        values[values == image.info.get("transparency", -1)] = 257 * background
        image = Image.fromarray(np.round(values / 257).astype(np.uint8))
    elif image.mode == "L" and "transparency" in image.info:
        # Pillow widens the samples of a PNG with few bits, and not its transparent grey.
        bits = path.read_bytes()[24]
        image.info["transparency"] = image.info["transparency"] % 2**bits * (255 // (2**bits - 1))
    behind = Image.new("RGBA", image.size, (background,) * 3)
    image = Image.alpha_composite(behind, image.convert("RGBA"))
    image = image.convert("L" if channels == 1 else "RGB")
    return np.array(image.resize(size[::-1], Image.Resampling.BILINEAR)).reshape(*size, channels)


def by_gpurun(gpurun, paths, size, channels):
    """The files' records, which lie in the store behind that of a first image of known noise,
    and the grey that it has chosen to lay their transparency over."""
    shutil.rmtree(gpurun.folder / "cache", ignore_errors=True)
    noise = np.random.default_rng(0).integers(256, size=(*size, channels), dtype=np.uint8)
    Image.fromarray(noise[..., 0] if channels == 1 else noise).save(gpurun.folder / "noise.png")
    rows = [f"{path},{i % 2}\n" for i, path in enumerate(["noise.png", *paths])]
    (gpurun.folder / "files.csv").write_text("file,y\n" + "".join(rows))
    image = {"size": list(size), "channels": channels, "column": "file"}
    data = {"train": "files.csv", "target": "y", "validation": "none", "image": image}
    gpurun.plan({"data": data, "resources": {"device": "cpu"}})
    store = next((gpurun.folder / "cache").rglob("*.store")).read_bytes()
    start = store.index(noise.tobytes()) + noise.size
    records = np.frombuffer(store, np.uint8, len(paths) * noise.size, start)
    background = re.search(rb"background\W+(\d+)", store)
    return records.reshape(-1, *noise.shape), int(background[1]) if background else 255
