"""WebP and TIFF files become the pixels that were put into them, or are refused by name."""

import csv
import io

import numpy as np
import pytest
from PIL import Image

from image_samples import by_gpurun, by_pillow, picture, tiff, write_classes

SIZE = (23, 37)
WHITE_IS_ZERO, GREY, RGB, PALETTE, CMYK, YCBCR = 0, 1, 2, 3, 5, 6
ORIENTATION, COLOUR_MAP, EXTRA_SAMPLES, SUBSAMPLING = 274, 320, 338, 530
COLOURS = np.array(picture())
GREYS = COLOURS[..., 0]
CLEAR = np.dstack([COLOURS, np.array(picture(seed=1).convert("L"))])


def encoded(image, kind="TIFF", **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, kind, **options)
    return file.getvalue()


def pages(*images, **options):
    return encoded(images[0].copy(), save_all=True, append_images=images[1:], **options)


def assert_pixels(gpurun, files, tolerance=1):
    """`files` has each one's content, or that and the pixels that it should show. Without them,
    Pillow decides."""
    paths, references = [], []
    for name, case in files.items():
        content, pixels = case if isinstance(case, tuple) else (case, None)
        paths.append(gpurun.folder / name)
        paths[-1].write_bytes(content)
        references.append(paths[-1] if pixels is None else gpurun.folder / f"{name}.png")
        if pixels is not None:
            Image.fromarray(pixels).save(references[-1])
    for channels in (1, 3):
        records, grey = by_gpurun(gpurun, paths, SIZE, channels)
        for path, reference, record in zip(paths, references, records, strict=True):
            difference = np.abs(record.astype(int) - by_pillow(reference, SIZE, channels, grey))
            assert difference.max() <= tolerance, f"{path.name}, {channels} channels"


def assert_refused(gpurun, files):
    folder = write_classes(gpurun.folder / "pets") / "red"
    for name, (content, _) in files.items():
        (folder / name).write_bytes(content)
    lines = gpurun.train({"data": {"train": "pets"}}, expect=2).stderr.splitlines()
    for name, (_, cause) in files.items():
        assert any(f"pets/red/{name}: " in line and cause in line for line in lines), name
    # Each has a remedy, and the libraries add nothing.
    assert [line.split()[0] for line in lines if line] == ["error:", "fix:"] * len(files)


def test_kinds_of_webp(gpurun):
    files = {
        f"{name}-{lossless}.webp": encoded(pixels, "WEBP", lossless=lossless)
        for name, pixels in {"grey": GREYS, "rgb": COLOURS, "alpha": CLEAR}.items()
        for lossless in (False, True)
    }
    assert_pixels(gpurun, files | {"no-ending": encoded(picture(301, 200), "WEBP")})


def test_bad_webp_files(gpurun):
    lossy, lossless = (encoded(picture(90, 90), "WEBP", lossless=x) for x in (False, True))
    files = {
        "lossy.webp": (lossy[:-40], "ends before its last pixel"),
        "lossless.webp": (lossless[:-40], "ends before its last pixel"),
        "start.webp": (lossy[:14], "WebP image is damaged"),
        "noise.webp": (lossless[:25] + b"\xff" * (len(lossless) - 25), "WebP image is damaged"),
        "film.webp": (pages(picture(), picture(seed=1), kind="WEBP"), "is an animation"),
    }
    assert_refused(gpurun, files)


