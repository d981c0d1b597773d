"""What tests/fuzz found, each in its smallest form. Most of these faults show only under the sanitizers."""

import zipfile

import pytest
import torch
from support import INVALID, ROOT, UNSUPPORTED, command, failure, save
from test_damaged import GRAPH, edited


def entries_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name.split("/", 1)[1]: archive.read(name) for name in archive.namelist()}


@pytest.mark.parametrize("kind", ["", "tensor", "s"])
def test_print_refuses_an_argument_whose_kind_has_no_prefix(kind):
    def change(program):
        program["graph_module"]["graph"]["nodes"][0]["inputs"][0]["arg"] = {kind: [1]}

    done = command("print", edited(entries_of(ROOT / "examples/tiny.pt2"), GRAPH, change))
    assert (done.returncode, "the text form lacks arguments of the kind" in done.stderr) == (UNSUPPORTED, True)


@pytest.mark.parametrize("operator", ["batch_norm", "instance_norm"])
def test_a_running_statistic_that_is_a_number_cannot_be_updated(operator):
    norm = getattr(torch, operator)
    inputs = torch.randn(2, 3, 4), torch.zeros(3), torch.ones(3)
    entries = entries_of(save(lambda x, *both: norm(x, None, None, *both, True, 0.1, 1e-5, False), inputs))

    def change(program):
        (node,) = program["graph_module"]["graph"]["nodes"]
        next(given for given in node["inputs"] if given["name"] == "running_var")["arg"] = {"as_float": 1.0}

    assert "only a tensor can be written to" in failure(INVALID, edited(entries, GRAPH, change))


def test_a_rule_that_would_call_itself_without_end_fails():
    inputs = torch.randn(1, 2, 8, dtype=torch.complex64), torch.randn(3, 2, 2, dtype=torch.complex64)
    entries = entries_of(save(lambda x, weight: torch.conv1d(x, weight, None, 2), inputs))

    def change(program):
        (node,) = program["graph_module"]["graph"]["nodes"]
        next(given for given in node["inputs"] if given["name"] == "stride")["arg"] = node["inputs"][0]["arg"]

    assert "its rule nests past the limit of 256" in failure(INVALID, edited(entries, GRAPH, change))
