"""What becomes state, under which names, and that PyTorch can go on working with an imported model."""

import builtins
import keyword
from pathlib import Path

import importing
import onnx
import pytest
import support
import torch
from importing import assert_same_answers, convert, model, node, parse, value

NETWORK = """g (float[batch, 3, height, width] image, int64[batch, words] ids) => (float[] y) {
    a = Conv<pads = [1, 1, 1, 1]>(image, "conv.weight", "conv.bias")
    b = BatchNormalization(a, "norm.weight", "norm.bias", "norm.mean", "norm.var")
    c = Clip(b, low, high)
    d = Pad(c, pads, fill)
    e = Resize<mode = "nearest">(d, region, scales)
    f = ReduceMean<keepdims = 0>(e, axes)
    g = Gather(table, ids)
    h = LayerNormalization(g, "layer.weight", "layer.bias")
    i = Reshape(f, target)
    j = Add(h, i)
    k = Dropout(j, ratio, is_training)
    offset = Constant<value = float[4] {1, 2, 3, 4}>()
    l = Add(k, offset)
    m = Mul(l, temperature)
    n = Pow(m, exponent)
    y = MatMul(n, head)
}"""
PARAMETERS = {
    "conv.weight": (4, 3, 3, 3),
    "conv.bias": (4,),
    "norm.weight": (4,),
    "norm.bias": (4,),
    "table": (9, 4),
    "layer.weight": (4,),
    "layer.bias": (4,),
    "temperature": (),
    "head": (4, 2),
}
SETTINGS = {
    "low": -1.0,
    "high": 6.0,
    "pads": [0, 0, 1, 1, 0, 0, 0, 0],
    "fill": 0.5,
    "region": [],
    "scales": [1.0, 1.0, 2.0, 2.0],
    "axes": [2, 3],
    "target": [-1, 1, 4],
    "ratio": 0.1,
    "is_training": False,
    "exponent": 2.0,
}


def network():
    weights = {key: torch.randn(shape) for key, shape in PARAMETERS.items()}
    weights |= {"norm.mean": torch.randn(4), "norm.var": torch.rand(4) + 1}
    return parse(NETWORK, weights | {key: torch.tensor(numbers) for key, numbers in SETTINGS.items()})


def feeds():
    shapes = [(1, 1, 1, 1), (3, 5, 4, 2), (2, 8, 8, 7)]
    return [(torch.randn(n, 3, h, w), torch.randint(9, (n, words))) for n, h, w, words in shapes]


def test_parameters_buffers_settings_and_constants():
    imported = assert_same_answers(network(), feeds())
    program = imported.program
    trained = [key for key in PARAMETERS if key != "temperature"]
    assert list(program.state_dict) == [*PARAMETERS, "norm.mean", "norm.var"]
    assert [key for key, _ in program.named_parameters()] == trained
    assert list(program.constants) == ["offset"]
    assert {"conv2d.default", "batch_norm.default", "layer_norm.default"} <= set(imported.operators)


def test_it_trains():
    module, feed = convert(network()).module, feeds()[1]
    optimizer = torch.optim.Adam(module.parameters(), 0.01)
    losses = []
    for _ in range(5):
        optimizer.zero_grad()
        losses.append(module(*feed).square().mean())
        losses[-1].backward()
        assert [key for key, p in module.named_parameters() if p.grad is None or not p.grad.any()] == []
        optimizer.step()
    assert losses[-1] < losses[0]


def assert_same_program(program, expected):
    module = program.module()
    for feed in feeds():
        support.assert_close([module(*feed).detach()], expected(feed), 1e-3)


def test_it_can_be_decomposed_saved_and_exported_by_pytorch():
    imported = convert(network())
    expected = importing.reference(imported.source)
    for program in (imported.program, imported.program.run_decompositions()):
        torch.export.save(program, "again.pt2")
        assert_same_program(torch.export.load("again.pt2"), expected)
        assert set(program.state_dict) == set(imported.program.state_dict)
    torch.onnx.export(imported.program, (), "again.onnx", verbose=False)
    for path in (Path("again.onnx"), support.convert(imported.path).path, support.convert(Path("again.pt2")).path):
        for feed in feeds():
            support.assert_close(importing.reference(path)(feed), expected(feed), 1e-3)


def payloads(marker):
    call = f"open({str(marker)!r}, 'w')"
    return [call, f"x\n{call}#", f'x", {call}) or getattr(self, "x', f"x' or {call} or '", f"x={call}", f"{{{call}}}"]


LEGAL_KEYS = [
    "a.0.w",
    "0",
    "onnx::Conv_1",
    "/a/b",
    "a b",
    "a-b",
    "größe",
    "权重",
    "W",
    "w",
    "it's",
    "{0}",
    "%s",
    "x",
    "b.code",
]
ILLEGAL_KEYS = [
    "w.a",
    "a",
    "a.0",
    "layer.in.weight",
    "layer.in_.weight_",
    "b.",
    ".b",
    "c..d",
    'q"',
    "r\\",
    "s\n",
    "ﬁ",
    "fi",
]


