"""Runs what tools/release.sh has built, each on its own platform."""

import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

from support import ROOT

RELEASE = ROOT / "build-release"
NATIVE, ARM, WINDOWS, MACOS = "linux-x86_64", "linux-aarch64", "windows-x86_64", "macos-arm64"
EMULATORS = {
    NATIVE: [],
    ARM: ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"],
    WINDOWS: ["setarch", "--addr-no-randomize", "wine"],  # a random heap can land on a page that Windows fixes
}
WINE = {"WINEPREFIX": str(RELEASE / "wine"), "WINEDEBUG": "-all", "LC_ALL": "C.UTF-8"}


def built(platform, kind):
    """The platform's `wheel` or `archive`."""
    [path] = (RELEASE / platform / kind).iterdir()
    return path


def run(platform, *words, cwd=None, **variables):
    """Its standard streams are pipes, since under Wine Python takes no others. They hold bytes."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "PT2BRIDGE"))}
    words, environment = [*EMULATORS[platform], *map(str, words)], inherited | WINE | variables
    return subprocess.run(words, input=b"", capture_output=True, cwd=cwd, env=environment, timeout=900, check=False)


def succeed(platform, *words, **options):
    done = run(platform, *words, **options)
    assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")
    return done.stdout.decode()


def checksum(path):
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def outcome(platform, *words):
    """The exit code, standard output and the checksum of each file that a command writes in an empty folder."""
    with tempfile.TemporaryDirectory(dir=".") as folder:
        done = run(platform, *words, cwd=folder)
        return done.returncode, done.stdout, {path.name: checksum(path) for path in Path(folder).iterdir()}