def test_tiff_modes_and_compressions(gpurun):
    clear = Image.fromarray(CLEAR)
    images = {mode: clear.convert(mode) for mode in ("1", "L", "LA", "RGB", "RGBA")}
    images |= {"P": picture().quantize(40), "CMYK": Image.merge("CMYK", clear.split())}
    files = {
        f"{mode}-{compression}.tif": encoded(image, compression=compression, strip_size=600)
        for mode, image in images.items()
        for compression in ("raw", "tiff_lzw", "tiff_adobe_deflate", "packbits")
    }
    for compression in ("group3", "group4", "tiff_ccitt"):
        files[f"{compression}.tif"] = encoded(images["1"], compression=compression)
    for mode in ("L", "RGB", "YCbCr"):
        image = picture().convert(mode)
        files[f"{mode}-jpeg.tif"] = encoded(image, compression="jpeg", strip_size=600)
    files["predictor.tif"] = encoded(COLOURS, compression="tiff_lzw", tiffinfo={317: 2})
    files["ycbcr.tif"] = encoded(picture().convert("YCbCr"), compression="tiff_lzw")
    files["negative.tif"] = tiff(GREYS, WHITE_IS_ZERO)
    files["negative-bits.tif"] = tiff(GREYS // 128, WHITE_IS_ZERO, bits=1)
    files["nibbles.tif"] = tiff(GREYS // 16, GREY, bits=4)
    colour_map = {COLOUR_MAP: [i * 4999 % 65536 for i in range(48)]}
    files["nibble-palette.tif"] = tiff(GREYS // 16, PALETTE, colour_map, bits=4)
    premultiplied = np.array(clear.convert("RGBa"))
    files["premultiplied.tif"] = tiff(premultiplied, RGB, {EXTRA_SAMPLES: [1]})
    assert_pixels(gpurun, files)


@pytest.mark.parametrize("depth", [np.uint8, np.uint16])
def test_tiff_layouts(gpurun, depth):
    def widened(pixels):
        """The two bytes of a sample differ, so that their order matters."""
        return pixels if depth is np.uint8 else np.uint16(pixels) * 257 ^ 0x55

    files = {
        f"{tile and tile[0]}-{planar}-{ord(order)}-{big}.tif": (
            tiff(widened(CLEAR), RGB, {EXTRA_SAMPLES: [2]}, **layout),
            CLEAR,
        )
        for tile in (None, (16, 16), (256, 256))
        for planar in (False, True)
        for order in "<>"
        for big in (False, True)
        for layout in [{"tile": tile, "planar": planar, "order": order, "big": big}]
    }
    inks = np.array(Image.merge("CMYK", Image.fromarray(CLEAR).split()).convert("RGB"))
    files["inks.tif"] = (tiff(widened(CLEAR), CMYK, planar=True), inks)
    files["negative.tif"] = (tiff(widened(GREYS), WHITE_IS_ZERO), 255 - GREYS)
    files["bits.tif"] = (tiff(GREYS // 128, GREY, bits=1, tile=(16, 16)), GREYS // 128 * 255)
    if depth is np.uint16:
        files["twelve.tif"] = (tiff(widened(GREYS) >> 4, GREY, bits=12), GREYS)
    assert_pixels(gpurun, files)


def test_tiff_orientations(gpurun):
    turns = [GREYS, GREYS[:, ::-1], GREYS[::-1, ::-1], GREYS[::-1]]
    turns += [GREYS.T, np.rot90(GREYS, -1), GREYS[::-1, ::-1].T, np.rot90(GREYS)]
    ycbcr = np.dstack([GREYS, np.full((*SIZE, 2), 128, np.uint8)])
    files = {}
    for number, upright in enumerate(turns, 1):
        tags = {ORIENTATION: [number]}
        files[f"{number}.tif"] = (tiff(GREYS, GREY, tags), upright)
        files[f"{number}-ycbcr.tif"] = (tiff(ycbcr, YCBCR, tags | {SUBSAMPLING: [1, 1]}), upright)
    assert_pixels(gpurun, files)


def test_thumbnails_and_pyramids_are_passed_over(gpurun):
    half, quarter = picture(19, 12, seed=1), picture(9, 5, seed=2)
    files = {
        "pyramid.tif": (pages(picture(), half, quarter), COLOURS),
        "thumbnail-first.tif": (pages(quarter, picture()), COLOURS),
    }
    assert_pixels(gpurun, files)


def test_a_faint_set_of_16_bits_is_widened_as_from_png(gpurun):
    records = []
    for ending in ("png", "tif"):
        paths = [gpurun.folder / f"{seed}.{ending}" for seed in range(6)]
        for seed, path in enumerate(paths):
            Image.fromarray(np.uint16(picture(seed=seed).convert("L")) * 3 + 1000).save(path)
        records.append(by_gpurun(gpurun, paths, SIZE, 1)[0])
    assert np.array_equal(*records)
    assert np.ptp(records[1]) > 150


def test_tiffs_that_need_a_guess_are_refused(gpurun):
    imagej = encoded(GREYS, description="ImageJ=1.54f\nimages=40\nslices=40\n")
    files = {
        "float.tif": (encoded(np.float32(GREYS)), "floating-point samples of 32 bits"),
        "signed.tif": (tiff(np.int16(GREYS), GREY), "signed samples of 16 bits"),
        "long.tif": (tiff(np.uint32(GREYS), GREY), "unsigned samples of 32 bits"),
        "bands.tif": (tiff(np.dstack([CLEAR, CLEAR]), GREY), "has 8 bands"),
        "infrared.tif": (tiff(CLEAR, RGB, {EXTRA_SAMPLES: [0]}), "has 4 bands"),
        "lab.tif": (tiff(COLOURS, 8), "does not declare its colours"),
        "jpeg2000.tif": (tiff(GREYS, GREY, {259: [34712]}), "has compression 34712"),
        "stack.tif": (pages(picture(), picture(seed=1)), "stack of several pages"),
        "letter.tif": (pages(picture(), picture(10, 20)), "stack of several pages"),
        "imagej.tif": (imagej, "stack of several pages"),
    }
    assert_refused(gpurun, files)


def test_damaged_tiffs_are_named(gpurun):
    def spoiled(image, compression, filler):
        """The second half of the one strip is overwritten."""
        content = bytearray(encoded(image, compression=compression))
        tags = Image.open(io.BytesIO(content)).tag_v2
        end, half = tags[273][0] + tags[279][0], tags[279][0] // 2
        content[end - half : end] = (filler * half)[:half]
        return content

    large = picture(90, 90)
    files = {
        "start.tif": b"II*\0",
        "cut.tif": encoded(large)[:-100],
        "cut-directory.tif": encoded(large, compression="tiff_lzw")[:-100],
        "cut-palette.tif": encoded(large.quantize(), compression="tiff_lzw")[:-100],
        "cut-stack.tif": pages(large, large)[: 90 * 90 * 3 + 140],
        "deflate.tif": spoiled(large, "tiff_adobe_deflate", b"\xff"),
        "lzw.tif": spoiled(large, "tiff_lzw", b"\xff"),
        "jpeg.tif": spoiled(large, "jpeg", b"\xff\xd9"),
        "fax.tif": spoiled(large.convert("1"), "group4", b"\0"),
        "rows.tif": tiff(GREYS, GREY, {257: [100]}),
        "tiles.tif": tiff(GREYS, GREY, {322: [2**15], 323: [2**15]}, tile=(48, 48)),
    }
    assert_refused(gpurun, {name: (data, "TIFF image is damaged") for name, data in files.items()})


def test_a_missing_library_is_named_and_other_formats_do_without_it(gpurun):
    libraries = gpurun.folder / "libraries"
    libraries.mkdir()
    for name in ("libwebp.so.7", "libtiff.so.6"):
        (libraries / name).write_bytes(b"")
    gpurun.env["LD_LIBRARY_PATH"] = str(libraries)
    folder = write_classes(gpurun.folder / "pets") / "red"
    picture().save(folder / "a.webp")
    picture().save(folder / "b.tif")
    errors = gpurun.train({"data": {"train": "pets"}}, expect=2).stderr
    assert errors.count("error:") == 2
    assert "install the package libwebp7" in errors
    assert "install the package libtiff6" in errors


@pytest.mark.parametrize("ending", ["webp", "tif"])
def test_init_train_and_predict(gpurun, ending):
    folder = write_classes(gpurun.folder / "pets", each=30)
    for path in list(folder.glob("*/*")):
        Image.open(path).convert("RGB").save(path.with_suffix(f".{ending}"))
        path.unlink()
    gpurun.run("init", "pets")
    job = {"data": {"train": "pets"}, "train": {"epochs": 30}, "resources": {"device": "cpu"}}
    run = gpurun.train(job)
    files = [f"pets/{name}/0.{ending}" for name in ("blue", "red")]
    rows = csv.DictReader(gpurun.run("predict", run.folder, *files).stdout.splitlines())
    assert [row["prediction"] for row in rows] == ["blue", "red"]

    # A table may leave out the ending.
    cells = [f"pets/{name}/{i},{name}\n" for name in ("blue", "red") for i in range(30)]
    (gpurun.folder / "pets.csv").write_text("file,y\n" + "".join(cells))
    gpurun.plan(job | {"data": {"train": "pets.csv", "target": "y", "image": {"column": "file"}}})


def test_a_table_without_endings_means_the_photographs_and_not_their_masks(gpurun):
    files = sorted(write_classes(gpurun.folder / "pets").glob("*/*.png"))
    for path in files:
        path.with_suffix(".tif").write_bytes(b"II*\0 cut short")
    cells = [f"{path.with_suffix('')},{path.parent.name}\n" for path in files]
    (gpurun.folder / "pets.csv").write_text("file,y\n" + "".join(cells))
    data = {"train": "pets.csv", "target": "y", "image": {"column": "file"}, "validation": "none"}
    assert gpurun.plan({"data": data})["data"]["train_rows"] == len(files)
