"""Writes example data sets as PNG files: train/ and test/, each with one folder per class."""

import argparse
import gzip
import random
import string
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from scripts.commands import ROOT

DATASETS = ROOT / "datasets"
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
CLOTHES = "t-shirt trouser pullover dress coat sandal shirt sneaker bag ankle-boot"
FONT_FOLDERS = [Path("/usr/share/fonts"), Path("/usr/local/share/fonts"), Path.home() / ".fonts"]
SIDE = 100

Example = tuple[str, str, Image.Image]  # split, class, image


def fashion_mnist() -> Iterator[Example]:
    if not FASHION_MNIST.is_dir():
        sys.exit(f"{FASHION_MNIST} does not exist: run scripts/setup --fashion-mnist")
    names = CLOTHES.split()
    for split, stem in {"train": "train", "test": "t10k"}.items():
        pixels = gzip.decompress((FASHION_MNIST / f"{stem}-images-idx3-ubyte.gz").read_bytes())
        labels = gzip.decompress((FASHION_MNIST / f"{stem}-labels-idx1-ubyte.gz").read_bytes())
        for index, label in enumerate(labels[8:]):
            start = 16 + index * 28 * 28
            yield split, names[label], Image.frombytes("L", (28, 28), pixels[start : start + 784])


def has_latin_letters(path: Path) -> bool:
    """A font draws all the letters that it lacks as one box."""
    try:
        font = ImageFont.truetype(path, 20)
    except OSError:
        return False
    return len({bytes(font.getmask(letter)) for letter in "aegAEG"}) == 6


def installed_fonts(most: int) -> list[Path]:
    by_name = {path.stem: path for folder in FONT_FOLDERS for path in folder.rglob("*.[ot]tf")}
    fonts = [path for _, path in sorted(by_name.items()) if has_latin_letters(path)]
    if len(fonts) < 2:
        sys.exit("Too few fonts are installed: install some, such as the package fonts-dejavu")
    return sorted(random.Random(0).sample(fonts, min(most, len(fonts))))


def render(path: Path, draw: random.Random) -> Image.Image:
    """A patch of random letters, light on dark, at a random size, place and contrast."""
    size = draw.randint(20, 32)
    font = ImageFont.truetype(path, size)
    image = Image.new("L", (SIDE, SIDE), draw.randint(0, 60))
    pen = ImageDraw.Draw(image)
    ink = draw.randint(180, 255)
    for top in range(-draw.randrange(size), SIDE, size * 5 // 4):
        line = "".join(draw.choices(string.ascii_lowercase * 3 + string.ascii_uppercase, k=14))
        pen.text((-draw.randrange(size), top), line, fill=ink, font=font)
    return image


def font_patches(most: int, images: int) -> Iterator[Example]:
    for path in installed_fonts(most):
        draw = random.Random(path.stem)
        for split, count in {"train": images, "test": max(images // 5, 1)}.items():
            for _ in range(count):
                yield split, path.stem, render(path, draw)


def save(examples: Iterator[Example], output: Path) -> int:
    """The folder appears only once it is complete. Returns the number of files."""
    output.parent.mkdir(parents=True, exist_ok=True)
    count = 0
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        draft = Path(scratch) / "images"
        for split, name, image in examples:
            (draft / split / name).mkdir(parents=True, exist_ok=True)
            image.save(draft / split / name / f"{count}.png")
            count += 1
        draft.rename(output)
    return count


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/make-images", description=__doc__)
    sets = parser.add_subparsers(dest="name", required=True)
    sets.add_parser("fashion-mnist", help="the package dataset-fashion-mnist, as 70,000 files")
    fonts = sets.add_parser("fonts", help="patches of text in the installed fonts")
    fonts.add_argument("--fonts", type=int, default=12, help="the most fonts (default: 12)")
    fonts.add_argument("--images", type=int, default=500, help="to train on, per font (500)")
    for name, one in sets.choices.items():
        one.add_argument(
            "--output", type=Path, default=DATASETS / name, help=f"default: datasets/{name}"
        )
    options = parser.parse_args()
    if options.output.exists():
        sys.exit(f"{options.output} exists already: remove it, or name another --output")
    if options.name == "fonts":
        examples = font_patches(max(options.fonts, 2), options.images)
    else:
        examples = fashion_mnist()
    print(f"Wrote {save(examples, options.output):,} images to {options.output}")


if __name__ == "__main__":
    main()
