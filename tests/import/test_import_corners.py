"""Import at the ends of ranges: overflow, NaN, sizes of 0 and 1, and nodes that a run never reaches."""

import importing
import onnx
import pytest
import support
import torch
from test_import_rules import build, check, ints, reals

LARGEST = 2**63 - 1


def rows(count):
    """Any number of rows, in no memory."""
    return torch.zeros(count, 0)


@pytest.mark.parametrize(("dtype", "factor"), [("int32", 1103515245), ("int32", 70000), ("int64", 6364136223846793005)])
def test_arithmetic_on_sizes_wraps(dtype, factor):
    text = f"""g (float[n, 0] x) => (hash, cube, is_negative, total) {{
        factor = Constant<value = {dtype} {{{factor}}}>()
        buckets = Constant<value = {dtype} {{1000}}>()
        zero = Constant<value = {dtype} {{0}}>()
        shape = Shape<end = 1>(x)
        length = CastLike(shape, factor)
        product = Mul(length, factor)
        hash = Mod(product, buckets)
        square = Mul(length, length)
        cube = Mul(square, length)
        is_negative = Less(cube, zero)
        twice = Add(length, length)
        total = Cast<to = 7>(twice)
    }}"""
    importing.assert_same_answers(text, [[rows(n)] for n in (1, 3, 50_000, 3_000_000, 2**31 + 5)])


def test_int32_sizes_stay_symbolic_and_are_checked_as_settings():
    text = """g (float[h, w, c] x) => (y) {
        zero = Constant<value = int64[1] {0}>()
        one = Constant<value = int64[1] {1}>()
        two = Constant<value = int64[1] {2}>()
        wide = Shape(x)
        shape = Cast<to = 6>(wide)
        height = Gather(shape, zero)
        width = Gather(shape, one)
        depth = Gather(shape, two)
        area = Mul(height, width)
        narrow = Concat<axis = 0>(area, depth)
        target = Cast<to = 7>(narrow)
        y = Reshape<allowzero = 1>(x, target)
    }"""
    imported = importing.assert_same_answers(text, [[torch.randn(3, 4, 2)]])
    assert "item.default" not in imported.operators
    with pytest.raises(RuntimeError, match="overflows"):
        imported.run(torch.zeros(2**16, 2**16 + 1, 0))


@pytest.mark.parametrize("step", [LARGEST, LARGEST - 1, 2**62 - 1, 2**31, -LARGEST, -LARGEST - 1])
def test_a_step_beyond_the_axis_takes_one_element(step):
    bounds = (1, LARGEST) if step > 0 else (-2, -LARGEST)
    constants = {"start": ints(bounds[0]), "end": ints(bounds[1]), "axis": ints(0), "step": ints(step)}
    feed = {"x": torch.randn(7, 5), "fixed": torch.randn(4, 5), "given": ints(step)}
    calls = [("Slice", f"{x} start end axis {how}") for x in ("x", "fixed") for how in ("step", "given")]
    imported = importing.convert(build(calls, [feed, feed | {"x": torch.randn(3, 5)}], constants))
    expected = [feed[x][bounds[0]][None] for x in ("x", "x", "fixed", "fixed")]
    support.assert_close(imported.run(*feed.values()), expected)


def test_huge_steps_and_diagonals():
    constants = {"one": torch.tensor(1), "seven": torch.tensor(7), "top": torch.tensor(LARGEST)}
    constants |= {"bottom": torch.tensor(-LARGEST - 1)}
    calls = [("Range", "one seven top"), ("Range", "seven one bottom")]
    calls += [("Trilu", f"x {k}", {"upper": upper}) for k in ("top", "bottom") for upper in (0, 1)]
    x = torch.randn(3, 4)
    results = importing.convert(build(calls, [{"x": x}], constants)).run(x)
    support.assert_close(results, [ints(1), ints(7), x, 0 * x, 0 * x, x])


