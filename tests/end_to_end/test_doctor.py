"""What `gpurun doctor` tells the user, on simulated GPUs with each kind of fault."""

import contextlib
import ctypes
import json
import os
import re
import shutil
from pathlib import Path

import pytest

from gpu_jobs import causes
from harness import DEADLINE, SIMULATE_GPUS, call
from live_run import processes_of
from scripts.commands import ROOT
from scripts.processes import read_proc, wait_until

JOB = {
    "data": {"train": str(ROOT / "configs/data/rentals.csv"), "target": "rentals"},
    "train": {"epochs": 1},
}
# For probes that hang. A healthy one needs a small part of it.
SHORT_TIMEOUT = "3"


def findings(gpurun, *arguments, expect=0):
    return json.loads(gpurun.run("doctor", *arguments, "--json", expect=expect).stdout)


def assert_reads(text, cause, message, remedy):
    """The report has the cause, with a message and a remedy that match these patterns."""
    assert re.search(rf"^  {cause}: .*{message}.*\n    fix: .*{remedy}", text, re.MULTILINE), text


def probes_of(gpurun):
    return [pid for pid in processes_of(gpurun) if read_proc(pid, "comm") == "gpurun-probe\n"]


def test_a_healthy_host(gpurun):
    text = gpurun.simulate("h100,rtx3060").run("doctor").stdout
    for line in (
        r"Build: +gpurun \d.*kernels",
        r"CPU: .*core",
        r"mpirun: /",
        r"Driver: 5\d\d\.\S+ for CUDA 13\.0, at /.*libcuda\.so\.1",
        r" +0 .*H100.* 9\.0 .* ok +GPU-",
        r" +1 .*3060.* 8\.6 .* ok +GPU-",
        r" +matmuls +cuBLASLt 13\.\S+ +0,1 +/.*libcublasLt\.so\.13",
        r" +convolutions +cuDNN 9\.\S+ +0,1 +/.*libcudnn\.so\.9",
        r" +sums between GPUs +NCCL 2\.\S+ +0,1 +/.*libnccl\.so\.2",
        r" +NCCL: the test sum is right",
        r"2 of 2 GPUs are usable",
    ):
        assert re.search("^" + line, text, re.MULTILINE), f"no {line} in:\n{text}"
    assert "Problems" not in text


def test_free_memory_is_what_others_leave(gpurun):
    (gpu,) = findings(gpurun.simulate("rtx3060:free=2GiB"))["gpus"]
    assert 1 << 30 < gpu["free_bytes"] <= 2 << 30 < gpu["total_bytes"]
    assert re.search(r"process \d+.* holds \S+ GiB", gpu["holders"])


def test_without_a_driver(gpurun):
    with contextlib.suppress(OSError):
        ctypes.CDLL("libcuda.so.1")
        pytest.skip("this host has an NVIDIA driver")
    text = gpurun.run("doctor", expect=3).stdout
    # A container takes its driver from the host, and the tests may run in one.
    remedy = "the host's GPUs" if "this container" in text else "install"
    assert_reads(text, "no_driver", "NVIDIA driver", remedy)
    assert "Driver: none" in text
    assert "No GPU is usable" in text


@pytest.mark.parametrize(
    ("fault", "cause", "message", "remedy"),
    [
        ("stub-driver", "no_driver", r"libcuda\.so\.1 is the CUDA toolkit's stub", "LD_LIBRARY"),
        ("no-device", "no_device", "finds no GPU", "nvidia-smi|modprobe"),
        ("driver-mismatch", "driver_mismatch", "different versions.*803", "restart the machine"),
    ],
)
def test_a_fault_of_the_host_leaves_no_gpu(gpurun, fault, cause, message, remedy):
    text = gpurun.simulate("h100", fault=fault).run("doctor", expect=3).stdout
    assert_reads(text, cause, message, f"({remedy})")


@pytest.mark.parametrize(
    ("fault", "cause", "message", "remedy"),
    [
        (
            "full",
            "device_busy",
            r"is full, with .* of .* GiB free: .*process \d+.* holds",
            "end it",
        ),
        ("exclusive", "device_busy", r"one process at a time.*process \d+", "end it"),
        ("asleep", "device_fault", "CUDA error 999", "modprobe nvidia_uvm"),
        ("wrong", "device_fault", r"computes wrong numbers: .* gave .* where", "broken"),
        ("hangs", "probe_timeout", f"within {SHORT_TIMEOUT} s", "GPURUN_PROBE_TIMEOUT"),
    ],
)
def test_a_faulty_card_costs_only_itself(gpurun, fault, cause, message, remedy):
    if fault == "hangs":
        gpurun.env["GPURUN_PROBE_TIMEOUT"] = SHORT_TIMEOUT
    text = gpurun.simulate(f"h100,h100:{fault},h100").run("doctor").stdout
    assert_reads(text, cause, rf"GPU 1 \(.*H100.*\) .*{message}", remedy)
    assert "NCCL: the test sum is right" in text
    assert "2 of 3 GPUs are usable" in text
    assert probes_of(gpurun) == []


