"""Every card from the GRID K1 on trains, with whatever is installed, and the run says how."""

import pytest

from agreement import assert_agree, train_reference
from gpu_jobs import CNN, ONLY_GPUS, calls_of_workers, causes, cnn_job, gpus_of, ran, train
from harness import Gpurun
from resumable import EVERY_STEP, assert_identical, cut_at, run_in
from samples import array_job, arrays, write_table
from scripts.gpu_check.weights import IN_BF16, distance

FOUR_K1 = "grid-k1,grid-k1,grid-k1,grid-k1"


@pytest.fixture(scope="module")
def on_cpu(program, tmp_path_factory):
    """The weights that `cnn_job` must reach."""
    gpurun = Gpurun(program, tmp_path_factory.mktemp("cpu"))
    return train_reference(gpurun, cnn_job(gpurun)).weights


def libraries_of(run):
    files = [worker["gpu"]["libraries"] for worker in run.summary["workers"]]
    return [{name for name, path in libraries.items() if path} for libraries in files]


def check_four_k1s(gpurun, job, settings):
    on_cpu = train_reference(gpurun, job, settings)
    gpurun.simulate(FOUR_K1, record=gpurun.folder / "calls")
    run = train(gpurun, job, settings | ONLY_GPUS)
    assert_agree(run.weights, on_cpu.weights)
    assert (run.summary["communicator"], gpus_of(run.summary)) == ("shared_memory", [0, 1, 2, 3])
    assert len({worker["uuid"] for worker in run.summary["workers"]}) == 4
    assert causes(run.summary) == ["library_missing", "library_missing", "graphs_unavailable"]
    assert "portable PTX; driver 367.00 for CUDA 8.0" in run.stderr
    assert all(worker["gpu"]["used_bytes"] is not None for worker in run.summary["workers"])
    calls = calls_of_workers(gpurun.folder / "calls")
    assert calls["ran:matmul_small_f32"] > 0
    assert ran(calls, "ran:matmul_large") == calls["captures"] == calls["broken_rules"] == 0


def test_a_table_trains_on_four_grid_k1s(gpurun):
    job = {
        "data": {"train": write_table(gpurun.folder / "homes.csv"), "target": "kind"},
        "model": {"layers": [{"dense": {"units": 17, "activation": "tanh"}}]},
        "train": {"optimizer": "sgd", "learning_rate": 0.1, "batch_size": 30, "max_steps": 20},
    }
    check_four_k1s(gpurun, job, {"train.keep": "last"})


def test_adult_trains_on_four_grid_k1s(gpurun, shared):
    settings = {
        "model.layers": [{"dense": {"units": 24, "activation": "tanh"}}],
        "data.test": None,
        "data.validation": 0.01,
        "train.optimizer": "sgd",
        "train.learning_rate": 0.1,
        "train.max_steps": 20,
    }
    check_four_k1s(gpurun, shared / "jobs/adult.yaml", settings)


@pytest.mark.parametrize(
    ("card", "libraries"),
    [("k80", set()), ("gtx980", {"cublas", "cudnn"}), ("gtx1070", {"cublas", "cudnn"})],
)
def test_a_cnn_trains_on_an_old_card(gpurun, on_cpu, card, libraries):
    run = train(gpurun.simulate(card), cnn_job(gpurun), ONLY_GPUS)
    assert_agree(run.weights, on_cpu)
    assert libraries_of(run) == [libraries]
    assert causes(run.summary) == ["library_missing"] * (2 - len(libraries))
    assert "portable PTX" in run.stderr


def test_a_cnn_trains_on_an_old_card_beside_a_new_one(gpurun, on_cpu):
    run = train(gpurun.simulate("gtx1070,rtx3060"), cnn_job(gpurun), ONLY_GPUS)
    assert_agree(run.weights, on_cpu)
    assert libraries_of(run) == [{"cublas", "cudnn", "nccl"}] * 2
    assert causes(run.summary) == []


