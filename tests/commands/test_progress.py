"""While long work runs: the bar on a terminal, and what a signal leaves behind."""

import contextlib
import os
import pty
import re
import select
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import ROOT, TOOL
from test_import_reading import external, holder

PATIENCE = 60
SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


def hollow_model(size):
    """Its weights are a hole in a file, which takes time to read and no space."""
    Path("big.onnx").write_bytes(holder(external("w", size // 4, "big.data")).SerializeToString())
    with open("big.data", "wb") as data:
        data.truncate(size)
    return "big.onnx"


def default_signals():
    for number in SIGNALS:
        signal.signal(number, signal.SIG_DFL)


@contextlib.contextmanager
def running(*words, preexec_fn=default_signals, **options):
    with subprocess.Popen([TOOL, *map(str, words)], preexec_fn=preexec_fn, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def on_terminal(*words, interrupt_at=None):
    """Returns the exit code, and all that the terminal received."""
    (screen, terminal), shown = pty.openpty(), b""
    with running(*words, stderr=terminal, stdout=subprocess.DEVNULL) as process:
        os.close(terminal)
        with contextlib.suppress(OSError):  # the terminal's other end was closed
            while select.select([screen], [], [], PATIENCE)[0]:
                shown += os.read(screen, 4096)
                if interrupt_at and interrupt_at in shown:
                    process.send_signal(signal.SIGINT)
        os.close(screen)
        return process.wait(PATIENCE), shown.decode()


def script(body):
    Path("python").write_text(f"#!/bin/sh\n{body}\n")
    Path("python").chmod(0o700)
    return "./python"


def test_long_work_shows_a_bar_and_clears_it():
    path = hollow_model(2**40)
    status, shown = on_terminal("diff", path, path, interrupt_at=b"%")
    assert status == -signal.SIGINT
    assert re.fullmatch(r"(\rdiff \[[# ]{20}\] +\d+% of 1099512 MB *)+\r +\r", shown)
    assert len(shown.split("\r")[-2]) == max(map(len, shown.split("\r")))


def test_a_wait_shows_its_time_on_a_terminal_and_nothing_in_a_log():
    words = ["verify", ROOT / "examples/tiny.pt2", "--record", "runs.npz", "--python", script("sleep 1")]
    log = subprocess.run([TOOL, *words], capture_output=True, check=False).stderr.decode()
    assert re.fullmatch(r"pt2bridge: the runner [^\r\n]*\n", log)
    assert re.fullmatch(r"(\rverify \[[# ]{20}\] .*)+\r +\r" + re.escape(log[:-1]) + "\r\n", on_terminal(*words)[1])


def test_short_work_shows_no_bar():
    assert "" in (on_terminal("inspect", ROOT / "examples/tiny.pt2")[1] for _ in range(5))  # one may be held up


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def has_draft(process):
    with contextlib.suppress(OSError):
        return any(str(Path.cwd() / "#") in os.readlink(x) for x in Path(f"/proc/{process.pid}/fd").iterdir())


@pytest.mark.parametrize("number", [*SIGNALS, signal.SIGKILL])
def test_a_signal_during_the_write_leaves_the_older_file(number):
    path = hollow_model(2**28)
    for _ in range(5):  # the write may be over before the signal comes
        Path("out.pt2").write_text("older")
        with running("import", path, "-o", "out.pt2") as process:
            wait_until(lambda process=process: has_draft(process) or process.poll() is not None)
            process.send_signal(number)
            if process.wait(PATIENCE):
                break
    assert process.returncode == -number
    assert sorted(os.listdir()) == ["big.data", "big.onnx", "out.pt2"]
    assert Path("out.pt2").read_text() == "older"


def start_verifying(**options):
    """Exports two files, with runners that note their process numbers and never answer."""
    shutil.copy(ROOT / "examples/tiny.pt2", ".")
    for name in ("out.onnx", "out.onnx.data", "runners"):
        Path(name).write_text("")
    flags = ["--weights=file", "--verify", "--python", script("echo $$ >>runners; exec sleep 100")]
    return running("export", "tiny.pt2", "-o", "out.onnx", *flags, env=os.environ | {"TMPDIR": "."}, **options)


def runners():
    return Path("runners").read_text().split()


@pytest.mark.parametrize("number", SIGNALS)
def test_a_signal_during_verify_leaves_no_draft_and_no_runner(number):
    with start_verifying() as process:
        wait_until(lambda: len(runners()) == 2)
        process.send_signal(number)
        assert process.wait(PATIENCE) == -number
    assert sorted(os.listdir()) == ["out.onnx", "out.onnx.data", "python", "runners", "tiny.pt2"]
    assert Path("out.onnx").read_text() == Path("out.onnx.data").read_text() == ""
    assert not [runner for runner in runners() if Path("/proc", runner).exists()]


def test_an_ignored_signal_stays_ignored():
    with start_verifying(preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)) as process:
        wait_until(lambda: len(runners()) == 2)
        process.send_signal(signal.SIGHUP)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.3)
        process.terminate()
        assert process.wait(PATIENCE) == -signal.SIGTERM
