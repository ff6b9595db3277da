"""Image files become the pixels that Pillow, an independent decoder, finds in them."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from harness import call
from image_samples import bmp, by_gpurun, by_pillow, picture, tiff, write_classes

SIZE = (23, 37)


def assert_like_pillow(gpurun, paths, size=SIZE, tolerance=1):
    """Pillow truncates where it widens 5 bits to 8, and rounds between its two resizing passes."""
    for channels in (1, 3):
        records, grey = by_gpurun(gpurun, paths, size, channels)
        for path, pixels in zip(paths, records, strict=True):
            difference = np.abs(pixels.astype(int) - by_pillow(path, size, channels, grey)).max()
            assert difference <= tolerance, f"{path.name}, {channels} channels"


def save(gpurun, name, image, **options):
    image.save(gpurun.folder / name, **options)
    return gpurun.folder / name


def test_every_pngsuite_image_loads(gpurun, shared):
    paths = sorted((shared / "data/pngsuite/png").glob("*.png"))
    assert len(paths) > 150
    assert_like_pillow(gpurun, paths, (32, 32))


def test_kinds_of_png_and_jpeg(gpurun):
    image = picture()
    clear = image.copy()
    clear.putalpha(picture(seed=1).convert("L"))
    deep = Image.fromarray(np.array(image.convert("L")).astype(np.uint16) * 250)
    paths = [save(gpurun, f"{m}.png", clear.convert(m)) for m in ("1", "L", "LA", "P", "RGBA")]
    paths += [
        save(gpurun, "deep.png", deep),
        save(gpurun, "key.png", image.quantize(5), transparency=2),
        save(gpurun, "png-by-content.jpg", image, format="PNG"),
        save(gpurun, "no-ending", image, format="JPEG"),
        save(gpurun, "grey.jpg", image.convert("L")),
        save(gpurun, "progressive.jpg", image, progressive=True),
        save(gpurun, "full-chroma.jpg", image, subsampling=0, restart_marker_blocks=2),
        save(gpurun, "cmyk.jpg", Image.merge("CMYK", clear.split())),
    ]
    # Adobe's marker says whether the four channels are inks, or YCC and black.
    cmyk = bytearray(paths[-1].read_bytes())
    cmyk[cmyk.index(b"Adobe") + 11] = 2
    paths.append(gpurun.folder / "ycck.jpg")
    paths[-1].write_bytes(cmyk)
    assert_like_pillow(gpurun, paths)


def test_kinds_of_bmp(gpurun):
    random = np.random.default_rng(0)
    height, width = SIZE
    colours = random.integers(256, size=(256, 3)).tolist()

    def plain(bits, sign=1, **options):
        data = random.bytes((width * bits + 31) // 32 * 4 * height)
        return bmp(width, sign * height, bits, data, **options)

    def runs(bits):
        """Each row has a run, six literal pixels and another run."""
        literals = 6 * bits // 8
        rows = [
            bytes([9, 7 * y, 0, 6, *random.bytes(literals), *bytes(literals % 2), 22, y, 0, 0])
            for y in range(height)
        ]
        data = b"".join(rows) + b"\0\1"
        palette = colours[: 2**bits]
        return bmp(width, height, bits, data, compression=16 // bits // 2, palette=palette)

    files = {f"{bits}": plain(bits, palette=colours[: 2**bits]) for bits in (1, 4, 8)}
    files |= {f"{bits}": plain(bits) for bits in (16, 24, 32)}
    files |= {
        "top-down": plain(24, -1),
        "os2": plain(8, palette=colours, header=12),
        "565": plain(16, compression=3, masks=(0xF800, 0x7E0, 0x1F)),
        "alpha": plain(32, compression=3, masks=(0xFF, 0xFF00, 0xFF0000, 0xFF000000), header=124),
        "rle4": runs(4),
        "rle8": runs(8),
    }
    for name, content in files.items():
        (gpurun.folder / f"{name}.bmp").write_bytes(content)
    assert_like_pillow(gpurun, [gpurun.folder / f"{name}.bmp" for name in files])


@pytest.mark.parametrize("size", [SIZE, (10, 17), (50, 41)])
def test_all_eight_orientations_at_any_size(gpurun, size):
    paths = []
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif.endian = "<>"[orientation % 2]
        exif[0x10F], exif[0x112] = "a camera", orientation
        for ending in ("png", "jpg", "webp"):
            paths.append(save(gpurun, f"{orientation}.{ending}", picture(), exif=exif))
    assert_like_pillow(gpurun, paths, size)


def test_shrinking_does_not_alias(gpurun):
    stripes = Image.fromarray(np.tile(np.uint8([0, 255]), (601, 402)))
    paths = [save(gpurun, "stripes.png", stripes), save(gpurun, "photo.bmp", picture(803, 601))]
    assert_like_pillow(gpurun, paths)
    # A large JPEG is first reduced by its decoder, which Pillow is not asked to do here.
    assert_like_pillow(gpurun, [save(gpurun, "photo.jpg", picture(803, 601))], tolerance=3)


def test_all_bad_files_are_named_in_one_run(gpurun):
    folder = write_classes(gpurun.folder / "pets") / "red"
    expected = {}
    for name, options in {
        "a.png": {},
        "b.jpg": {},
        "c.jpg": {"progressive": True},
        "d.bmp": {},
    }.items():
        picture(90, 90).save(folder / name, **options)
        content = (folder / name).read_bytes()
        (folder / name).write_bytes(content[: len(content) * 4 // 5])
        expected[name] = "ends before its last pixel"
    picture().save(folder / "e.gif")
    expected["e.gif"] = "in GIF format"
    flipped = bytearray((folder / "0.png").read_bytes())
    flipped[-30] ^= 1
    others = {
        "f.png": (flipped, "PNG image is damaged"),
        "g.jpg": (b"", "is empty"),
        "h.jpg": (b"<!DOCTYPE html>", "a web page"),
        "IMG_1": (b"\0\0\0\x18ftypheic" + bytes(40), "in HEIC format"),
    }
    for name, (content, complaint) in others.items():
        (folder / name).write_bytes(content)
        expected[name] = complaint
    (folder / "i.png").symlink_to("nowhere.png")
    expected["i.png"] = "No such file"

    errors = [
        line
        for line in gpurun.train({"data": {"train": "pets"}}, expect=2).stderr.splitlines()
        if line.startswith("error:")
    ]
    assert len(errors) == len(expected)
    for name, complaint in expected.items():
        assert any(f"pets/red/{name}: " in line and complaint in line for line in errors), name


def test_too_many_pixels_are_refused_under_a_memory_cap(gpurun):
    folder = write_classes(gpurun.folder / "pets") / "red"
    png = bytearray((folder / "0.png").read_bytes())
    png[16:29] = struct.pack(">IIBBBBB", 60000, 60000, 8, 2, 0, 0, 1)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (folder / "0.png").write_bytes(png)
    jpeg = bytearray((folder / "1.JPG").read_bytes())
    frame = jpeg.index(b"\xff\xc0")
    jpeg[frame + 5 : frame + 9] = struct.pack(">HH", 60000, 60000)
    (folder / "1.JPG").write_bytes(jpeg)
    (folder / "2.bmp").write_bytes(bmp(2**31 - 1, -(2**31), 24, bytes(9)))
    (folder / "3.tif").write_bytes(
        tiff(np.uint8([[0]]), 1, {256: [60000], 257: [60000], 278: [60000]})
    )

    job = gpurun.write_job({"data": {"train": "pets"}, "resources": {"device": "cpu"}})
    capped = ["prlimit", f"--data={200 << 20}", gpurun.program, "plan", job]
    run = call(*capped, env=gpurun.env, expect=2, deadline=30)
    assert run.stderr.count("the limits are 268,435,456 pixels") == 4