def test_cuda_visible_devices(gpurun):
    gpurun.simulate("h100,rtx3060")
    gpurun.env["CUDA_VISIBLE_DEVICES"] = ""
    text = gpurun.run("doctor", expect=3).stdout
    assert_reads(
        text, "hidden", '"" hides every GPU(?=.*H100)(?=.*3060)', "unset CUDA_VISIBLE_DEVICES"
    )

    gpurun.env["CUDA_VISIBLE_DEVICES"] = "0,5,1"
    assert_reads(gpurun.run("doctor").stdout, "hidden", '"5" names no GPU.*3060', "unset")

    gpurun.env["CUDA_VISIBLE_DEVICES"] = "1"
    found = findings(gpurun)
    assert [(gpu["index"], gpu["capability"]) for gpu in found["gpus"]] == [(0, "8.6")]
    assert causes(found, "problems") == []
    assert re.search("leaves out GPU-.*H100", found["notices"][0]["message"])


def test_an_old_driver_costs_the_libraries_and_not_the_gpu(gpurun):
    text = gpurun.simulate("rtx3060:driver=470").run("doctor").stdout
    assert_reads(text, "driver_too_old", r"470\S* \(CUDA 11\.4\) is too old for cuBLASLt", "525")
    assert "portable PTX" in text.split("Libraries:")[1]


@pytest.mark.parametrize("cards", ["h100:driver=535", "gtx1070"])
def test_cuda_12_serves_an_older_driver_or_card(gpurun, cards):
    found = findings(gpurun.simulate(cards))
    assert found["gpus"][0]["cublas"]["path"].endswith("libcublasLt.so.12")
    assert found["gpus"][0]["kernels"] == "portable PTX"
    assert causes(found, "problems") == []


def test_the_oldest_card_works_without_libraries(gpurun):
    text = gpurun.simulate("grid-k1").run("doctor").stdout
    assert re.search(r"library_missing: .*no cuBLASLt .* supports compute capability 3\.0", text)


def test_a_card_older_than_that_is_unsupported(gpurun):
    gpurun.simulate("grid-k1")
    words = ["printenv", "GPURUN_SIMULATED_CARDS"]
    card = call(SIMULATE_GPUS, "grid-k1", "--", *words, env=gpurun.env).stdout.strip()
    env = {"GPURUN_SIMULATED_CARDS": card.replace("capability=30", "capability=21")}
    text = gpurun.run("doctor", gpurun.write_job(JOB | {"env": env}), expect=3).stdout
    assert_reads(text, "unsupported_device", r"capability 2\.1.* needs 3\.0", "newer card")


def test_an_installation_without_the_probe(gpurun, tmp_path):
    gpurun.program = Path(shutil.copy(gpurun.program, tmp_path))
    text = gpurun.run("doctor", expect=3).stdout
    assert_reads(text, "built_without_cuda", "gpurun-probe: cannot start", "install gpurun again")


def test_missing_libraries_say_where_they_were_sought(gpurun):
    text = gpurun.simulate("h100,h100", without="cublas,cudnn,nccl").run("doctor").stdout
    for file, package in (("cublasLt", "cublas"), ("cudnn", "cudnn"), ("nccl", "nccl")):
        message = rf"no lib{file}\.so.* was found in .*GPURUN_CUDA_LIBRARY_PATH"
        assert_reads(text, "library_missing", message, f"pip install '?nvidia-{package}")


@pytest.mark.parametrize(
    ("fault", "lost", "kept", "message"),
    [
        (
            "cublas-fails",
            "cublas",
            "cudnn",
            r"libcublasLt.*NOT_INITIALIZED: Failed to .*\) with .* free",
        ),
        ("cublas-no-algorithm", "cublas", "cudnn", "libcublasLt.*matmul.*no such algorithm"),
        ("cudnn-aborts", "cudnn", "cublas", "libcudnn.*crashed: Aborted"),
        ("cudnn-no-plan", "cudnn", "cublas", "libcudnn.*convolution.*no such algorithm"),
    ],
)
def test_a_failing_library_costs_only_itself(gpurun, fault, lost, kept, message):
    found = findings(gpurun.simulate("h100", fault=fault))
    assert found["gpus"][0][lost] is None
    assert found["gpus"][0][kept] is not None
    assert causes(found, "problems") == ["library_failed"]
    assert re.search(f"slower kernels.*{message}", found["problems"][0]["message"])