def test_mixed_cards_get_the_libraries_that_suit_each_and_shares_by_speed(gpurun, on_cpu):
    run = train(gpurun.simulate("gtx1070:slow,rtx3060", cuda="13"), cnn_job(gpurun), ONLY_GPUS)
    assert_agree(run.weights, on_cpu)
    assert libraries_of(run) == [set(), {"cublas", "cudnn"}]
    assert run.summary["communicator"] == "shared_memory"
    slow, fast = (worker["share"] for worker in run.summary["workers"])
    assert (slow < fast, slow + fast) == (True, 16)
    assert "balanced" in causes(run.summary, "notices")
    assert "  rank 0: gpurun's kernels as portable PTX\n" in run.stderr
    assert "  rank 1: cuBLASLt " in run.stderr
    remedies = " ".join(fallback["remedy"] for fallback in run.summary["fallbacks"])
    for package in ("nvidia-cublas-cu12", "'nvidia-cudnn-cu12<9.11'", "nvidia-nccl-cu12"):
        assert f"pip install {package}" in remedies


def test_shares_follow_the_measured_speed_and_not_the_age_of_a_card(gpurun):
    run = train(gpurun.simulate("gtx1070,rtx3060:slow"), cnn_job(gpurun, max_steps=2), ONLY_GPUS)
    old, new = (worker["share"] for worker in run.summary["workers"])
    assert (old > new, old + new) == (True, 16)


def test_a_checkpoint_has_the_running_statistics_of_the_largest_share(gpurun):
    job = cnn_job(gpurun, max_steps=6) | {"checkpoint": EVERY_STEP}
    job["model"] = {"layers": [*CNN[:2], {"batch_norm": {"sync": False}}, *CNN[3:]]}
    unbroken = train(gpurun.simulate("gtx1070:slow,rtx3060", cuda="13"), job)
    slow, fast = (worker["share"] for worker in unbroken.summary["workers"])
    assert slow < fast
    assert_identical(run_in(gpurun, cut_at(unbroken, 2)), unbroken)


@pytest.mark.parametrize(
    ("without", "named"), [("cudnn", ["cuDNN"]), ("cublas,cudnn,nccl", ["cuBLASLt", "cuDNN"])]
)
def test_a_cnn_trains_without_libraries(gpurun, on_cpu, without, named):
    gpurun.simulate("rtx3060", without=without, record=gpurun.folder / "calls")
    run = train(gpurun, cnn_job(gpurun), ONLY_GPUS)
    assert_agree(run.weights, on_cpu)
    for fallback, library in zip(run.summary["fallbacks"], named, strict=True):
        assert fallback["message"].startswith(f"without {library}, ")
        assert "pip install" in fallback["remedy"]
    calls = calls_of_workers(gpurun.folder / "calls")
    assert ran(calls, "ran:convolve_weight_gradient") == 2 * 20
    assert (ran(calls, "ran:matmul") > 0) == ("cuBLASLt" in named)


@pytest.mark.parametrize(
    ("fault", "fallback", "library", "why"),
    [
        (
            "cudnn-no-strides",
            "ran:convolve",
            "cudnnPlan",
            "convolution (16x5x4x6 to 3x2x4, stride 2",
        ),
        (
            "cublas-no-odd-sizes",
            "ran:matmul",
            "ran:cublasLtMatmul",
            "by 24 x 9 (transposed) matmul",
        ),
    ],
)
def test_a_library_gives_way_for_one_layer_alone(gpurun, on_cpu, fault, fallback, library, why):
    gpurun.simulate("rtx3060", fault=fault, record=gpurun.folder / "calls")
    run = train(gpurun, cnn_job(gpurun), ONLY_GPUS)
    assert_agree(run.weights, on_cpu)
    assert causes(run.summary) == ["library_failed"]
    assert why in run.summary["fallbacks"][0]["message"]
    calls = calls_of_workers(gpurun.folder / "calls")
    assert min(ran(calls, fallback), ran(calls, library)) >= 2 * 20


def test_the_portable_ptx_can_be_chosen(gpurun):
    job = cnn_job(gpurun)
    gpurun.simulate("h100")

    def plan(value, expect):
        path = gpurun.write_job(job | {"env": {"GPURUN_CUDA_KERNELS": value}})
        return gpurun.run("plan", path, expect=expect)

    assert "kernels as portable PTX" in plan("ptx", 0).stdout
    assert "'old' is neither auto nor ptx" in plan("old", 2).stderr


