"""Export followed by import gives back the program: its state, its calls, and what it demands of sizes."""

import collections
import json

import importing
import onnx
import pytest
import support
import torch
from torch import nn
from torch.export import Dim
from torch.utils._pytree import tree_flatten

both_forms = pytest.mark.parametrize(
    "core_aten", [False, pytest.param(True, marks=pytest.mark.full)], ids=["training", "core"]
)


def trips(archive, *flags):
    """The program after one round trip and after two."""
    for _ in range(2):
        imported = importing.convert(support.convert(archive, *flags).path)
        assert not imported.warnings
        archive = imported.path
        yield imported


def described(tensors):
    return [
        (key, type(x), x.requires_grad, x.dtype, x.shape, importing.proto("", x).raw_data) for key, x in tensors.items()
    ]


def ties(tensors):
    firsts = {}
    return [firsts.setdefault((x.data_ptr(), x.shape), key) for key, x in tensors.items() if x.numel()]


def kinds(program):
    return {spec.target: (spec.kind, spec.persistent) for spec in program.graph_signature.input_specs if spec.target}


def outcome(module, args, kwargs=None):
    """What a call gives and leaves behind, or None if the module rejects it."""
    args, kwargs = support.cloned((args, kwargs or {}))
    try:
        with torch.no_grad():
            results = module(*args, **kwargs)
    except (RuntimeError, AssertionError):
        return None
    return tree_flatten((results, args, kwargs, dict(sorted(module.named_buffers()))))


def assert_same_outcome(actual, expected, label=None):
    assert (actual is None) == (expected is None), label
    if expected:
        assert actual[1] == expected[1]
        for got, want in zip(actual[0], expected[0], strict=True):
            assert type(got) is type(want)
            if isinstance(want, torch.Tensor):
                support.assert_close([got], [want])
            else:
                assert got == pytest.approx(want)


def assert_survives(module, inputs, *flags, accepted=(), rejected=(), **options):
    """`accepted` and `rejected` are further inputs, which the original takes and does not take."""
    archive = support.save(module, inputs, **options)
    calls = [inputs, *accepted, *rejected]
    original, reference = torch.export.load(archive), torch.export.load(archive).module()
    expected = [support.cloned(outcome(reference, args, options.get("kwargs"))) for args in calls]
    assert [result is None for result in expected] == [i > len(accepted) for i in range(len(calls))]
    programs = []
    for imported in trips(archive, *flags):
        program = imported.program
        programs.append(program)
        assert described(program.state_dict) == described(original.state_dict)
        assert ties(program.state_dict) == ties(original.state_dict)
        assert described({key: program.constants[key] for key in original.constants}) == described(original.constants)
        assert kinds(original).items() <= kinds(program).items()
        assert list(imported.module.state_dict()) == list(reference.state_dict())
        assert program.call_spec == original.call_spec
        assert program.graph_signature.user_inputs == original.graph_signature.user_inputs
        imported.check_types(*inputs, **options.get("kwargs", {}))
        for index, args in enumerate(calls):
            assert_same_outcome(outcome(imported.module, args, options.get("kwargs")), expected[index], args)
    return original, programs


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("scale", torch.rand(4))
        self.embedding = nn.Embedding(8, 4)
        self.norm = nn.BatchNorm1d(4).eval()
        self.head = nn.Linear(4, 8)
        self.head.weight = self.embedding.weight
        self.head.bias.requires_grad = False
        self.narrow = nn.Parameter(torch.randn(4, dtype=torch.bfloat16))
        self.unused = nn.Parameter(torch.randn(3, 2).t())
        self.empty = nn.Parameter(torch.ones(0, 4))
        self.whole = nn.Parameter(torch.tensor([1, 0]), requires_grad=False)
        self.limit = nn.Parameter(torch.tensor(0.5))
        self.register_buffer("again", self.scale)
        self.register_buffer("odd", torch.tensor([-0.0, torch.nan, 1e-45]))
        self.register_buffer("order", torch.tensor([1, 0, 3, 2]))
        self.register_buffer("cache", torch.ones(4), persistent=False)
        self.register_buffer("spare", torch.rand(2), persistent=False)
        self.plain = torch.ones(8)

    def forward(self, ids):
        x = self.norm(self.embedding(ids)) * self.scale + self.cache + self.narrow * torch.tensor([1.0, 2, 3, 4])
        return self.head(x[:, self.order].clamp(max=self.limit)) ** self.whole[0] + self.plain + torch.arange(8)


