"""One run waits for another's GPU, and gets all of its memory when that one is killed."""

import json

from scripts.gpu_check.check import Check
from scripts.gpu_check.host import Host
from scripts.gpu_check.jobs import IMAGES, make_job
from scripts.gpu_check.outcome import Failure
from scripts.gpu_check.runs import Run
from scripts.gpu_check.shell import Shell

# In one process group, which the check's time limit ends. $0 is gpurun.
HAND_OVER = """
"$0" job.yaml --quiet --output holder --set train.max_steps=9999999 --set train.epochs=999999 &
holder=$!
until grep -qs '"steps": [1-9]' holder/summary.json; do kill -0 $holder || exit; sleep 0.1; done
"$0" job.yaml --output waiter &
waiter=$!
until grep -qs waiting_for waiter/summary.json; do kill -0 $waiter || break; sleep 0.1; done
"$0" status --gpus --json >board.json
kill -9 $holder
wait $waiter
"""


def hand_over(host: Host, shell: Shell) -> str:
    job = make_job(IMAGES, shell.folder) | {"resources": {"device": "gpu", "gpus": [0]}}
    (shell.folder / "job.yaml").write_text(json.dumps(job))
    done = shell.run(["sh", "-c", HAND_OVER, host.programs.gpurun])
    done.require_success("gpurun")
    board, holder, waiter = (
        json.loads((shell.folder / name).read_text("utf-8"))
        for name in ("board.json", "holder/summary.json", "waiter/summary.json")
    )
    held = [gpu for gpu in board["gpus"] if gpu["uuid"] == holder["workers"][0]["uuid"]]
    if [len(gpu["holders"]) for gpu in held] != [1] or len(board["waiting"]) != 1:
        raise Failure("`gpurun status --gpus` did not show one holder and one run that waits")
    Run(shell.folder / "waiter", waiter, done.output).require_no_fallback(host)
    before, after = (run["workers"][0]["gpu"]["free_bytes"] for run in (holder, waiter))
    if after < before - (64 << 20):
        raise Failure(f"the killed run still had {(before - after) >> 20} MiB when its lease ended")
    return "the second run waited, and found the killed one's memory free"


CHECKS = [Check("hand-over", 8, hand_over)]
