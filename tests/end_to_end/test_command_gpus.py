"""`command` jobs on simulated GPUs: which the program is shown, and whether it uses them."""

import json
import re

import pytest

from gpu_jobs import FOUR, causes
from harness import summary_of
from programs import DUMP, HOLDS, LISTS_GPUS, dumped, python_job, shell_job, start_ready
from scripts.processes import wait_until


def await_idle_gpu(folder, index):
    wait_until(lambda: summary_of(folder)["gpus"][index]["touched"] is False, "enough samples")


def test_each_healthy_gpu_gets_a_worker_and_all_see_just_those(gpurun):
    run = gpurun.simulate("h100,h100:wrong,h100").train(shell_job(DUMP, "per_gpu"))
    workers = run.summary["workers"]
    assert [worker["gpu"]["index"] for worker in workers] == [0, 2]
    assert run.summary["fallbacks"][0]["message"] in run.stderr
    for rank in (0, 1):
        seen = dumped(run.folder, rank)
        assert seen["CUDA_VISIBLE_DEVICES"] == "2,0"  # The simulated buses run backwards.
        assert seen["CUDA_DEVICE_ORDER"] == "PCI_BUS_ID"
        assert seen["GPURUN_DEVICE"] == "gpu"
    gpurun.train(shell_job(DUMP), {"resources.device": "gpu"}, expect=3)


def test_one_worker_sees_all_and_an_inherited_mask_keeps_its_meaning(gpurun):
    gpurun.simulate(FOUR)
    gpurun.env["CUDA_VISIBLE_DEVICES"] = "2,3"

    def mask(settings):
        run = gpurun.train({"command": ["sh", "-c", DUMP]}, settings)
        assert len(run.summary["workers"]) == 1
        return dumped(run.folder, 0)["CUDA_VISIBLE_DEVICES"]

    assert mask({}) == "2,3"
    assert mask({"resources.gpus": [1]}) == "3"
    assert mask({"resources.device": "cpu"}) == ""


@pytest.mark.parametrize(
    ("inherited", "mask", "order"),
    [
        ({}, "1,3", "PCI_BUS_ID"),
        ({"CUDA_DEVICE_ORDER": "FASTEST_FIRST"}, "1,3", "PCI_BUS_ID"),
        ({"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}, "2,0", "PCI_BUS_ID"),
        ({"CUDA_VISIBLE_DEVICES": "1,0,3"}, "3,1", None),
        ({"CUDA_VISIBLE_DEVICES": "1,0,3", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}, "3,1", "PCI_BUS_ID"),
    ],
)
def test_numbers_show_the_program_the_very_gpus_that_were_planned(gpurun, inherited, mask, order):
    gpurun.simulate(FOUR).env.pop("CUDA_DEVICE_ORDER", None)
    gpurun.env |= inherited
    run = gpurun.train(python_job(gpurun, LISTS_GPUS), {"resources.gpus": [2, 0]})
    seen = json.loads(run.stdout)
    assert (seen["mask"], seen["order"]) == (mask, order)
    assert [gpu["index"] for gpu in run.summary["gpus"]] == [2, 0]
    assert seen["uuids"] == [gpu["uuid"] for gpu in run.summary["gpus"]]


def test_a_users_own_uuids_and_cards_beside_mig_instances_are_not_numbered(gpurun):
    def mask(index):
        run = gpurun.train(python_job(gpurun, LISTS_GPUS), {"resources.gpus": [index]})
        seen = json.loads(run.stdout)
        assert seen["uuids"] == [gpu["uuid"] for gpu in run.summary["gpus"]]
        return seen["mask"]

    gpurun.simulate("h100,h100,h100:mig")
    first, second, _ = (gpu["uuid"] for gpu in gpurun.plan({"command": "true"})["gpus"])
    assert mask(1) == second
    gpurun.env["CUDA_VISIBLE_DEVICES"] = f"{second},{first}"
    assert mask(1) == first


def test_without_a_usable_gpu_the_program_is_told_and_shown_none(gpurun):
    run = gpurun.simulate("h100:wrong").train(shell_job(DUMP, "per_gpu"))
    seen = dumped(run.folder, 0)
    assert (seen["GPURUN_DEVICE"], seen["CUDA_VISIBLE_DEVICES"]) == ("cpu", "")


def test_use_and_memory_are_the_programs_own_and_an_idle_gpu_is_warned_of(gpurun):
    gpurun.simulate("h100,h100:free=40GiB")
    process, folder = start_ready(gpurun, python_job(gpurun, HOLDS))
    wait_until(lambda: summary_of(folder)["gpus"][0]["touched"], "sample")
    assert re.search(r"GPU 0 \d+% busy, ", gpurun.run("status", folder).stdout)
    await_idle_gpu(folder, 1)
    (gpurun.folder / "go").touch()
    stderr = gpurun.finish(process).stderr
    summary = summary_of(folder)
    used, idle = summary["gpus"]
    assert 64 << 20 <= used["program_bytes"] < 70 << 20
    assert (idle["program_bytes"], idle["used_bytes"] > 1 << 30) == (None, True)
    assert used["use"] > 0
    assert "% busy, the program held up to 6" in stderr
    assert "never used GPU 1" in (folder / "report.html").read_text()
    assert causes(summary, "warnings") == ["gpu_unused"]
    assert "warning: the program never used GPU 1 (" in stderr


def test_a_program_that_falls_back_to_the_cpu_by_itself_is_told_why(gpurun):
    script = """echo "Could not load dynamic library 'libcudnn.so.8'" >&2; echo ready
        until [ -e go ]; do sleep 0.05; done"""
    process, folder = start_ready(gpurun.simulate("h100"), shell_job(script))
    await_idle_gpu(folder, 0)
    (gpurun.folder / "go").touch()
    gpurun.finish(process)
    (warning,) = summary_of(folder)["warnings"]
    assert warning["cause"] == "gpu_unused"
    assert "a CUDA library that the program needs cannot be loaded" in warning["message"]


def test_more_workers_than_gpus_are_warned_of(gpurun):
    gpurun.simulate("h100").write_job(shell_job("true", 2))
    plan = json.loads(gpurun.run("doctor", "job.yaml", "--json").stdout)["plan"]
    assert causes(plan, "warnings") == ["gpus_shared"]


@pytest.mark.parametrize(
    ("fault", "settings"),
    [
        (None, []),
        ("nccl-p2p-hangs", ["NCCL_P2P_DISABLE"]),
        ("nccl-shm-fails", ["NCCL_P2P_DISABLE", "NCCL_SHM_DISABLE"]),
    ],
)
def test_a_blocked_link_is_found_and_avoided_before_the_program_starts(gpurun, fault, settings):
    if fault == "nccl-p2p-hangs":
        gpurun.env["GPURUN_PROBE_TIMEOUT"] = "5"
    run = gpurun.simulate("h100,h100", fault=fault).train(shell_job(DUMP, "per_gpu"))
    assert sorted(name for name in dumped(run.folder, 1) if name.endswith("_DISABLE")) == settings
    assert causes(run.summary) == ["collective_failed"] * bool(fault)
    assert ("without peer-to-peer" in run.stderr) == bool(fault)