@pytest.mark.parametrize(
    ("cards", "without", "settings"),
    [("rtx3060,h100", None, {"resources.balance": "even"}), ("rtx3060", "cublas,cudnn", {})],
)
def test_bf16_learns_nearly_what_fp32_does(gpurun, on_cpu, cards, without, settings):
    gpurun.simulate(cards, without=without, record=gpurun.folder / "calls")
    run = train(gpurun, cnn_job(gpurun, precision="bf16"), settings)
    assert run.summary["precision"] == run.resolved_job["train"]["precision"] == "bf16"
    assert "Precision: bf16" in run.stderr
    assert 1e-5 < distance(run.weights, on_cpu) <= IN_BF16
    # The master weights keep the bits that bfloat16 lacks.
    assert all((w.view("uint32") & 0xFFFF).any() for w in run.weights.values())
    for worker in run.summary["workers"]:
        assert worker["peak_bytes"] == pytest.approx(worker["planned_bytes"], rel=0.1)
    calls = calls_of_workers(gpurun.folder / "calls")
    products = ("ran:matmul", "ran:convolve", "cudnnPlan")
    work = [key for key in calls if key.startswith(products)]
    assert work
    assert all("bf16" in key for key in work)
    if not without:
        assert causes(run.summary) == []
        assert calls["cublasLtMatmul:bf16"] == calls["ran:cublasLtMatmul"] > 0
        assert any(":tensor_cores=1:" in key for key in work)


def test_libraries_that_fail_only_in_bf16_cost_only_speed(gpurun, on_cpu):
    gpurun.simulate("rtx3060", fault="bf16-fails", record=gpurun.folder / "calls")
    run = train(gpurun, cnn_job(gpurun, precision="bf16"), ONLY_GPUS)
    assert (run.summary["precision"], causes(run.summary)) == ("bf16", ["library_failed"] * 2)
    assert 1e-5 < distance(run.weights, on_cpu) <= IN_BF16
    calls = calls_of_workers(gpurun.folder / "calls")
    assert ran(calls, "ran:convolve_weight_gradient") == 2 * 20
    assert calls["ran:cublasLtMatmul"] == calls["broken_rules"] == 0


def test_bf16_in_micro_batches_resumes_exactly_and_scores_the_saved_weights(gpurun):
    x, y = arrays("tokens", "number")
    layers = [{"embedding": 4}, {"conv1d": {"filters": 4, "kernel": 3}}, "layer_norm", "flatten"]
    job = array_job(gpurun.folder, x, y, layers, learning_rate=0.02, micro_batch=6, max_steps=8)
    job["data"] |= {"test": job["data"]["train"]}
    exact = gpurun.train(job)
    job["train"]["precision"] = "bf16"
    whole = train(gpurun.simulate("rtx3060"), job)
    assert_agree(whole.weights, exact.weights, IN_BF16)
    assert whole.summary["test"]["rmse"] == pytest.approx(exact.summary["test"]["rmse"], rel=0.01)

    part = train(gpurun, job, {"train.max_steps": 3})
    resume = [gpurun.write_job(job), "--output", part.folder]
    assert "the checkpoint is from" not in gpurun.run(*resume).stderr
    assert part.weights_file.read_bytes() == whole.weights_file.read_bytes()

    job["train"]["max_steps"] = 9
    changed = gpurun.simulate(None).run(gpurun.write_job(job), "--output", part.folder)
    assert "the checkpoint is from 1 GPU worker (bf16, " in changed.stderr


def test_bf16_keeps_no_copy_of_an_embedding(gpurun):
    x, y = arrays("tokens")
    job = array_job(gpurun.folder, x * 5000, y, [{"embedding": 32}, "global_avg_pool"])
    gpurun.simulate("rtx3060")
    half, full = (gpurun.plan(job, {"train.precision": name}) for name in ("bf16", "fp32"))
    more = half["workers"][0]["planned_bytes"] - full["workers"][0]["planned_bytes"]
    assert more <= 512, "only the output layer's weights and bias are copied"


def test_with_an_older_card_bf16_falls_back_to_fp32_and_says_so(gpurun, on_cpu):
    job = cnn_job(gpurun, precision="bf16")
    run = train(gpurun.simulate("rtx3060,gtx1070"), job, {"resources.balance": "even"})
    assert run.summary["precision"] == "fp32"
    assert "bf16_unavailable" in causes(run.summary, "notices")
    assert "6.1, and bf16 needs 8.0" in run.stderr
    assert_agree(run.weights, on_cpu)