def test_half_floats_do_not_overflow_between_steps():
    calls = [
        ("Mean", "x x"),
        ("Sum", "x x minus"),
        ("ReduceLogSum", "x"),
        ("ReduceProd", "mixed"),
        ("LpNormalization", "x"),
        ("LpPool", "small", {"kernel_shape": [2]}),
        ("AveragePool", "x", {"kernel_shape": [2], "dilations": [2]}),
        ("LRN", "image", {"size": 1}),
        ("Einsum", "small small tiny", {"equation": "abi,abi,abi->"}),
        ("Gemm", "matrix matrix", {"alpha": 1e-3}),
        ("BatchNormalization", "x one one one variance"),
    ]
    x = reals(40000, 50000, 60000).reshape(1, 1, 3)
    feed = {"x": x, "minus": -x, "small": x / 100, "tiny": 20 / x, "image": x[None] / 100}
    feed |= {"mixed": reals(1 / 64, 1 / 64, 512, 512).reshape(2, 2), "matrix": torch.full((2, 2), 300.0)}
    halves = {name: x.half() for name, x in feed.items()}
    statistics = {"one": reals(1), "variance": reals(1e8)}
    expected = importing.reference(build(calls, [feed], statistics))([x.float() for x in halves.values()])
    results = importing.convert(build(calls, [halves], statistics)).run(*halves.values())
    support.assert_close(results, [y.half() for y in expected])
    assert all(y.isfinite().all() for y in results)


def test_thresholded_relu_drops_nan():
    x = reals(torch.nan, 0.5, 0.75, -1, torch.inf, -torch.inf)
    check([("ThresholdedRelu", "x", {"alpha": 0.5}), ("Shrink", "x")], [{"x": x}], opset=18)


def test_softplus_keeps_the_digits_of_float64():
    x = torch.tensor([21.0, 30.0, 800.0], dtype=torch.float64)
    (y,) = importing.convert(build([("Softplus", "x")], [{"x": x}])).run(x)
    torch.testing.assert_close(y, x + (-x).exp().log1p(), rtol=1e-15, atol=0)


@pytest.mark.parametrize("name", ["FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ"])
@pytest.mark.parametrize("saturate", [0, 1])
def test_float8_overflows_as_the_standard_says(name, saturate):
    kind = getattr(onnx.TensorProto, name)
    x = reals(0.3, 240, 247, 249, 448, 464, 465, 1000, 57344, 61000, 62000, 1e6, torch.inf, torch.nan)
    x = torch.cat([x, -x])
    calls = [("Cast", "x", {"to": kind, "saturate": saturate})]
    calls += [("QuantizeLinear", "x one", {"output_dtype": kind, "saturate": saturate})]
    results = importing.convert(build(calls, [{"x": x}], {"one": torch.tensor(1.0)}, 24)).run(x)
    dtype = onnx.helper.tensor_dtype_to_np_dtype(kind)
    expected = onnx.numpy_helper.saturate_cast(x.numpy(), dtype) if saturate else x.numpy().astype(dtype)
    support.assert_close([y.float() for y in results], [torch.from_numpy(expected.astype("float32"))] * 2, 0)


@pytest.mark.parametrize("settings", [{}, {"softcap": 1e4}])
def test_causal_attention_ends_at_the_last_valid_key(settings):
    feed = {"q": torch.randn(3, 2, 3, 4), "k": torch.randn(3, 1, 8, 4), "v": torch.randn(3, 1, 8, 4)}
    feed["valid"] = ints(5, 8, 2)
    calls = [("Attention", "q k v - - - valid", {"is_causal": 1, **settings})]
    (y,) = importing.convert(build(calls, [feed], opset=24)).run(*feed.values())
    for q, k, v, valid, got in zip(*feed.values(), y, strict=True):
        for i in range(3):
            seen = max(valid - 2 + i, 0)
            weights = (q[:, i] @ k[0, :seen].T / 2).softmax(-1)
            torch.testing.assert_close(got[:, i], weights @ v[0, :seen], rtol=1e-4, atol=1e-4)


def test_resize_is_refused_where_the_standard_and_its_runtimes_may_disagree():
    feeds = [{"x": torch.randn(1, 1, size, 4)} for size in (4, 5)]
    constants = {"half": reals(1, 1, 0.5, 1), "double": reals(1, 1, 2, 1), "region": reals(0, 0, 0.2, 0, 1, 1, 0.7, 1)}
    aligned = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    check([("Resize", "x - double", aligned)], feeds, constants, 19)
    assert "align_corners" in importing.refusal(build([("Resize", "x - half", aligned)], feeds, constants, 19))
    cropped = {"coordinate_transformation_mode": "tf_crop_and_resize"}
    assert "region" in importing.refusal(build([("Resize", "x region double", cropped)], feeds, constants))


