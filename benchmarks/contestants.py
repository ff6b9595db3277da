"""Prepares PyTorch to train one job again and again, against the clock."""

import time
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from typing import Literal, cast

import torch

from benchmarks.datasets import Dataset, Section
from benchmarks.gpurun_runs import Job, Timer
from benchmarks.twin_graphs import WARM_UP_STEPS, GraphedTraining
from benchmarks.twin_pretrained import LargeModel, LossOf
from benchmarks.twin_training import fit, make_twin

Mode = Literal["PyTorch", "PyTorch graphs", "torch.compile", "DDP"]


def matmul_ceiling() -> float:
    """The operations a second of the fastest of some large fp32 matmuls on the CPU.

    PyTorch's usual library, MKL, gets half of what an AMD processor with AVX-512 can do.
    """
    size = 1024
    a, b, c = torch.rand(3, size, size)
    products: list[Callable[[], object]] = [partial(torch.mm, a, b, out=c)]
    if torch.backends.mkldnn.is_available():
        products.append(partial(torch.nn.functional.linear, a.to_mkldnn(), b.to_mkldnn()))
    seconds = min(min(timeit.repeat(product, number=1, repeat=20)) for product in products)
    return 2 * size**3 / seconds


def prepare_pytorch(threads: int) -> None:
    torch.set_flush_denormal(True)
    torch.set_num_threads(threads)
    torch.manual_seed(0)


def prepare_gpu(precision: str) -> None:
    """Under bf16, what PyTorch leaves in fp32 may use TF32."""
    torch.backends.cuda.matmul.allow_tf32 = precision != "fp32"
    torch.backends.cudnn.allow_tf32 = precision != "fp32"
    torch.backends.cudnn.benchmark = True


def as_ddp(model: torch.nn.Module) -> torch.nn.Module:
    warnings.filterwarnings("ignore", "`broadcast_buffers`")  # Its successor is not in 2.11.
    return torch.nn.parallel.DistributedDataParallel(
        model, broadcast_buffers=False, gradient_as_bucket_view=True
    )


def pytorch_timer(job: Job, dataset: Dataset, mode: Mode) -> Timer:
    return partial(pytorch_trainer(job, dataset, mode), job["train"])


def timed(
    training: Callable[[Section], int], model: torch.nn.Module, device: torch.device
) -> Callable[[Section], float]:
    """Each run starts from the weights that the model has now."""
    start = {name: tensor.clone() for name, tensor in model.state_dict().items()}

    def now() -> float:
        """The time once the device has done all that was queued."""
        if device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    def run(train: Section) -> float:
        model.load_state_dict(start)
        began = now()
        return training(train) / (now() - began)

    return run


def pytorch_trainer(job: Job, dataset: Dataset, mode: Mode) -> Callable[[Section], float]:
    """A timer that is given the job's `train` section, whose length may vary."""
    train = job["train"]
    device = torch.device("cuda" if job["resources"]["device"] == "gpu" else "cpu")
    if "pretrained" in job["model"] or job["data"].get("task") == "language_model":
        tuning = LargeModel(job["model"], dataset, device.type)
        if mode == "DDP":
            tuning.loss = as_ddp(LossOf(tuning.model, tuning.loss))
        timer = timed(tuning.fit, tuning.model, device)
        timer(train)  # PyTorch prepares its kernels untimed.
        return timer
    twin, inputs, targets = make_twin(job["model"]["layers"], dataset.inputs, dataset.targets)
    twin, inputs, targets = twin.to(device), inputs.to(device), targets.to(device)
    for parameter in twin.parameters():
        if parameter.dim() == 4:
            parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
    start = {name: tensor.clone() for name, tensor in twin.state_dict().items()}

    # PyTorch prepares its kernels untimed, for the full batch and for an epoch's short last one.
    training: Callable[[Section], int]
    if mode == "PyTorch graphs":
        training = GraphedTraining(twin, inputs, targets, train).fit
    else:
        model: torch.nn.Module = twin
        if mode == "torch.compile":
            model = cast(torch.nn.Module, torch.compile(twin, dynamic=False))
        elif mode == "DDP":
            model = as_ddp(twin)
        rows = train["batch_size"] * WARM_UP_STEPS + len(inputs) % train["batch_size"]
        warm_up = train | {"epochs": 1, "max_steps": WARM_UP_STEPS + 1}
        fit(model, inputs[:rows], targets[:rows], warm_up, fused=True)
        training = partial(fit, model, inputs, targets, fused=True)
    torch.randperm(len(inputs), device=device)  # Its kernels depend on the length.
    twin.load_state_dict(start)
    return timed(training, twin, device)
