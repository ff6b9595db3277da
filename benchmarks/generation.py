"""Times `gpurun generate` on the CPU in turn with transformers, and with any llama.cpp."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import torch
import transformers

from benchmarks.llama_cpp import time_llama_cpp, write_gguf
from scripts.commands import GPURUN

PROMPT = "Once upon a time, in a small village by the sea,"
DEADLINE = 600  # seconds


class Clock:
    """A streamer for transformers, which notes when the prompt and each token come."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, _: torch.Tensor) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        """Nothing is left to note."""


def time_gpurun(name: str, tokens: int) -> tuple[float, str]:
    options = ["--raw", "--temperature", "0", "--max-tokens", str(tokens), "--device", "cpu"]
    command = [str(GPURUN), "generate", name, PROMPT, *options]
    done = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE)
    found = re.search(r"at ([\d.]+) a second", done.stderr)
    if done.returncode != 0 or not found:
        sys.exit(f"gpurun ended with code {done.returncode}:\n{done.stderr}")
    return float(found[1]), done.stdout.removesuffix("\n")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark-generate", description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tokens", type=int, default=100, help="the most (default: 100)")
    parser.add_argument("--repeats", type=int, default=5, help="runs of each (default: 5)")
    options = parser.parse_args()
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    prompt = tokenizer(PROMPT, return_tensors="pt")
    llama_bench = shutil.which("llama-bench") if model.config.model_type == "llama" else None
    speeds: dict[str, list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        converted = Path(folder) / "model.gguf"
        if llama_bench:
            write_gguf(model, converted)
        for _ in range(options.repeats):
            clock = Clock()
            ids = model.generate(
                **prompt, do_sample=False, max_new_tokens=options.tokens, streamer=clock
            )[0, prompt["input_ids"].shape[1] :]
            # Both count from the first token on.
            speeds["transformers"].append((len(ids) - 1) / (clock.times[-1] - clock.times[1]))
            time.sleep(0.5)  # OpenMP's threads spin for a while.
            speed, text = time_gpurun(options.model, options.tokens)
            if text != tokenizer.decode(ids, skip_special_tokens=True):
                sys.exit(f"gpurun wrote another text than transformers: {text}")
            speeds["gpurun"].append(speed)
            if llama_bench:
                speeds["llama.cpp"].append(
                    time_llama_cpp(llama_bench, converted, len(ids), DEADLINE)
                )
    ours = speeds.pop("gpurun")
    print(f"Tokens a second, median of {options.repeats} runs in turn: gpurun {median(ours):.1f}")
    for peer, theirs in speeds.items():
        ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
        print(
            f"{peer} {median(theirs):.1f}, ratio {median(ours) / median(theirs):.2f} "
            f"({min(ratios):.2f} to {max(ratios):.2f})"
        )


if __name__ == "__main__":
    main()
