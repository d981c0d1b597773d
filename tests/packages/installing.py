"""What the tests of the packages share."""

import os
import re
import subprocess

from support import ROOT

BUILD = ROOT / "build"


def run(*words, **variables):
    """Returns standard output. Nothing from the test's own Python path is passed on."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
    done = subprocess.run(words, capture_output=True, text=True, env=environment, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def complete(prefix, line):
    """What the shell offers at the end of the line."""
    script = """source "$1"; shift; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _pt2bridge "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """
    source = prefix / "share/bash-completion/completions/pt2bridge"
    return run("bash", "-c", script, "bash", source, prefix / "bin/pt2bridge", *line.split(" ")).split()


def examples(page):
    """Pairs of language and code."""
    return re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