@both_forms
def test_state_and_constants(core_aten):
    assert_survives(Mixed(), (torch.tensor([1, 5]),), core_aten=core_aten)


@pytest.mark.parametrize("mode", ["file", "archive"])
def test_weights_outside_the_model(mode):
    assert_survives(nn.Linear(32, 32), (torch.randn(32),), "--weights", mode)


class Sharing(nn.Module):
    def __init__(self, writes):
        super().__init__()
        base = torch.arange(6.0)
        self.whole, self.part, self.writes = nn.Buffer(base), nn.Buffer(base[2:5]), writes

    def forward(self, x):
        if self.writes:
            self.part.add_(x)
        return self.whole.sum() + self.part * x


def test_views_of_one_storage_come_apart_only_where_no_result_shows_it():
    assert_survives(Sharing(writes=False), (torch.randn(3),))
    assert "shares its storage" in support.refusal(Sharing(writes=True), (torch.randn(3),))


def test_a_python_float_keeps_its_digits():
    archive = support.save(lambda x: (x + 1, x.shape[0] / 3), (torch.ones(4),), dynamic_shapes=({0: Dim.DYNAMIC},))
    assert [imported.run(torch.ones(7))[1] for imported in trips(archive)] == [7 / 3] * 2


def test_loading_another_state_dict_changes_the_answers():
    ids, other = torch.tensor([1, 5]), Mixed()
    imported = next(trips(support.save(Mixed(), (ids,))))
    other.order.copy_(torch.tensor([3, 3, 0, 1]))
    other.whole.copy_(torch.tensor([2, 2]))
    other.limit.data.fill_(-0.25)
    imported.module.load_state_dict(other.state_dict())
    support.assert_close(imported.run(ids), [other(ids).detach()])


Pair = collections.namedtuple("Pair", "first second")
torch.utils._pytree._register_namedtuple(Pair, serialized_type_name="tests.Pair")


class Nested(nn.Module):
    def forward(self, pair, table, count, nothing, ratio, *rest, mode, flag, **more):
        total = pair.first * count + pair.second[0] - table["a key"] * ratio + rest[0] + more["bias"]
        numbers = 3, 0.1, True, total.argmax().item(), total.sum().item()
        return {"total": total.relu() if mode == "relu" and flag else total, 7: [None, Pair(rest[0], numbers)]}


@both_forms
def test_nested_keyword_and_fixed_arguments_and_results(core_aten):
    x = torch.randn(5, 3).unbind()
    rest = {"a key": x[2]}, 2, None, 0.1, x[3]
    kwargs = {"mode": "relu", "flag": True, "bias": x[4]}
    args, other = (Pair(x[0], [x[1]]), *rest), (Pair(x[0], [x[1]]), rest[0], 3, *rest[2:])
    original, programs = assert_survives(Nested(), args, kwargs=kwargs, rejected=[other], core_aten=core_aten)
    names = [program.module_call_graph[0].signature.forward_arg_names for program in (original, *programs)]
    assert names[0] == names[1] == names[2]


def test_names_from_flags_change_no_call():
    flags = "--input-names=a:0", "--output-names=b", "--dim-name=a:0:0=batch"
    assert_survives(torch.relu, (torch.ones(3),), *flags, dynamic_shapes=({0: Dim("n", max=5)},), rejected=ones(6))


def test_integers_as_arguments_and_sizes_as_results():
    x = torch.randn(2)
    assert_survives(
        lambda x, n: (x.repeat(n) + n, n * x.shape[0] + 1, n / 2),
        (x, 3),
        dynamic_shapes=({0: Dim.DYNAMIC}, Dim.DYNAMIC(max=9)),
        accepted=[(torch.randn(5), 2), (x, 9)],
        rejected=[(x, 10)],
    )


class Rotating(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("turns", torch.randn(3, dtype=torch.complex64), persistent=False)

    def forward(self, x):
        return x * self.turns, x.abs()


def test_complex_arguments_constants_and_results():
    x = torch.randn(2, 3, dtype=torch.complex64)
    assert_survives(Rotating(), (x,), accepted=[(x.conj(),)])


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.tensor(4))
        self.register_buffer("history", torch.rand(2, 3))
        self.register_buffer("last", torch.rand(3), persistent=False)
        self.norm = nn.BatchNorm1d(3)

    def forward(self, x, total):
        before = self.history.clone().view(-1), self.last.clone(), total.clone()[0]
        self.calls.add_(1)
        self.history[1] = self.last
        self.last.copy_(x[0])
        total.add_(x)
        return self.norm(x) * self.calls, before