def test_the_next_copy_of_a_library_is_tried(gpurun, tmp_path):
    for name in ("libcublasLt.so.13", "libcudnn.so.9", "libnccl.so.2"):
        (tmp_path / name).write_text("cut short")
    env = {"GPURUN_CUDA_LIBRARY_PATH": f"{tmp_path}:$GPURUN_CUDA_LIBRARY_PATH"}
    found = findings(gpurun.simulate("h100"), gpurun.write_job(JOB | {"env": env}))
    for library in (found["gpus"][0]["cublas"], found["gpus"][0]["cudnn"], found["nccl"]):
        assert Path(library["path"]).parent != tmp_path
    assert causes(found, "problems") == []


@pytest.mark.parametrize(
    ("fault", "works", "remedy", "communicator"),
    [
        ("nccl-p2p-hangs", [False, True], "NCCL_P2P_DISABLE=1", "nccl"),
        ("nccl-shm-fails", [False, False, True], "--shm-size", "nccl"),
        ("nccl-wrong", [False, False, False], "through host memory", "shared_memory"),
    ],
)
def test_links_are_tested_in_the_order_of_a_run(gpurun, fault, works, remedy, communicator):
    if fault.endswith("hangs"):
        gpurun.env["GPURUN_PROBE_TIMEOUT"] = SHORT_TIMEOUT
    found = findings(gpurun.simulate("h100,h100", fault=fault), gpurun.write_job(JOB))
    assert [link["works"] for link in found["links"]] == works
    assert set(causes(found, "problems")) == {"collective_failed"}
    assert "internal error" not in json.dumps(found)
    assert remedy in found["problems"][-1]["remedy"]
    assert found["plan"]["communicator"] == communicator


def test_a_job_opens_only_its_own_gpus(gpurun):
    job = gpurun.write_job(JOB)
    text = gpurun.simulate("h100:hangs,rtx3060").run("doctor", job, "--set", "resources.gpus=[1]")
    assert "H100" not in text.stdout
    assert re.search(r"This job would use:\n.*1 of 2 GPUs(.|\n)*GPU 1 .*3060", text.stdout)


def test_a_job_that_cannot_run_still_gets_the_findings(gpurun):
    job = gpurun.write_job(JOB | {"resources": {"device": "gpu"}})
    run = gpurun.simulate("h100,h100:asleep").run("doctor", job, expect=3)
    assert "1 of 2 GPUs is usable" in run.stdout
    assert "error:" in run.stderr


@pytest.mark.parametrize("command", ["doctor", "plan"])
def test_no_probe_outlives_a_killed_gpurun(gpurun, command):
    gpurun.env["GPURUN_PROBE_TIMEOUT"] = str(2 * DEADLINE)
    process = gpurun.simulate("h100:hangs").start(command, gpurun.write_job(JOB))
    wait_until(lambda: probes_of(gpurun), "probe")
    process.kill()
    wait_until(lambda: not probes_of(gpurun), "end of the probes")


def test_a_hung_nvml_costs_only_its_figures(gpurun, tmp_path):
    os.mkfifo(tmp_path / "libnvidia-ml.so.1")  # Loading it waits for ever.
    env = {"LD_LIBRARY_PATH": f"{tmp_path}:$LD_LIBRARY_PATH"}
    run = gpurun.simulate("h100").train(JOB | {"env": env})
    assert [worker["device"] for worker in run.summary["workers"]] == ["gpu"]
    assert probes_of(gpurun) == []


@pytest.mark.parametrize("value", ["soon", "0", "-1", "nan", "5m"])
def test_a_bad_timeout_is_refused(gpurun, value):
    gpurun.env["GPURUN_PROBE_TIMEOUT"] = value
    assert f"GPURUN_PROBE_TIMEOUT: '{value}'" in gpurun.run("doctor", expect=2).stderr


@pytest.mark.parametrize(("card", "held"), [("k80", "11."), ("grid-k1", "4.0")])
def test_an_old_driver_also_says_who_holds_a_full_card(gpurun, card, held):
    report = gpurun.simulate(f"{card}:full").run("doctor", expect=3).stdout
    assert "device_busy" in report
    assert f" holds {held}" in report


def test_attention_is_tried_in_all_three_ways(gpurun):
    calls = gpurun.folder / "calls"
    assert causes(findings(gpurun.simulate("h100", record=calls)), "problems") == []
    ran = " ".join(path.read_text() for path in calls.glob("*.json"))
    for way in ("ran:attend_backward", "ran:weigh_scores_backward", "pass=fused:matmuls=5"):
        assert way in ran
