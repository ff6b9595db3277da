"""scripts/gpu-check passes a sound host, and nothing else."""

import pytest

from host_check.support import QUICK, SCRIPT, checks_in, results_by_step


def test_a_card_that_computes_wrongly_fails_each_step_with_its_own_evidence(
    run, simulated, fashion_mnist, tmp_path
):
    steps = ["training", "conformance"]
    run(*simulated("h100:wrong"), SCRIPT, *steps, "--output", "out", *QUICK, expect=1)
    checks = checks_in(tmp_path / "out")
    assert "device_fault" in checks["doctor", "GPUs and libraries"]["details"]
    assert checks["training", "lenet"]["result"] == "FAIL"
    cases = checks["conformance", "every operation"]["findings"]
    assert "elements are wrong" in cases["failed"]["Conformance.MatmulKeepsNaNToItsRow/cuda_eager"]
    assert cases["not_run"] == []


def test_the_oldest_card_is_checked_for_what_it_has(run, simulated, tmp_path):
    steps = ["conformance", "graphs", "ptx", "bf16", "nccl"]
    run(*simulated("grid-k1"), SCRIPT, *steps, "--output", "out", *QUICK, expect=0)
    assert results_by_step(tmp_path / "out") == {
        **{step: {"pass"} for step in ("doctor", "conformance", "ptx")},
        **{step: {"skip"} for step in ("graphs", "bf16", "nccl")},
    }


def test_mixed_cards_are_each_checked_for_what_they_have(run, simulated, tmp_path):
    run(*simulated("rtx3060,gtx1070"), SCRIPT, "tf32", "--output", "out", *QUICK, expect=0)
    found = {
        (name.split()[-2], check["result"])
        for (step, name), check in checks_in(tmp_path / "out").items()
        if step == "tf32"
    }
    assert found == {("1070", "skip"), ("3060", "pass")}


@pytest.mark.full
def test_a_sick_card_fails_the_doctor_and_nccl_runs_on_the_others(run, simulated, tmp_path):
    run(*simulated("h100:full,h100,h100"), SCRIPT, "nccl", "--output", "out", *QUICK, expect=1)
    assert results_by_step(tmp_path / "out") == {"doctor": {"pass", "FAIL"}, "nccl": {"pass"}}
    assert "on two GPUs" in checks_in(tmp_path / "out")["nccl", "two ranks"]["details"]


@pytest.mark.full
@pytest.mark.parametrize(("fault", "step"), [("capture-fails", "graphs"), ("nccl-fails", "nccl")])
def test_a_fallback_does_not_pass_for_what_it_replaces(run, simulated, tmp_path, fault, step):
    run(*simulated("h100", "--fault", fault), SCRIPT, step, "--output", "out", *QUICK, expect=1)
    assert results_by_step(tmp_path / "out")[step] == {"FAIL"}


def test_a_simulated_host_is_called_so_even_if_it_lists_no_card(run, simulated):
    table = run(*simulated("h100", "--fault", "no-device"), SCRIPT, "doctor", expect=1).stdout
    assert "simulated GPUs" in table.splitlines()[0]
    assert "no_device" in table


@pytest.mark.parametrize(
    "others", [["graphs", "cpu", "nccl"], pytest.param(["speed", "tuning"], marks=pytest.mark.full)]
)
def test_without_a_gpu_every_step_fails_and_no_result_is_overwritten(run, tmp_path, others):
    steps = ["doctor", "conformance", *others]
    command = ["env", "CUDA_VISIBLE_DEVICES=", SCRIPT, *steps, "--job", "wide", "--output", "out"]
    assert "on no GPU" in run(*command, expect=1).stdout
    expected = {step: {"FAIL"} for step in steps} | {"doctor": {"pass", "FAIL"}}
    assert results_by_step(tmp_path / "out") == expected
    assert "skipped" in checks_in(tmp_path / "out")["conformance", "every operation"]["details"]
    assert "already holds" in run(*command, expect=2).stderr


@pytest.mark.parametrize(
    "words", [["graph"], ["--job", "bert"], ["--time-factor", "nan"], ["--pack", "x", "cpu"]]
)
def test_bad_usage_is_refused(run, tmp_path, words):
    assert "error:" in run(SCRIPT, *words, expect=2).stderr
    assert not list(tmp_path.iterdir())