@both_forms
def test_buffers_and_inputs_are_mutated(core_aten):
    calls = [(torch.randn(4, 3), torch.randn(4, 3)) for _ in range(3)]
    _, programs = assert_survives(Counter(), calls[0], accepted=calls[1:], core_aten=core_aten)
    assert len(programs[0].run_decompositions().graph_signature.buffers_to_mutate) == 6


class Drifting(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(1))
        self.plain = torch.zeros(1)

    def forward(self, x):
        with torch.no_grad():
            self.weight.mul_(2)
        return x * self.weight + self.plain.add_(x)


def test_a_parameter_and_a_plain_attribute_are_mutated():
    for imported in trips(support.save(Drifting(), (torch.ones(1),))):
        assert [imported.run(torch.ones(1))[0].item() for _ in range(3)] == [3, 6, 11]
        assert list(imported.module.state_dict()) == ["weight"]


class Branching(nn.Linear):
    def forward(self, x, rounds):
        y = torch.cond(x.sum() > 0, lambda x: x @ self.weight, lambda x: x.cos() + x.shape[0], (x,))
        start = torch.tensor(0), y
        return torch.while_loop(lambda i, y: i < rounds, lambda i, y: (i + 1, y * self.bias), start)


def test_cond_and_while_loop():
    others = [(-torch.ones(1, 2), torch.tensor(0)), (-torch.ones(5, 2), torch.tensor(3))]
    inputs, sizes = (torch.ones(3, 2), torch.tensor(2)), ({0: Dim.DYNAMIC}, None)
    _, programs = assert_survives(Branching(2, 2), inputs, dynamic_shapes=sizes, accepted=others)
    decomposed = programs[0].run_decompositions().module()
    assert_same_outcome(outcome(decomposed, others[1]), outcome(programs[0].module(), others[1]))


def ones(*cases):
    """A call for each case, which is a length or a tuple of them."""
    return [tuple(map(torch.ones, case if isinstance(case, tuple) else (case,))) for case in cases]


def tensors(*cases):
    return [tuple(map(torch.tensor, case)) for case in cases]


def ranges(program):
    return {str(size): bounds for size, bounds in program.range_constraints.items()}


def test_ranges_and_equal_and_derived_sizes():
    n, m = Dim("n", min=3, max=9), Dim("m", max=20)
    original, programs = assert_survives(
        lambda a, b, c, d, e: (a + b, torch.cat([c, d, e])),
        *ones((4, 4, 9, 5, 6)),
        dynamic_shapes=({0: n}, {0: n}, {0: 2 * n + 1}, {0: Dim.DYNAMIC}, {0: m}),
        accepted=ones((3, 3, 7, 1, 1), (9, 9, 19, 50, 20)),
        rejected=ones((2, 2, 5, 2, 2), (10, 10, 21, 2, 2), (4, 1, 9, 2, 2), (4, 4, 11, 2, 2), (4, 4, 9, 2, 21)),
    )
    assert ranges(original) == ranges(programs[0]) == ranges(programs[1])


