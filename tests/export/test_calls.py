"""How a program is called: its arguments, its results, what it mutates, and the wrappers around its body."""

import pytest
import torch
from support import assert_agrees, assert_same_answers, export, refusal
from torch import nn
from torch.utils._pytree import tree_structure, treespec_loads

both_forms = pytest.mark.parametrize("core_aten", [False, True])


def names(values):
    return [value.name for value in values]


class Nested(nn.Module):
    def forward(self, pair, table, count, nothing, *, mode, bias):
        total = pair[0] * count + pair[1] - table["key"] + bias
        return {"total": total.relu() if mode == "relu" else total, "rest": [None, (pair[0] + 1, 3)]}


@both_forms
def test_nested_keyword_and_fixed_arguments(core_aten):
    model, args = Nested(), ([torch.randn(3), torch.randn(3)], {"key": torch.randn(3)}, 2, None)
    kwargs = {"mode": "relu", "bias": torch.randn(3)}
    exported = assert_same_answers(model, args, kwargs=kwargs, core_aten=core_aten)
    metadata = exported.metadata
    assert names(exported.model.graph.input) == ["pair_0", "pair_1", "table_key", "bias"]
    assert [spec for spec in metadata["inputs"] if "value" not in spec] == [
        {"name": "count", "number": "2"},
        {"name": "nothing", "text": None},
        {"name": "mode", "text": "relu"},
    ]
    assert metadata["argument_names"] == ["pair", "table", "count", "nothing", "mode", "bias"]
    assert treespec_loads(metadata["input_tree"]) == tree_structure((args, kwargs))
    assert treespec_loads(metadata["output_tree"]) == tree_structure(model(*args, **kwargs))
    assert ["value" in spec for spec in metadata["outputs"]] == [True, False, True, True]


def test_a_dynamic_integer_is_an_input():
    assert_same_answers(
        lambda x, n: x.repeat(n) + n,
        (torch.randn(2), 3),
        dynamic_shapes=(None, torch.export.Dim.DYNAMIC),
        other_inputs=[(torch.randn(2), 5)],
    )


def test_numbers_as_results():
    assert_same_answers(
        lambda x: (x.sum().item(), x.argmax().item(), 1.5, True),
        (torch.tensor([1.0, 2.5]),),
        other_inputs=[(torch.tensor([-1.0, -2.0]),)],
    )


def test_no_inputs():
    assert not assert_same_answers(lambda: torch.arange(3), ()).model.graph.input


def test_no_outputs():
    assert "needs an output" in refusal(lambda x: None, (torch.ones(2),))


def test_unused_inputs_stay():
    assert len(assert_same_answers(lambda x, y: y + 1, (torch.ones(2), torch.ones(3))).model.graph.input) == 2


@both_forms
def test_inputs_weights_and_repeats_as_results(core_aten):
    class Echo(nn.Linear):
        def forward(self, x):
            y = x + 1
            return x, y, y, self.weight

    graph = assert_same_answers(Echo(2, 2), (torch.randn(2),), core_aten=core_aten).model.graph
    every = names(graph.input) + names(graph.output) + names(graph.initializer)
    assert len(set(every)) == len(every) == 7


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.tensor(4))
        self.register_buffer("history", torch.rand(2, 3))

    def forward(self, x, total):
        before = self.calls * 1
        self.calls.add_(1)
        self.history[1] = x
        total.add_(x)
        return x * before + self.calls


@both_forms
def test_mutated_buffers_and_inputs_follow_the_results(core_aten):
    exported = assert_same_answers(Counter(), (torch.randn(3), torch.randn(3)), core_aten=core_aten)
    updates = [spec.get("updates_weight", spec.get("updates_input")) for spec in exported.metadata["outputs"]]
    assert updates == [None, "calls", "history", 1]
    assert exported.initializers["calls"] == 4


@both_forms
def test_batch_norm_in_training_updates_its_statistics(core_aten):
    exported = assert_same_answers(nn.BatchNorm1d(3), (torch.randn(5, 3),), core_aten=core_aten)
    updated = {spec.get("updates_weight") for spec in exported.metadata["outputs"]}
    assert updated == {None, "running_mean", "running_var", "num_batches_tracked"}


@both_forms
def test_no_grad_regions(core_aten):
    def partly_frozen(x):
        with torch.no_grad():
            scale, shift = x.abs() + 1, x.mean()
            with torch.enable_grad():
                scale = scale * 2
        return x * scale + shift

    assert_same_answers(partly_frozen, (torch.randn(3),), core_aten=core_aten)


@both_forms
@pytest.mark.parametrize("enabled", [False, True])
def test_autocast_regions(enabled, core_aten):
    class Cast(nn.Linear):
        def forward(self, x):
            with torch.autocast("cpu", torch.bfloat16, enabled):
                y = super().forward(x)
                with torch.autocast("cpu", enabled=False):
                    exact = x @ x.t()
            return y, exact

    model, inputs = Cast(4, 4), (torch.randn(2, 4),)
    exported = export(model, inputs, core_aten=core_aten)
    assert_agrees(exported, model, inputs)
    assert [y.dtype for y in exported.run(*inputs)] == [torch.bfloat16 if enabled else torch.float32, torch.float32]
    assert exported.initializers["weight"].dtype == torch.float32
