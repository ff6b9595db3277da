"""The reference jobs on public data reach the scores that PyTorch reaches with them."""

from pathlib import Path

import pytest

HOUR = 3600


def test_adult(gpurun, shared):
    run = gpurun.train(shared / "jobs/adult.yaml")
    # The test file has a title line, and its labels end in a full stop.
    assert run.summary["test"]["rows"] == 16281
    assert run.summary["data"]["classes"] == ["<=50K", ">50K"]
    assert ">50K." in run.stderr
    assert run.summary["test"]["accuracy"] >= 0.85


def test_housing(gpurun, shared):
    summary = gpurun.train(shared / "jobs/housing.yaml").summary
    assert summary["data"]["train_rows"] + summary["data"]["validation_rows"] == 20640
    assert summary["validation"]["rmse"] <= 56000


def test_char_cnn(gpurun, shared):
    summary = gpurun.train(shared / "jobs/char-cnn.yaml", deadline=600).summary
    # Its quotes are plain text; read as CSV quotes, they would swallow two rows.
    assert summary["data"]["train_rows"] + summary["data"]["validation_rows"] == 5574
    assert summary["validation"]["accuracy"] >= 0.975


@pytest.mark.full
@pytest.mark.parametrize(("name", "accuracy"), [("lenet", 0.895), ("resnet", 0.91)])
def test_fashion_mnist(gpurun, shared, name, accuracy):
    if not Path("/usr/share/datasets/fashion-mnist").is_dir():
        pytest.skip("needs the package dataset-fashion-mnist")
    scores = gpurun.train(shared / f"jobs/{name}.yaml", deadline=HOUR).summary["test"]
    assert scores["rows"] == 10000
    assert scores["accuracy"] >= accuracy
