"""All checks, in the order in which they run: a short turn on a GPU is worth most at its start."""

from collections.abc import Sequence

from scripts.gpu_check import (
    agreement,
    conformance,
    doctor,
    facts,
    fine_tuning,
    language,
    large_models,
    leases,
    matmul,
    prediction,
    ranks,
    same_bytes,
    speed,
    training,
)
from scripts.gpu_check.check import Check


def make_steps(timed_jobs: Sequence[str]) -> dict[str, list[Check]]:
    return {
        "doctor": facts.CHECKS + doctor.CHECKS,
        "training": training.CHECKS,
        "speed": speed.checks(timed_jobs),
        "conformance": conformance.PLAIN,
        "cpu": agreement.CPU + prediction.CHECKS,
        "fine-tuning": fine_tuning.CHECKS,
        "language": language.CHECKS,
        "large-models": large_models.CHECKS,
        "graphs": same_bytes.GRAPHS,
        "tuning": same_bytes.TUNING,
        "tf32": agreement.TF32,
        "bf16": agreement.BF16,
        "nccl": ranks.NCCL,
        "host-sums": ranks.HOST_MEMORY,
        "leases": leases.CHECKS,
        "stand-by": agreement.FALLBACK_KERNEL + matmul.CHECKS,
        "ptx": agreement.PTX + conformance.PTX,
        "sanitizer": conformance.SANITIZED,
    }
