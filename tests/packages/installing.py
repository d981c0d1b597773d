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


def examples(page):
    """Pairs of language and code."""
    return re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