def test_keys_are_made_legal_and_export_restores_them(tmp_path):
    graph_module = convert("g (float[1] x) => (float[1] y) { y = Neg(x) }").module
    reserved = [*dir(graph_module), *keyword.kwlist, "inner.training", "inner._modules", "inner.__class__"]
    reserved.append("inner.smart_apply")
    keys = [*LEGAL_KEYS, *ILLEGAL_KEYS, *payloads(tmp_path / "ran"), *reserved, ".".join("d" * 2000), "y", "add_1"]
    weights = {key: torch.randn(1) for key in keys}
    source = model([node("Sum", ["input", *weights], "total")], [value("input", [1])], ["total"], weights)
    imported = assert_same_answers(source, [[torch.ones(1)]])
    assert list(imported.program.state_dict)[: len(LEGAL_KEYS)] == LEGAL_KEYS
    assert len(imported.module.state_dict()) == len(weights)
    assert not (tmp_path / "ran").exists()
    exported = support.convert(imported.path)
    torch.testing.assert_close(exported.initializers, weights)
    again = convert(exported.path)
    assert list(again.program.state_dict) == list(imported.program.state_dict)
    assert list(support.convert(again.path).initializers) == list(weights)


def test_input_names_are_made_legal_and_export_restores_them(tmp_path):
    legal = [
        "input",
        "len_1",
        "X",
        "x_1",
        "权重",
        "x",
        "größe",
        "output",
        "add",
        "add_1",
        "getitem",
        "split",
        "p_w",
        "len",
        "s0",
    ]
    illegal = [
        "input.1",
        "input_2",
        "len_2",
        "gr_e",
        "_",
        "__1",
        "input:1",
        "0",
        "self",
        "torch",
        "pytree",
        "fx_pytree",
        "a b",
        "ﬁ",
        "__class__",
        "__debug__",
    ]
    others = [*keyword.kwlist, "getattr", "math", "operator", "_operator", "device", "inf", "args", "kwargs", "w_1"]
    names = list(dict.fromkeys([*legal, *illegal, *others, *dir(builtins)[::4], *payloads(tmp_path / "ran")]))
    nodes = [
        node("Sum", [*names, "w", "0.w"], "total"),
        node("Concat", "total total", "twice", axis=0),
        node("Split", "twice", ["first half", "output:0"], num_outputs=2),
    ]
    sizes = [payloads(tmp_path / "ran")[3]]
    weights = {"w": torch.ones(1), "0.w": torch.ones(1)}
    source = model(nodes, [value(name, sizes) for name in names], ["first half", "output:0"], weights)
    feed = [torch.randn(3) for _ in names]
    imported = assert_same_answers(source, [feed])
    assert list(imported.program.graph_signature.user_inputs[: len(legal)]) == legal
    support.assert_close(imported.program.graph_module(*weights.values(), *feed), imported.run(*feed))
    assert not (tmp_path / "ran").exists()
    graph = support.convert(imported.path).model.graph
    assert list(graph.input) == list(source.graph.input)
    assert [output.name for output in graph.output] == ["first half", "output:0"]


@pytest.mark.parametrize("sizes", [(None, "s0"), ("n", "2*n"), ("n", "u0")])
def test_a_size_name_may_look_like_one_of_ours(sizes):
    nodes = [node("Concat", "x x", "a", axis=0), node("NonZero", "y", "b")]
    source = model(nodes, [value("x", sizes[:1]), value("y", sizes[1:])], ["a", "b"])
    exported = support.convert(convert(source).path)
    assert exported.model.graph.input[1] == source.graph.input[1]
    assert_same_answers(exported.path, [[torch.ones(2), torch.ones(5)]])


def test_a_name_that_is_not_utf8():
    path = importing.saved(model([node("Neg", "key", "y")], [], ["y"], {"key": torch.ones(1)}))
    path.write_bytes(path.read_bytes().replace(b"key", b"k\xffy"))
    assert "not UTF-8" in importing.failure(support.INVALID, path)


def test_results_share_no_memory():
    text = """g (float[2, 2] x) => (float[] a, float[] b, float[] c, float[] d, float[] e) {
        a = Identity(x)  b = Transpose(w)  c = Neg(x)  d = Identity(c)  e = Flatten<axis = 0>(c)
    }"""
    module, x = convert(parse(text, {"w": torch.ones(2, 2)})).module, torch.ones(2, 2)
    assert len({tensor.data_ptr() for tensor in (*module(x), x, module.w)}) == 7


def test_weights_of_subgraphs_are_state_too():
    def branch(number):
        return importing.graph([node("Mul", "x w", "z")], [], [value("z", [2])], {"w": torch.full([2], number)})

    choice = node("If", "c", "y", then_branch=branch(2.0), else_branch=branch(3.0))
    source = model([choice], [value("x", [2]), value("c", [], torch.bool)], ["y"])
    imported = assert_same_answers(source, [[torch.ones(2), torch.tensor(c)] for c in (True, False)])
    assert list(imported.program.state_dict) == ["w", "w_1"]
    onnx.checker.check_model(support.convert(imported.path).model)
