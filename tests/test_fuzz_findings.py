"""What tests/fuzz found, each in its smallest form. Most of these faults show only under the sanitizers."""

import zipfile

import pytest
from support import ROOT, UNSUPPORTED, command
from test_damaged import GRAPH, edited


@pytest.fixture
def entries():
    with zipfile.ZipFile(ROOT / "examples/tiny.pt2") as archive:
        return {name.split("/", 1)[1]: archive.read(name) for name in archive.namelist()}


@pytest.mark.parametrize("kind", ["", "tensor", "s"])
def test_print_refuses_an_argument_whose_kind_has_no_prefix(entries, kind):
    def change(program):
        program["graph_module"]["graph"]["nodes"][0]["inputs"][0]["arg"] = {kind: [1]}

    done = command("print", edited(entries, GRAPH, change))
    assert (done.returncode, "the text form lacks arguments of the kind" in done.stderr) == (UNSUPPORTED, True)
