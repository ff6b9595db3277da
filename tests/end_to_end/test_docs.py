"""The manual is true and short: its jobs plan, its commands exist, its links lead somewhere, and
it explains every cause."""

import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from huggingface_hub import constants, hf_hub_download

from causes import all_causes
from image_samples import write_classes
from samples import write_reviews, write_table
from scripts.commands import ROOT

README = ROOT / "README.md"
MANUAL = sorted(ROOT.glob("docs/*.md"))
DEVELOPER_PAGES = sorted(ROOT.glob("docs/dev/*.md"))
PAGES = [README, ROOT / "CHANGELOG.md", *MANUAL, *DEVELOPER_PAGES]
BLOCK = re.compile(r"^```yaml\n(.*?)^```", re.MULTILINE | re.DOTALL)
JOBS = {
    f"{page.stem}-{number}": text
    for page in PAGES
    for number, text in enumerate(BLOCK.findall(page.read_text()), 1)
    if yaml.safe_load(text) is not None
}
# Other tests download these anyway. A misspelt name would be skipped, as if the hub were away.
MODELS = {"sentence-transformers/all-MiniLM-L6-v2", "timm/resnet18.a1_in1k"}
MODELS |= {"HuggingFaceTB/SmolLM2-135M-Instruct"}  # Its plan needs no weights.


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """A folder with the files that the manual's jobs name."""
    folder = tmp_path_factory.mktemp("examples")
    shutil.copytree(ROOT / "configs/data", folder, dirs_exist_ok=True)
    write_table(folder / "houses.csv")
    write_reviews(folder / "reviews.csv")
    reviews = [line.split(",") for line in (folder / "reviews.csv").read_text().splitlines()[1:]]
    rows = "".join(f"{mood}\t{text}\n" for mood, text in reviews)
    (folder / "messages.tsv").write_text("label\tmessage\n" + rows)
    for number, (mood, text) in enumerate(reviews[:40]):
        (folder / "reviews" / mood).mkdir(parents=True, exist_ok=True)
        (folder / "reviews" / mood / f"{number}.txt").write_text(text)
    faces = sorted(write_classes(folder / "pets").glob("*/*"))
    ages = np.random.default_rng(0).uniform(1, 90, len(faces))
    rows = "".join(f"{face},{age:.1f}\n" for face, age in zip(faces, ages, strict=True))
    (folder / "faces.csv").write_text("file,age\n" + rows)
    for split in ("train", "test"):
        write_classes(folder / "photos" / split)
    (folder / "train.py").touch()
    return folder


def share_model_cache(gpurun, job):
    """A job's pretrained model is downloaded once, into the standard cache, for all tests."""
    name = job.get("model", {}).get("pretrained")
    if name is None:
        return
    assert name in MODELS
    gpurun.env["HF_HUB_CACHE"] = constants.HF_HUB_CACHE
    try:
        for file in ("config.json", "tokenizer.json" if "SmolLM" in name else "model.safetensors"):
            hf_hub_download(name, file)
    except Exception as error:  # Which one depends on the client library underneath.
        pytest.skip(f"huggingface_hub cannot get {name}: {error}")


@pytest.mark.parametrize("name", JOBS)
def test_a_job_in_the_manual_plans(gpurun, examples, name):
    text = JOBS[name]
    job = yaml.safe_load(text)
    share_model_cache(gpurun, job)
    if not {"data", "command"} & set(job):  # It shows one section.
        text += "data: {train: pets}\n"
    path = examples / f"{name}.yaml"
    path.write_text(text)
    gpurun.env["SCRATCH"] = str(examples)
    gpurun.env["PATH"] += os.pathsep + str(Path(sys.executable).parent)  # For `python`.
    if "hosts" in job.get("resources", {}):
        # Planning would call those hosts.
        assert "#SBATCH" in gpurun.run("submit", path, "--dry-run").stdout
    else:
        assert gpurun.run("plan", path).stdout


@pytest.mark.parametrize("config", sorted(ROOT.glob("configs/*.yaml")), ids=lambda path: path.stem)
def test_an_example_job_plans(gpurun, config):
    settings = {}
    job = yaml.safe_load(config.read_text())
    share_model_cache(gpurun, job)
    data = job.get("data", {})
    for split in ("train", "test"):
        source = data.get(split)
        if isinstance(source, str) and source.startswith("../datasets/"):  # scripts/make-images
            settings[f"data.{split}"] = str(write_classes(gpurun.folder / split))
            settings["data.image.size"] = data.get("image", {}).get("size", 28)
        elif isinstance(source, dict) and not (config.parent / source["inputs"]).exists():
            pytest.skip(f"{source['inputs']} is missing: run scripts/setup --fashion-mnist")
    assert gpurun.plan(config, settings)["format"] == 1


def test_the_troubleshooting_page_has_each_cause_and_no_other():
    page = (ROOT / "docs/troubleshooting.md").read_text().partition("## Errors")[2]
    first_cells = re.findall(r"^\| ([^|]*) \|", page, re.MULTILINE)
    listed = {word for cell in first_cells for word in re.findall(r"`(\w+)`", cell)}
    assert listed == all_causes()


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


def test_the_readme_names_every_page():
    readme = README.read_text()
    names = [page.relative_to(ROOT) for page in MANUAL + DEVELOPER_PAGES]
    assert [name for name in names if f"({name})" not in readme] == []


def test_the_manual_has_each_command_and_no_other(gpurun):
    listing = gpurun.run("--help").stdout.partition("Subcommands:")[2].partition("\n\n")[0]
    commands = set(re.findall(r"^  (\w+)", listing, re.MULTILINE))
    overview = (ROOT / "docs/running.md").read_text().partition("## Exit codes")[0]
    assert commands <= set(re.findall(r"`(?:gpurun )?(\w+)", overview))
    for page in PAGES:
        code = "\n".join(re.findall(r"```.*?```|`.*?`", page.read_text(), re.DOTALL))
        typed = re.findall(r"(?:`|^|\$ |bin/)gpurun ([a-z]+)(?![\w./])", code, re.MULTILINE)
        assert set(typed) <= commands | {"help", "agent"}, page.name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_scripts_that_a_page_names_exist(page):
    names = re.findall(r"\bscripts/[\w-]+(?:\.py)?", page.read_text())
    assert [name for name in names if not (ROOT / name).exists()] == []


def test_the_manual_stays_short():
    """Whoever adds to a full manual removes something, or moves it to docs/dev/."""
    assert len(MANUAL) <= 14
    assert sum(len(page.read_text().split()) for page in MANUAL) <= 18_000