def test_a_size_that_only_a_derived_one_tells():
    original, programs = assert_survives(
        lambda x: x[1:].reshape(-1, 2).sum(1) + torch.arange(x.shape[0] // 2),
        *ones(7),
        dynamic_shapes=({0: 2 * Dim("n", min=2, max=5) + 1},),
        accepted=ones(5, 11),
        rejected=ones(3, 8, 13),
    )
    assert ranges(original) == ranges(programs[0]) == ranges(programs[1])


def test_a_size_that_is_the_sum_of_others():
    _, programs = assert_survives(
        lambda a, b, c: torch.cat([a, b]) + c,
        *ones((3, 4, 7)),
        dynamic_shapes=[{0: Dim.DYNAMIC}] * 3,
        accepted=ones((2, 2, 4)),
        rejected=ones((3, 4, 1), (3, 4, 8)),
    )
    assert outcome(programs[0].run_decompositions().module(), *ones((5, 3, 8)))


class Guarded(nn.Module):
    def forward(self, pair, table, *rest):
        torch._check(pair[0].shape[0] % 2 == 0)
        torch._check(table["A key"].shape[0] < 2 * pair[1].shape[0])
        torch._check((rest[0].shape[0] == 4) | (rest[0].shape[0] > 8))
        torch._check(torch.sym_max(rest[0].shape[0], 7) != 11)
        return pair[0] + 1


def test_guards_on_nested_arguments():
    def calls(*cases):
        return [([a, b], {"A key": c}, d) for a, b, c, d in ones(*cases)]

    free = {0: Dim.DYNAMIC}
    assert_survives(
        Guarded(),
        *calls((6, 5, 7, 10)),
        dynamic_shapes=([free, free], {"A key": free}, (free,)),
        accepted=calls((2, 2, 3, 4)),
        rejected=calls((5, 5, 7, 10), (6, 3, 7, 10), (6, 5, 7, 6), (6, 5, 7, 11)),
    )


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("stored", torch.tensor(2))

    def forward(self, count, counts, mask):
        n, (a, b), chosen, stored = count.item(), counts.tolist(), mask.nonzero(), self.stored.item()
        for holds in (n >= 3, n <= 6, a >= 0, b >= 1, a + b <= 7, chosen.shape[0] >= 2, stored >= 0, stored <= 5):
            torch._check(holds)
        return torch.ones(n), torch.ones(a + b), chosen, torch.ones(stored)


@both_forms
def test_ranges_of_sizes_from_data(core_aten):
    original, programs = assert_survives(
        Counting(),
        *tensors((4, [1, 2], [1, 0, 1])),
        accepted=tensors((3, [0, 1], [1, 1, 1]), (6, [3, 4], [0, 1, 1])),
        rejected=tensors(
            *((n, [1, 2], [1, 0, 1]) for n in (2, 7)),
            *((4, counts, [1, 0, 1]) for counts in ([-1, 2], [1, 0], [4, 4])),
            (4, [1, 2], [0, 0, 1]),
        ),
        core_aten=core_aten,
    )
    for program in programs:
        assert sorted(map(str, ranges(program).values())) == sorted(map(str, ranges(original).values()))


def test_equalities_and_numbers_that_only_a_check_reads():
    def program(x, counts):
        length, four, same, small = counts.tolist()
        torch._check(length == x.shape[0])
        torch._check(four == 4)
        torch._check(same == x[x > 0].shape[0])
        torch._check(small <= 9)
        return x + torch.ones(length), torch.ones(four), x[x > 0] + torch.ones(same)

    x = [1.0, 0, 3]
    _, programs = assert_survives(
        program,
        *tensors((x, [3, 4, 2, 0])),
        dynamic_shapes=({0: Dim.DYNAMIC}, None),
        accepted=tensors(([1.0, 0], [2, 4, 1, 9])),
        rejected=tensors((x, [1, 4, 2, 0]), (x, [3, 5, 2, 0]), (x, [3, 4, 1, 0]), (x, [3, 4, 2, 10])),
    )
    assert outcome(programs[0].run_decompositions().module(), *tensors((x, [3, 4, 2, 0])))


def test_a_check_in_a_branch_applies_only_there():
    def bounded(n):
        count = n.item()
        torch._check(count >= 3)
        return torch.ones(count).sum()

    assert_survives(
        lambda choice, n: torch.cond(choice, bounded, lambda n: n * 2.0, (n,)),
        *tensors((True, 4)),
        accepted=tensors((False, 1)),
        rejected=tensors((True, 1)),
    )


def edited(exported, **entries):
    """The model, with these entries of its metadata replaced."""
    exported.model.metadata_props[0].value = json.dumps(exported.metadata | entries)
    return exported.model


def test_the_graph_wins_over_notes_on_weights():
    ids = torch.tensor([1, 5])
    model = support.export(Mixed(), (ids,)).model
    initializers = {tensor.name: tensor for tensor in model.graph.initializer}
    model.graph.initializer.remove(initializers["unused"])
    readers = {node.input[0]: node for node in model.graph.node if node.op_type == "Shape"}
    model.graph.node.remove(readers["unused"])
    initializers["odd"].name = readers["odd"].input[0] = "renamed"
    initializers["empty"].CopyFrom(importing.proto("empty", torch.arange(3)))
    initializers["scale"].CopyFrom(importing.proto("scale", torch.tensor([2.0])))
    del model.graph.value_info[:]
    state = importing.assert_same_answers(model, [[ids]]).program.state_dict
    assert {"unused", "odd"}.isdisjoint(state)
    assert state["renamed"].requires_grad
    assert not state["empty"].requires_grad
    assert state["again"].tolist() == [2]


def test_the_graph_wins_over_notes_on_inputs_and_outputs():
    x = torch.randn(4, 3)
    exported = support.export(Counter(), (x, x + 1))
    graph = exported.model.graph
    graph.input.append(importing.value("extra", [1]))
    graph.node.append(importing.node("Neg", "extra", "added"))
    graph.output.insert(0, importing.value("added", [1]))
    del graph.output[2:5]
    imported, total = importing.convert(exported.model), torch.zeros(4, 3)
    added, _ = imported.module(x, total, torch.ones(1))
    assert "flat list" in imported.warnings
    assert (added.item(), imported.module.calls.item()) == (-1, 5)
    assert torch.equal(total, x)


def test_the_graph_wins_over_notes_on_sizes():
    def program(x, y):
        torch._check(x.shape[0] % 2 == 0)
        return x + 1, y.nonzero()

    shapes = ({0: Dim.DYNAMIC(max=8)}, None)
    exported = support.export(program, *ones((4, 3)), "--assume-valid-inputs", dynamic_shapes=shapes)
    x, y = (port.type.tensor_type.shape.dim[0] for port in exported.model.graph.input)
    x.dim_value, y.dim_param = 11, "free"
    del exported.model.graph.output[0].type.tensor_type.shape.dim[:]
    imported = importing.convert(exported.model)
    assert [len(result) for result in imported.run(*ones((11, 30))[0])] == [11, 30]
    imported.check_types(*ones((11, 30))[0])


def test_dim_narrows_a_recorded_range():
    n = Dim("n", min=3, max=9)
    exported = support.export(
        lambda x, y: torch.cat([x, y]), *ones((4, 8)), "--dim-name=args_0:0=n", dynamic_shapes=({0: n}, {0: 2 * n})
    )
    for flag, taken in {"n=5": [5], "n=1..4": [3, 4], "n=8..99": [8, 9]}.items():
        module = importing.convert(exported.path, "--dim", flag).module
        assert [size for size in range(1, 12) if outcome(module, *ones((size, 2 * size)))] == taken
    assert "from 3 to 9" in importing.failure(support.USAGE, exported.path, "--dim=n=10")


def test_metadata_never_becomes_code(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    args, kwargs = (torch.ones(3), "text"), {"bias": torch.ones(3)}

    class Plain(nn.Module):
        def forward(self, x, mode, *, bias):
            return {"y": x + bias}

    sizes = {"x": {0: Dim.DYNAMIC}, "mode": None, "bias": {0: Dim.DYNAMIC}}
    archive = support.save(Plain(), args, kwargs=kwargs, dynamic_shapes=sizes)
    notes = support.convert(archive).metadata
    (tmp_path / "planted.py").write_text(code)
    factory = {"default_factory_module": "planted", "default_factory_name": "x", "dict_context": ["y"]}
    leaf = {"type": None, "context": None, "children_spec": []}
    for entries in [
        {"argument_names": [f"x={code}", "self", "bias"]},
        {"inputs": [spec | {"name": f"x={code}"} for spec in notes["inputs"]]},
        {"inputs": [notes["inputs"][0], {"name": "mode", "text": f"' or {code} or '"}, notes["inputs"][2]]},
        {"input_tree": notes["input_tree"].replace("bias", f"b={code}")},
        {
            "output_tree": json.dumps(
                [1, {"type": "collections.defaultdict", "context": factory, "children_spec": [leaf]}]
            )
        },
        {"sizes": dict.fromkeys(notes["sizes"], code), "ranges": [{"size": code}], "checks": [code], "guards": [code]},
    ]:
        imported = importing.convert(edited(support.convert(archive), **entries))
        call = (args[0], None if "pass None" in imported.warnings else args[1])
        call = (call, kwargs) if "of the inputs" not in imported.warnings else ((*call, kwargs["bias"]), {})
        imported.program.example_inputs = call  # only then does PyTorch compile its guards
        assert imported.run(*call[0], **call[1])[0].tolist() == [2, 2, 2]
        assert not (tmp_path / "ran").exists()


def test_metadata_that_cannot_be_read():
    archive = support.save(torch.relu, *ones(2))
    assert "a later pt2bridge" in importing.refusal(edited(support.convert(archive), version=2))
    assert "Remove that entry" in importing.failure(support.INVALID, edited(support.convert(archive), weights=7))
    model = support.convert(archive).model
    onnx.helper.set_model_props(model, {"other": "tool"})
    importing.assert_same_answers(model, ones(2))
