"""`gpurun launch --nnodes MIN:MAX` on machines whose link can be cut."""

from programs import log_of
from scripts.processes import wait_until

SCRIPT = "echo $WORLD_SIZE at $MASTER_ADDR; until test -e go; do sleep 0.05; done"
CONF = "last_call_timeout=0,keep_alive_interval=1,keep_alive_max_attempt=2,heartbeat_timeout=1"


def test_a_node_that_is_cut_off_ends_its_workers_and_joins_again_when_started(bed):
    first, second = bed.gpurun(bed.n1), bed.gpurun(bed.n2)
    flags = ["--nnodes=1:2", "--rdzv-backend=c10d", "--rdzv-endpoint=n1", f"--rdzv-conf={CONF}"]
    words = ["launch", *flags, "--no-python", "sh", "-c", SCRIPT]

    def has_had(sizes):
        def logged():
            return [line[0] for line in log_of(first.folder / "runs/sh/001", 0).splitlines()]

        wait_until(lambda: logged() == list(sizes), f"the sizes {sizes}")

    host = first.start(*words)
    has_had("1")
    guest = second.start(*words)
    has_had("12")
    bed.n2.cut()
    has_had("121")
    assert "it hosts the rendezvous at n1:29400" in second.finish(guest, expect=1).stderr

    bed.n2.reconnect()
    (second.folder / "go").touch()
    guest = second.start(*words)
    has_had("1212")
    (first.folder / "go").touch()
    assert second.finish(guest).stdout == "[rank 1] 2 at n1\n"
    assert "node 1 (n2) has joined" in first.finish(host).stderr
    bed.assert_idle()