def test_empty_inputs():
    text = """g (float[n, 3] x, float[m, 3] other) => (first, backwards, sum, again, highest, steps, half) {
        zero = Constant<value = int64[1] {0}>()
        one = Constant<value = int64[1] {1}>()
        last = Constant<value = int64[1] {-1}>()
        far = Constant<value = int64[1] {-100}>()
        unit = Constant<value = int64 {1}>()
        two = Constant<value = int64 {2}>()
        first = Slice(x, zero, one)
        backwards = Slice(x, last, far, zero, last)
        sum = Add(x, other)
        again = Mul(other, sum)
        highest = ReduceMax(x, zero)
        shape = Shape<end = 1>(x)
        count = Squeeze(shape, zero)
        steps = Range(unit, count, unit)
        fewer = Sub(count, two)
        half = Div(fewer, two)
    }"""
    sizes = [(0, 0), (0, 1), (1, 0), (1, 3), (3, 3)]
    imported = importing.convert(text)
    again = support.convert(imported.path).path
    for feed in ([torch.randn(n, 3), torch.randn(m, 3)] for n, m in sizes):
        expected = importing.reference(imported.source)(feed)
        support.assert_close(imported.run(*feed), expected)
        support.assert_close(importing.reference(again)(feed), expected)


def test_a_scan_of_nothing_returns_its_initial_state():
    text = """g (float[3] start, float[n, 3] x) => (last, all) {
        last, all = Scan(start, x) <num_scan_inputs = 1, body = step (float[3] s, float[3] row) => (t, seen) {
            sum = Add(s, row)
            t = Cos(sum)
            seen = Neg(t)
        }>
    }"""
    start = torch.randn(3)
    imported = importing.assert_same_answers(text, [[start, torch.randn(n, 3)] for n in (1, 4)])
    support.assert_close(imported.run(start, torch.ones(0, 3)), [start, torch.ones(0, 3)])


def test_a_computed_zero_that_reshape_would_replace_fails():
    text = """g (float[a, b] x) => (y) {
        first = Shape<end = 1>(x)
        second = Shape<start = 1>(x)
        swapped = Concat<axis = 0>(second, first)
        y = Reshape(x, swapped)
    }"""
    imported = importing.assert_same_answers(text, [[torch.randn(2, 3)], [torch.randn(0, 0)]])
    with pytest.raises(RuntimeError, match="a computed size is 0"):
        imported.run(torch.randn(2, 0))


def test_squeeze_without_axes_drops_a_dynamic_size_of_one():
    text = """g (float[b, 1, t, 3] x) => (plain, chances, flat) {
        plain = Squeeze(x)
        product = MatMul(plain, weight)
        sum = Add(bias, product)
        square = Mul(sum, sum)
        chances = Softmax(square)
        open = Constant<value = int64[1] {-1}>()
        flat = Reshape(plain, open)
    }"""
    imported = importing.convert(importing.parse(text, {"weight": torch.randn(3, 2), "bias": torch.randn(2)}))
    expected = importing.reference(imported.source)
    for b, t in [(2, 4), (1, 4), (2, 1), (1, 1)]:
        x = torch.randn(b, 1, t, 3)
        support.assert_close(imported.run(x), expected([x]))
    imported.check_types(torch.randn(2, 1, 4, 3))


@pytest.mark.parametrize("use", ["Softmax<axis = 0>(s)", "Shape(s)", "Add(s, x)", "Transpose(s)"])
def test_a_use_that_depends_on_the_squeezed_rank_fails_at_size_one(use):
    text = f"g (float[b, 1, 3] x) => (y) {{ s = Squeeze(x) y = {use} }}"
    imported = importing.assert_same_answers(text, [[torch.randn(2, 1, 3)]])
    with pytest.raises(RuntimeError, match="another rank"):
        imported.run(torch.randn(1, 1, 3))


