"""The cases that are expected not to pass, by name."""

from pathlib import Path

FOLDER = Path(__file__).with_name("expected")


def read(suite):
    path = FOLDER / f"{suite}.tsv"
    return dict(line.split("\t") for line in path.read_text().splitlines()) if path.exists() else {}


def may_pin(suite, outcome):
    """What another runtime gets wrong is no fault of the file."""
    return outcome in ("refused", "dropped") or (suite.startswith("on-") and outcome != "pass")


def update(suite, outcomes):
    merged = sorted((read(suite) | outcomes).items())
    pinned = {name: outcome for name, outcome in merged if may_pin(suite, outcome)}
    path = FOLDER / f"{suite}.tsv"
    path.unlink(missing_ok=True)
    if pinned:
        path.write_text("".join(f"{name}\t{outcome}\n" for name, outcome in pinned.items()))
    return pinned


def changes(pinned, outcomes, names):
    """A case that now passes is a change too, so that it stays passing. `names` are those of the whole suite."""
    found = dict.fromkeys(pinned.keys() - names, "gone") | outcomes
    return [
        f"{name}: {outcome}, expected {pinned.get(name, 'pass')}"
        for name, outcome in sorted(found.items())
        if outcome != pinned.get(name, "pass")
    ]
