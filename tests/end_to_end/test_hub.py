"""Fetching a model's files, against a hub on the loopback and against huggingface_hub."""

import contextlib
import os
import random
import shutil
import socket
import ssl
import threading
import time
from pathlib import Path

import pytest
from huggingface_hub import (
    _CACHED_NO_EXIST,
    hf_hub_download,
    scan_cache_dir,
    try_to_load_from_cache,
)
from huggingface_hub.errors import EntryNotFoundError
from huggingface_hub.utils import WeakFileLock

from confinement import with_own_mounts
from harness import call
from hub_server import MODEL, SIGNATURE, Driver, Hub, hash_of, lines

LARGE = "model.safetensors"
CONTENT = random.Random(0).randbytes(300_000)
HASH = hash_of(LARGE, CONTENT)
FILES = {LARGE: CONTENT, "vocab.txt": b"a\nb\n", "part/odd name?#%.txt": b"odd", "empty": b""}
GET = f"get={LARGE}"
TOKEN = "hf_" + "made_up" * 3


@pytest.fixture
def hub():
    with contextlib.closing(Hub()) as served:
        served.commit = served.publish(FILES)
        yield served


@pytest.fixture
def drive(program, tmp_path, hub):
    return Driver(program, tmp_path, hub)


@pytest.fixture
def dead_end():
    """The address of a port of ours on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def contents(run):
    return [None if path == "absent" else Path(path).read_bytes() for path in lines(run, "file")]


def by_python(hub, cache, name, **options):
    return hf_hub_download(MODEL, name, cache_dir=cache, endpoint=hub.url, token=False, **options)


def tree(folder):
    """By path: a link's target, or a file's bytes."""
    return {
        str(path.relative_to(folder)): path.readlink() if path.is_symlink() else path.read_bytes()
        for path in folder.rglob("*")
        if not path.is_dir()
    }


def age(path):
    two_days_ago = time.time() - 2 * 86_400
    os.utime(path, (two_days_ago, two_days_ago))


def check_cache_is_sound_and_recovers(drive, hub):
    assert not (drive.model / "snapshots" / hub.commit / LARGE).is_symlink()
    assert not (drive.model / "blobs" / HASH).exists()
    assert scan_cache_dir(drive.cache).warnings == []
    hub.faults = {}
    assert contents(drive(GET)) == [CONTENT]
    assert not list(drive.cache.rglob("*.incomplete"))


def cut_after(count):
    return lambda request: request.send_file(CONTENT, sent=count)


def status(code, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return lambda request: request.reply(code, headers, b"an error page")


@pytest.mark.parametrize("revision", ["main", "refs/pr/1"])
def test_the_cache_is_the_one_that_python_makes(drive, hub, tmp_path, revision):
    commit = hub.publish(FILES, revision)
    theirs = tmp_path / "theirs"
    for name in FILES:
        by_python(hub, theirs, name, revision=revision)
    with pytest.raises(EntryNotFoundError):
        by_python(hub, theirs, "tokenizer.json", revision=revision)
    steps, source = (
        [*(f"get={name}" for name in FILES), "find=tokenizer.json"],
        f"{MODEL}@{revision}",
    )

    run = drive(*steps, source=source)
    assert contents(run) == [*FILES.values(), None]
    assert lines(run, "pinned") == [f"{MODEL}@{commit}"]
    assert tree(drive.model) == tree(theirs / drive.model.name)
    assert (
        (theirs / "CACHEDIR.TAG").read_text().startswith((drive.cache / "CACHEDIR.TAG").read_text())
    )
    assert scan_cache_dir(drive.cache).warnings == []
    assert (
        try_to_load_from_cache(MODEL, "tokenizer.json", drive.cache, revision) is _CACHED_NO_EXIST
    )

    hub.seen.clear()
    again = drive(*steps, source=source, HF_HUB_CACHE=str(theirs))
    assert (contents(again), lines(again, "remark"), hub.seen) == (contents(run), [], [])
    paths = [by_python(hub, drive.cache, name, revision=revision) for name in FILES]
    assert (paths, hub.downloads()) == (lines(run, "file")[:-1], [])


def test_only_what_is_asked_for_is_fetched_with_its_progress(drive, hub):
    run = drive(f"first=absent.json,{LARGE}")
    assert [seen.server for seen in hub.downloads()] == ["cdn"]
    shown = [line.split() for line in lines(run, "progress")]
    assert {(name, int(total)) for name, _, total in shown} == {(LARGE, len(CONTENT))}
    done = [int(count) for _, count, _ in shown]
    assert (done, done[0], done[-1]) == (sorted(done), 0, len(CONTENT))


@pytest.mark.parametrize(
    ("variables", "place"),
    [
        ({"XDG_CACHE_HOME": "~/x"}, "home/x/huggingface/hub"),
        ({"XDG_CACHE_HOME": "~/x", "HF_HOME": "$HOME/h"}, "home/h/hub"),
        ({"HF_HOME": "~/h", "HUGGINGFACE_HUB_CACHE": "${HOME}/old"}, "home/old"),
        ({"HUGGINGFACE_HUB_CACHE": "~/old", "HF_HUB_CACHE": "$UNSET/new"}, "$UNSET/new"),
    ],
)
def test_the_variables_place_the_cache(drive, tmp_path, variables, place):
    (path,) = lines(drive("get=vocab.txt", **variables), "file")
    assert Path(path).parents[3] == tmp_path / place


def test_a_cache_without_links_holds_the_files_themselves(drive, hub):
    drive(GET)
    hub.publish(FILES, "other")
    run = drive(GET, "get=vocab.txt", source=f"{MODEL}@other", HF_HUB_DISABLE_SYMLINKS="1")
    assert contents(run) == [CONTENT, FILES["vocab.txt"]]
    assert not any(Path(path).is_symlink() for path in lines(run, "file"))
    assert [path.name for path in (drive.model / "blobs").iterdir()] == [HASH]


def test_a_folder_goes_before_the_hub(drive, hub, tmp_path):
    (tmp_path / MODEL).mkdir(parents=True)
    (tmp_path / MODEL / "vocab.txt").write_text("mine")
    run = drive("first=tokenizer.json,vocab.txt", f"find={LARGE}")
    assert (contents(run), lines(run, "pinned")) == ([b"mine", None], [str(tmp_path / MODEL)])
    assert "has no file config.json" in drive("get=config.json", expect=2).stderr
    assert "this is a file" in drive(source=f"{MODEL}/vocab.txt", expect=2).stderr
    assert hub.seen == []


def test_a_branch_is_asked_about_daily_and_a_commit_never(drive, hub):
    ref = drive.model / "refs/main"
    drive(GET)
    age(ref)
    hub.seen.clear()
    drive(GET, source=f"{MODEL}@{hub.commit}")
    drive(GET, HF_HUB_OFFLINE="1")
    assert hub.seen == []
    assert lines(drive(GET), "remark") == []
    assert hub.seen != []

    newer = hub.publish(FILES | {"vocab.txt": b"new"})
    hub.seen.clear()
    assert (lines(drive(GET), "pinned"), hub.seen) == ([f"{MODEL}@{hub.commit}"], [])
    age(ref)
    run = drive(GET)
    assert lines(run, "remark") == [f"{MODEL} has moved from commit {hub.commit} to {newer}"]
    assert (contents(run), ref.read_text(), hub.downloads()) == ([CONTENT], newer, [])


def test_a_failed_update_leaves_the_earlier_commit_usable(drive, hub):
    drive(GET)
    age(drive.model / "refs/main")
    hub.publish({LARGE: b"newer"})
    hub.faults["cdn"] = [status(500)] * 5
    drive(GET, expect=3)
    assert contents(drive(GET, HF_HUB_OFFLINE="1")) == [CONTENT]


@pytest.mark.parametrize("fault", ["silent", "refusing", "gone"])
def test_a_cached_model_opens_without_the_hub(drive, hub, dead_end, fault):
    drive(GET)
    age(drive.model / "refs/main")
    hub.seen.clear()
    hub.faults["hub"] = [hub.hang if fault == "silent" else status(401, X_Error_Code="GatedRepo")]
    endpoint = dead_end if fault == "gone" else hub.url
    run = drive("quick_timeout=500", GET, "find=vocab.txt", HF_ENDPOINT=endpoint)
    assert contents(run) == [CONTENT, None]
    branch, optional = lines(run, "remark")
    assert f"is taken from the cache, at commit {hub.commit}" in branch
    assert "is used without vocab.txt" in optional
    assert lines(drive(GET), "remark") == []
    assert len(hub.seen) == (0 if fault == "gone" else 1)


def test_a_needed_file_gets_more_than_the_quick_try(drive, hub):
    drive("get=config.json")
    hub.faults["hub"] = [status(502)] * 3
    run = drive(f"first={LARGE},other")
    assert (contents(run), lines(run, "remark")) == ([CONTENT], [])


def test_a_mirrors_bare_404_is_remembered_for_a_day_and_kept_from_python(drive, hub):
    hub.mirror = True
    assert contents(drive(GET, "find=late.txt")) == [CONTENT, None]
    assert try_to_load_from_cache(MODEL, "late.txt", drive.cache) is None
    assert scan_cache_dir(drive.cache).warnings == []
    hub.commits[hub.commit]["late.txt"] = b"late"
    hub.seen.clear()
    assert (contents(drive("find=late.txt")), hub.seen) == ([None], [])
    age(next(drive.model.rglob("late.txt")))
    assert contents(drive("find=late.txt")) == [b"late"]
    for source in ("owner/other", f"{MODEL}@v2", f"{MODEL}@{'1' * 40}"):
        assert "no such model or revision" in drive(source=source, expect=2).stderr


@pytest.mark.parametrize(
    ("source", "fault", "variables", "code", "words"),
    [
        ("owner/typo", None, {}, 2, ["no such model, or it is private", "set HF_TOKEN"]),
        (f"{MODEL}@v9", None, {}, 2, ["no branch, tag or commit `v9`"]),
        (MODEL, None, {"HF_HUB_OFFLINE": "True"}, 3, ["not in the cache", "unset HF_HUB_OFFLINE"]),
        (MODEL, status(401, X_Error_Code="GatedRepo"), {}, 3, ["gated", "no token is set"]),
        (MODEL, status(403, X_Error_Code="GatedRepo"), {"HF_TOKEN": TOKEN}, 3, ["no access"]),
        (MODEL, status(404, X_Error_Code="RepoNotFound"), {"HF_TOKEN": TOKEN}, 2, ["may read it"]),
        (MODEL, status(401), {"HF_TOKEN": TOKEN}, 3, ["does not accept the token in HF_TOKEN"]),
        (
            MODEL,
            status(403, X_Error_Message=f"\x1b{TOKEN}"),
            {"HF_TOKEN": TOKEN},
            3,
            ["403", "***"],
        ),
        (MODEL, status(503), {}, 3, ["status 503", "try again later"]),
        (MODEL, status(429, Retry_After=3600), {}, 3, ["too many requests", "in 1h 00m"]),
        (MODEL, status(200), {}, 3, ["does not answer as a hub does"]),
        (MODEL, status(302, Location="/again"), {}, 3, ["redirects more than 10 times"]),
        (MODEL, status(302, Location="file:///nothing"), {}, 3, ["not of HTTPS"]),
        (
            f"{MODEL}@{'1' * 40}",
            status(200, X_Repo_Commit="2" * 40, ETag=HASH),
            {},
            3,
            ["asked for"],
        ),
    ],
)
def test_a_refusal_is_explained_and_leaves_no_cache(
    drive, hub, source, fault, variables, code, words
):
    hub.faults["hub"] = [fault] * 20 if fault else []
    said = drive(GET, source=source, expect=code, **variables).stderr
    assert said.startswith(f"{source}: ")
    assert [word for word in words if word not in said] == []
    assert TOKEN not in said and "\x1b" not in said
    assert not drive.cache.exists()


def test_no_network_is_explained(drive, hub, dead_end):
    endpoint = dead_end.replace("//", "//user:password@")
    said = drive(GET, expect=3, HF_ENDPOINT=endpoint).stderr
    assert f"cannot get config.json from {dead_end}" in said and "password" not in said
    assert "HF_ENDPOINT: " in drive(GET, expect=2, HF_ENDPOINT="hub.invalid").stderr
    assert not drive.cache.exists()
    drive("get=config.json")
    assert f"cannot get {LARGE}" in drive(f"first={LARGE},b", expect=3, HF_ENDPOINT=dead_end).stderr
    assert f"{LARGE} is not in the cache" in drive(GET, expect=3, HF_HUB_OFFLINE="1").stderr


def test_no_name_leads_out_of_the_cache(drive, hub, tmp_path):
    for source in (
        "",
        "model",
        "a/b/c",
        "../b",
        "a--b/c",
        "a/b@",
        "a/b@../../x",
        "a/b@/x",
        "a/b c",
    ):
        assert "neither a folder nor" in drive(source=source, expect=2).stderr
    for commit, tag in (("../../../../out", HASH), (hub.commit, "../../../../out")):
        hub.faults["hub"] = [status(200, X_Repo_Commit=commit, ETag=tag)]
        assert "does not answer as a hub" in drive(GET, expect=3).stderr
    hub.faults["hub"] = [status(404, X_Repo_Commit="../../out", X_Error_Code="EntryNotFound")]
    drive(GET, expect=2)
    assert list(tmp_path.iterdir()) == []
    for name in ("../out", "/out", "a/../../out", "a//b", "a\\b", ""):
        assert "not the name of a file within" in drive(f"find={name}", expect=2).stderr
    (drive.model / "refs/main").write_text("../" * 13 + ".")
    assert lines(drive(), "pinned") == [f"{MODEL}@{hub.commit}"]


@pytest.mark.parametrize("stored", [False, True])
def test_the_token_goes_to_the_hub_alone(drive, hub, stored):
    if stored:
        drive.cache.parent.mkdir(parents=True)
        (drive.cache.parent / "token").write_text(TOKEN + "\n")
    run = drive(GET, "get=vocab.txt", **({} if stored else {"HF_TOKEN": TOKEN}))
    sent = {(seen.server, seen.headers.get("Authorization")) for seen in hub.seen}
    assert sent == {("hub", f"Bearer {TOKEN}"), ("cdn", None)}
    assert TOKEN not in run.stdout + run.stderr + str(tree(drive.cache))


def test_a_token_cannot_add_a_header(drive, hub):
    said = drive(GET, expect=2, HF_TOKEN=f"{TOKEN}\r\nOther: header").stderr
    assert (said.startswith("HF_TOKEN: "), TOKEN in said, hub.seen) == (True, False, [])


def test_a_renamed_model_is_followed(drive, hub):
    hub.faults["hub"] = [status(307, Location=f"/{MODEL}/resolve/main/config.json")]
    assert lines(drive(source="owner/earlier"), "pinned") == [f"owner/earlier@{hub.commit}"]


def test_a_proxy_is_used_as_libcurl_does(drive, hub, dead_end):
    hub.mirror = True
    assert contents(drive(GET, HF_ENDPOINT=dead_end, http_proxy=hub.url)) == [CONTENT]
    assert all(seen.path.startswith(dead_end) for seen in hub.seen)
    drive("get=vocab.txt", http_proxy=dead_end, no_proxy="127.0.0.1")


def test_a_proxy_never_sees_the_token_in_clear(drive, hub, dead_end):
    hub.mirror = True
    drive(GET, HF_ENDPOINT=dead_end, http_proxy=hub.url, HF_TOKEN=TOKEN, expect=3)
    assert hub.seen == []


def test_https_checks_the_certificate_and_is_never_left(drive, tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("the test's certificate is made by openssl: install it")
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -nodes -newkey ed25519 -subj /CN=hub -addext subjectAltName=IP:127.0.0.1"
    call("openssl", *request.split(), "-keyout", key, "-out", certificate)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with contextlib.closing(Hub(tls)) as hub:
        hub.publish(FILES)
        drive.env |= {"HF_ENDPOINT": hub.url, "HF_TOKEN": TOKEN}
        assert ("cannot be trusted" in drive(GET, expect=3).stderr, hub.seen) == (True, [])
        drive.env["SSL_CERT_FILE"] = str(certificate)
        assert contents(drive("get=vocab.txt")) == [FILES["vocab.txt"]]
        assert "not of HTTPS" in drive(GET, expect=3).stderr
        assert {seen.server for seen in hub.seen} == {"hub"}


@pytest.mark.parametrize("header", [{"Retry_After": 1}, {"RateLimit": '"resolvers";r=0;t=1'}])
def test_a_rate_limit_is_waited_for(drive, hub, header):
    times = []

    def limit(request):
        times.append(time.monotonic())
        status(429, **header)(request)

    hub.faults["hub"] = [limit] * 2
    run = drive(GET, "rate_limit_timeout=1500", expect=3)
    assert times[1] - times[0] >= 1
    assert lines(run, "progress") == ["config.json 0 0 the hub's rate limit"]


def test_passing_faults_are_outlasted(drive, hub):
    hub.faults["hub"] = [status(429)] * 7
    hub.faults["cdn"] = [status(500), status(403), cut_after(0), *[cut_after(30_000)] * 8]
    assert contents(drive(GET)) == [CONTENT]
    ranges = [seen.headers.get("Range") for seen in hub.downloads()]
    assert ranges == [None] * 4 + [f"bytes={30_000 * n}-" for n in range(1, 9)]


def stall(request):
    request.send_file(CONTENT, sent=500)
    request.server.hub.hang(request)


@pytest.mark.parametrize(
    "faults",
    [
        pytest.param([stall], id="stalls"),
        pytest.param([lambda request: request.reply(200, {}, CONTENT[:999])], id="ends early"),
        pytest.param(
            [cut_after(999), lambda request: request.reply(200, {}, CONTENT)], id="no ranges"
        ),
        pytest.param([status(206, Content_Range="bytes 5000-5012/300000")], id="another range"),
    ],
)
def test_a_download_outlasts_a_server_that(drive, hub, faults):
    hub.faults["cdn"] = list(faults)
    assert contents(drive(GET, HF_HUB_DOWNLOAD_TIMEOUT="1")) == [CONTENT]


def test_a_file_of_unstated_size_is_fetched(drive, hub):
    drive("get=config.json")
    stated = {"X_Repo_Commit": hub.commit, "ETag": HASH, "Content_Length": None}
    hub.faults["hub"] = [status(200, **stated)]
    assert contents(drive(GET)) == [CONTENT]


def test_a_cut_download_goes_on_in_the_next_run(drive, hub):
    hub.faults["cdn"] = [cut_after(102_400), *[cut_after(0)] * 4]
    said = drive(GET, expect=3).stderr
    assert f"the download of {LARGE} from {hub.cdn} broke off after 100" in said
    assert SIGNATURE not in said
    check_cache_is_sound_and_recovers(drive, hub)
    assert hub.downloads()[-1].headers["Range"] == "bytes=102400-"


@pytest.mark.parametrize("how", ["cancelled", "killed"])
def test_an_interrupted_download_goes_on_in_the_next_run(drive, hub, how):
    hub.faults["cdn"] = [stall]
    if how == "cancelled":
        drive(GET, "cancel=500", expect=1)
    else:
        with drive.start(GET) as process:
            next(line for line in process.stdout if line.startswith(f"progress {LARGE} 500 "))
            process.kill()
    check_cache_is_sound_and_recovers(drive, hub)
    assert hub.downloads()[-1].headers["Range"] == "bytes=500-"


@pytest.mark.parametrize(
    ("sent", "cause"),
    [(CONTENT[::-1], f"not have the hash {HASH}"), (CONTENT * 2, "is longer than")],
    ids=["changed", "longer"],
)
def test_a_wrong_download_is_discarded(drive, hub, sent, cause):
    hub.faults["cdn"] = [lambda request: request.reply(200, {}, sent)]
    assert cause in drive(GET, expect=2).stderr
    assert list((drive.model / "blobs").iterdir()) == []
    check_cache_is_sound_and_recovers(drive, hub)


def test_a_small_file_is_checked_against_gits_hash(drive, hub):
    drive("get=config.json")
    stated = {"X-Repo-Commit": hub.commit, "ETag": hash_of("vocab.txt", b"right")}
    hub.faults["hub"] = [lambda request: request.reply(200, stated, b"wrong")] * 2
    assert "does not have the hash" in drive("get=vocab.txt", expect=2).stderr


@pytest.mark.parametrize(
    ("name", "left"),
    [
        (f"{HASH}.incomplete", b"wrong"),
        (f"{HASH}.incomplete", CONTENT * 2),
        (HASH, b"wrong"),
        ("other", b""),
    ],
    ids=["wrong start", "too long", "wrong blob", "removed blob"],
)
def test_what_is_wrong_in_the_cache_is_fetched_again(drive, name, left):
    (path,) = lines(drive(GET), "file")
    (drive.model / "blobs" / HASH).unlink()
    if name == HASH:
        Path(path).unlink()
    (drive.model / "blobs" / name).write_bytes(left)
    assert contents(drive(GET)) == [CONTENT]


def test_processes_that_fetch_at_once_download_once(drive, hub):
    release = threading.Event()
    hub.faults["cdn"] = [lambda request: release.wait(60) and request.send_file(CONTENT)]
    with contextlib.ExitStack() as stack:
        processes = [stack.enter_context(drive.start(GET)) for _ in range(4)]
        stack.callback(release.set)
        firsts = [next(line for line in p.stdout if line.startswith("progress")) for p in processes]
        assert sum("another process" in line for line in firsts) == 3
        release.set()
        ends = {process.stdout.readlines()[-1] for process in processes}
    assert [process.returncode for process in processes] == [0] * 4
    assert [Path(end.split()[1]).read_bytes() for end in ends] == [CONTENT]
    assert len(hub.downloads()) == 1


def test_python_and_gpurun_wait_for_each_others_lock(drive, hub):
    lock = drive.cache / ".locks" / drive.model.name / f"{HASH}.lock"
    hub.faults["cdn"] = [stall]
    with drive.start(GET) as process, contextlib.ExitStack() as stack:
        stack.callback(process.kill)
        next(line for line in process.stdout if line.startswith("progress"))
        with pytest.raises(TimeoutError), WeakFileLock(lock, timeout=0.05):
            pass
    with WeakFileLock(lock):
        said = drive(GET, "lock_timeout=200", expect=3).stderr
    assert said.startswith(f"{lock}: another process has this lock")
    check_cache_is_sound_and_recovers(drive, hub)


@pytest.mark.parametrize("size_is_stated", [True, False])
def test_a_full_disk_is_explained_and_not_left_full(drive, hub, size_is_stated):
    drive.cache.mkdir(parents=True)
    script = """
        mount -t tmpfs -o size=200k none home/.cache/huggingface/hub && "$@"
        code=$?; find home -path '*/blobs/*'; exit $code"""
    if not size_is_stated:
        stated = {"X_Repo_Commit": hub.commit, "ETag": HASH, "Content_Length": None}
        hub.faults["hub"] = [status(200, **stated)] * 2
    run = drive(GET, expect=1, wrapper=with_own_mounts(script))
    assert ("and this disk has" if size_is_stated else "No space left") in run.stderr
    assert "set HF_HUB_CACHE" in run.stderr and "/blobs/" not in run.stdout


def test_a_read_only_cache_serves_what_it_has(drive, hub):
    drive(GET)
    age(drive.model / "refs/main")
    hub.publish({LARGE: b"newer"})
    read_only = with_own_mounts('mount --bind home home && mount -o remount,bind,ro home && "$@"')
    assert contents(drive(GET, "find=absent", wrapper=read_only)) == [CONTENT, None]
    said = drive("get=vocab.txt", expect=1, wrapper=read_only).stderr
    assert "Read-only file system" in said and "set HF_HUB_CACHE" in said


def test_only_a_download_needs_libcurl(drive, program, tmp_path):
    for built in (*program.parent.iterdir(), drive.program):
        assert "libcurl" not in call("readelf", "--dynamic", built).stdout
    for name in ("libcurl.so.4", "libcurl-gnutls.so.4"):
        (tmp_path / name).write_text("no library")
    without = {"LD_LIBRARY_PATH": str(tmp_path)}
    assert "install the package libcurl4" in drive(GET, expect=3, **without).stderr
    drive(GET)
    age(drive.model / "refs/main")
    assert contents(drive(GET, **without)) == [CONTENT]
