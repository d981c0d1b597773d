"""Dynamic sizes stay dynamic, and equal ones share a name."""

import pytest
import torch
from support import USAGE, assert_same_answers, convert, failure, save
from torch import nn
from torch.export import Dim

N, M = Dim("n"), Dim("m")


def shapes(values):
    return [[dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim] for value in values]


DERIVED = {
    "flatten": lambda x: x.reshape(x.shape[0] * x.shape[1]),
    "twice plus one": lambda x: torch.cat([x, x, x.sum(0, keepdim=True)]),
    "half": lambda x: x.new_ones((x.shape[0] + 3) // 2 + 1, 2),
    "stepped slice": lambda x: torch.cat([x, x, x])[::2],
    "as a number": lambda x: x * x.shape[0] / x.shape[1] ** 0.5,
    "remainder": lambda x: x + (x.shape[0] - 9) % 4 + (x.shape[1] - 9) // 2,
    "maximum": lambda x: x.new_zeros(torch.sym_max(x.shape[0], x.shape[1])),
    "broadcast": lambda x: x.sum(1)[:, None] + x.sum(0),
    "returned": lambda x: x.shape[0] * 2 + 1,
}


@pytest.mark.parametrize("core_aten", [False, True])
@pytest.mark.parametrize("name", DERIVED)
def test_derived_sizes_follow_the_inputs(name, core_aten):
    others = [(torch.randn(shape),) for shape in [(1, 1), (1, 5), (2, 1), (7, 2)]]
    sizes = ({0: Dim.DYNAMIC, 1: Dim.DYNAMIC},)
    assert_same_answers(
        DERIVED[name], (torch.randn(4, 3),), dynamic_shapes=sizes, other_inputs=others, core_aten=core_aten
    )


def test_a_network_takes_any_batch_and_image_size():
    model = nn.Sequential(nn.Conv2d(3, 4, 3, 2, 1), nn.MaxPool2d(2), nn.Flatten(2))
    others = [(torch.randn(1, 3, 9, 30),), (torch.randn(3, 3, 21, 8),)]
    sizes = ({0: N, 2: Dim.DYNAMIC, 3: Dim.DYNAMIC},)
    assert_same_answers(model, (torch.randn(2, 3, 16, 20),), dynamic_shapes=sizes, other_inputs=others)


def test_equal_sizes_share_a_name_and_others_do_not():
    inputs = torch.ones(3, 2), torch.ones(3), torch.ones(3)
    exported = assert_same_answers(
        lambda x, y, z: (x * y[:, None], z + 1), inputs, dynamic_shapes=({0: N}, {0: N}, {0: M})
    )
    [n, two], [also_n], [m] = shapes(exported.model.graph.input)
    assert n == also_n != m
    assert shapes(exported.model.graph.output) == [[n, two], [m]]
    assert set(exported.metadata["sizes"]) == {n, m}


def test_a_size_known_only_through_a_derived_one():
    exported = assert_same_answers(
        lambda x: torch.arange(x.shape[0] // 2) + x[1:].reshape(-1, 2).sum(1),
        (torch.randn(7),),
        dynamic_shapes=({0: 2 * Dim("n", min=2, max=50) + 1},),
        other_inputs=[(torch.randn(5),), (torch.randn(21),)],
    )
    [[n]] = shapes(exported.model.graph.output)
    assert shapes(exported.model.graph.input) == [[f"2*{n} + 1"]]


def test_sizes_that_depend_on_the_data():
    def positives(x):
        chosen = x[x > 0]
        return chosen * 2, torch.ones(chosen.shape[0] + 1)

    assert_same_answers(positives, (torch.tensor([1.0, -1, 2]),), other_inputs=[(-torch.ones(3),), (torch.ones(3),)])


def test_ranges_are_in_the_metadata():
    sizes = ({0: Dim("n", min=3, max=40), 1: Dim("m", min=4)},)
    exported = convert(save(torch.relu, (torch.ones(5, 6),), dynamic_shapes=sizes))
    [[n, m]] = shapes(exported.model.graph.input)
    ranges = {entry["size"]: (entry["min"], entry["max"]) for entry in exported.metadata["ranges"]}
    assert ranges == {n: (3, 40), m: (4, None)}


@pytest.fixture
def archive():
    inputs = torch.ones(3, 2), torch.ones(3, 2), torch.ones(4)
    return save(lambda x, y, z: (torch.cat([x, y]), z + 1), inputs, dynamic_shapes=({0: N}, {0: N}, {0: M}))


def test_a_chosen_name_reaches_equal_and_derived_sizes(archive):
    graph = convert(archive, "--input-names=x,y,z", "--dim-name=y:0=batch", "--dim-name=z:-1=time").model.graph
    assert shapes(graph.input) == [["batch", 2], ["batch", 2], ["time"]]
    assert shapes(graph.output) == [["2*batch", 2], ["time"]]


def test_names_that_would_be_untrue_are_rejected(archive):
    for names, words in {
        ("w:0=n",): "no such input",
        ("x:2=n",): "2 axes",
        ("x:1=n",): "fixed at 2",
        ("x:0=n", "y:0=m"): "always equals",
        ("x:0=n", "z:0=n"): "another size has that name",
    }.items():
        assert words in failure(USAGE, archive, "--input-names=x,y,z", *(f"--dim-name={name}" for name in names))