def test_one_name_on_two_axes_of_an_input():
    text = "g (float[1, 2, size, size] x) => (y) { y = Conv<pads = [1, 1, 1, 1]>(x, w) }"
    model = importing.parse(text, {"w": torch.randn(3, 2, 3, 3)})
    x = torch.randn(1, 2, 5, 7)
    imported = importing.assert_same_answers(model, [[torch.randn(1, 2, 4, 4)], [x]])
    support.assert_close(importing.reference(support.convert(imported.path).path)([x]), imported.run(x))
    assert not importing.convert(model, "--dim", "size=4").program.range_constraints


def test_a_name_ties_only_the_sizes_that_the_graph_combines():
    text = """g (float[b, n, 4] target, float[b, n, 4] source, float[b, n, 1] mask) => (y) {
        kept = Mul(source, mask)
        keys = Transpose<perm = [0, 2, 1]>(kept)
        y = MatMul(target, keys)
    }"""
    feed = [torch.randn(2, 3, 4), torch.randn(2, 5, 4), torch.randn(2, 5, 1)]
    imported = importing.assert_same_answers(text, [feed])
    assert len(imported.program.range_constraints) == 3


UNTAKEN = """g (float[3] x, float[n] other, bool given) => (y) {
    fifth = Constant<value = int64[1] {4}>()
    length = Shape(other)
    computed = Greater(length, fifth)
    y = If(CONDITION) <FIRST_branch = risky () => (float[] a) { a = FAILURE },
                       SECOND_branch = safe () => (float[] b) { b = ReduceSum(x) }>
}"""


@pytest.mark.parametrize("failure", ["Gather(x, fifth)", "Reshape(x, fifth)", "Expand(x, fifth)"])
@pytest.mark.parametrize(("condition", "first", "second"), [("given", "then", "else"), ("computed", "else", "then")])
def test_a_branch_that_cannot_run_fails_only_when_it_is_taken(failure, condition, first, second):
    text = UNTAKEN.replace("CONDITION", condition).replace("FIRST", first).replace("SECOND", second)
    imported = importing.convert(text.replace("FAILURE", failure))
    x = torch.randn(3)
    support.assert_close(imported.run(x, torch.ones(6), torch.tensor(False)), [x.sum(0, keepdim=True)])
    with pytest.raises(RuntimeError, match=failure.partition("(")[0]):
        imported.run(x, torch.ones(2), torch.tensor(True))
    importing.failure(4, text.replace("FAILURE", failure).replace("ReduceSum(x)", failure))


def test_a_loop_whose_body_cannot_run_may_have_no_rounds():
    text = """g (float[3] x, int64 n) => (last, all) {
        fifth = Constant<value = int64[1] {4}>()
        three = Constant<value = int64 {3}>()
        last, all = Loop(n, , x) <body = step (int64 i, bool go, float[3] y) => (bool on, float[3] z, float[1] seen) {
            on = Identity(go)
            z = Neg(y)
            seen = Gather(x, fifth)
        }>
    }"""
    imported = importing.assert_same_answers(text, [[torch.randn(3), torch.tensor(0)]])
    with pytest.raises(RuntimeError, match="out of range"):
        imported.run(torch.randn(3), torch.tensor(1))
    importing.failure(4, text.replace("Loop(n", "Loop(three"))


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(
    ("operator", "outputs", "settings"),
    [
        ("MaxPool", "y", {}),
        ("MaxPool", "y z", {}),
        ("AveragePool", "y", {}),
        ("AveragePool", "y", {"count_include_pad": 1}),
        ("LpPool", "y", {}),
    ],
)
def test_a_pooling_window_that_is_larger_than_its_input_gives_one_cell(operator, outputs, settings, rank):
    pool = importing.node(operator, "x", outputs, kernel_shape=[3] * rank, strides=[3] * rank, **settings)
    source = importing.model([pool], [importing.value("x", [1, 2, *"abc"[:rank]])], outputs.split())
    feeds = [[torch.randn(1, 2, *sizes[:rank])] for sizes in ((1, 7, 3), (2, 2, 2), (8, 3, 1), (6, 4, 5))]
    exported = support.convert(importing.assert_same_answers(source, feeds).path)
    for feed in feeds:
        support.assert_close(exported.run(*feed), importing.reference(source)(feed))
