"""Runs `verify`, and reads its report."""

import json
import tempfile
from pathlib import Path

import importing
import support


def verify(a, b, *flags):
    """Returns the JSON report, with the printed text as `text`. A model may be anything that `importing` takes."""
    path = Path(tempfile.mkdtemp(dir=Path.cwd())) / "report.json"
    done = support.command("verify", importing.saved(a), importing.saved(b), "--json", path, *flags)
    assert done.returncode in (0, support.DIFFERENT), done.stderr
    report = json.loads(path.read_text())
    assert report["equivalent"] == (done.returncode == 0)
    assert report["equivalent"] == ("first_divergence" not in report)
    return {**report, "text": done.stdout}


def failure(status, *words):
    done = support.command("verify", *words)
    assert done.returncode == status, done.stdout + done.stderr
    assert not done.stdout
    return done.stderr
