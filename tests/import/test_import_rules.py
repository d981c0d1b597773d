"""Import rules against ONNX Runtime, with dynamic sizes and with settings that only a run gives."""

import itertools

import importing
import pytest
import torch
from importing import node, value

UNSIGNED = (torch.uint16, torch.uint32, torch.uint64)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def ints(*numbers):
    return torch.tensor(numbers, dtype=torch.int64)


def reals(*numbers):
    return torch.tensor(numbers, dtype=torch.float32)


def build(calls, feeds, constants=None, opset=23):
    """A call is an operator, its inputs, perhaps attributes, and perhaps a number of outputs. `-` is no input.
    A size is dynamic if the feeds differ in it, and sizes that always agree share a name."""
    nodes = []
    for index, (operator, inputs, *rest) in enumerate(calls):
        outputs = [f"{operator}{index}_{i}" for i in range(rest[1] if len(rest) > 1 else 1)]
        names = [name.replace("-", "") for name in inputs.split()]
        nodes.append(node(operator, names, outputs, **(rest[0] if rest else {})))
    ports = []
    for name, first in feeds[0].items():
        columns = zip(*(feed[name].shape for feed in feeds), strict=True)
        shape = [sizes[0] if len(set(sizes)) == 1 else "n" + "_".join(map(str, sizes)) for sizes in columns]
        ports.append(value(name, shape, first.dtype))
    return importing.model(nodes, ports, [name for made in nodes for name in made.output], constants, opset)


def check(calls, feeds, constants=None, opset=23):
    model = build(calls, feeds, constants, opset)
    return importing.assert_same_answers(model, [list(feed.values()) for feed in feeds])


@pytest.mark.parametrize("dtype", UNSIGNED)
def test_unsigned_arithmetic_is_exact_at_the_ends_of_the_range(dtype):
    top = torch.iinfo(dtype).max + 1
    pairs = list(itertools.product([1, 3, 7, top // 2 - 1, top // 2, top // 2 + 5, top - 2, top - 1], repeat=2))
    expected = {
        "Add": lambda a, b: (a + b) % top,
        "Sub": lambda a, b: (a - b) % top,
        "Mul": lambda a, b: a * b % top,
        "Div": lambda a, b: a // b,
        "Mod": lambda a, b: a % b,
        "Max": max,
        "Min": min,
        "Less": lambda a, b: a < b,
        "BitwiseXor": lambda a, b: a ^ b,
    }
    a, b = torch.tensor(pairs, dtype=dtype).T
    feed = {"a": a, "b": b, "bits": torch.tensor([i % 16 for i in range(len(pairs))], dtype=dtype)}
    calls = [(name, "a b") for name in expected]
    calls += [("BitShift", "a bits", {"direction": "RIGHT"}), ("ReduceMax", "a"), ("Abs", "a"), ("Sign", "a")]
    wanted = [[function(*pair) for pair in pairs] for function in expected.values()]
    wanted += [[x >> i % 16 for i, (x, _) in enumerate(pairs)], [top - 1], a.tolist(), [1] * len(pairs)]
    results = importing.convert(build(calls, [feed])).run(*feed.values())
    assert [result.tolist() for result in results] == wanted
    assert {result.dtype for result in results} == {dtype, torch.bool}


@pytest.mark.full
def test_axes_that_only_a_run_gives():
    calls = [(name, "x two", {"keepdims": keep}) for name in ("ReduceSum", "ReduceMax", "ReduceL2") for keep in (0, 1)]
    calls += [("Unsqueeze", "x two"), ("Squeeze", "x unit"), ("CumSum", "x one", {"exclusive": 1, "reverse": 1})]
    calls += [("Slice", "x starts ends two steps"), ("Pad", "x pads - two")]
    feeds = [
        {"x": torch.randn(3, 1, 4, 5), "two": ints(0, -1), "unit": ints(1), "one": torch.tensor(2)},
        {"x": torch.randn(2, 6, 1, 5), "two": ints(2, 1), "unit": ints(-2), "one": torch.tensor(-1)},
    ]
    feeds[0] |= {"starts": ints(1, -1), "ends": ints(9, -9), "steps": ints(1, -2), "pads": ints(1, 0, 2, -1)}
    feeds[1] |= {"starts": ints(5, 1), "ends": ints(-9, 0), "steps": ints(-1, 3), "pads": ints(0, 1, 2, 3)}
    check(calls, feeds)


@pytest.mark.full
def test_resize_with_settings_that_only_a_run_gives():
    crop = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize", "axes": [2, 3]}
    calls = [("Resize", "x - scales", {"mode": mode}) for mode in ("nearest", "linear", "cubic")]
    calls += [("Resize", "x region - sizes", crop)]
    calls += [("Resize", "x - - sizes", {"axes": [2, 3], "keep_aspect_ratio_policy": "not_larger", "mode": "linear"})]
    feeds = [
        {"x": torch.randn(1, 2, 5, 6), "scales": reals(1, 1, 1.7, 0.6), "sizes": ints(7, 4)},
        {"x": torch.randn(1, 2, 8, 3), "scales": reals(1, 1, 0.4, 2), "sizes": ints(3, 9)},
    ]
    feeds[0]["region"], feeds[1]["region"] = reals(0.1, 0.2, 0.9, 1.3), reals(0, 0.3, 0.5, 0.8)
    check(calls, feeds)


def test_what_runtimes_disagree_on_is_refused():
    x = torch.randn(1, 1, 3, 3)
    resize = [("Resize", "x - scales", {"mode": "linear", "coordinate_transformation_mode": "align_corners"})]
    halves = {"scales": reals(1, 1, 1.5, 1.5)}
    assert "align_corners" in importing.refusal(build(resize, [{"x": x}], halves, 19))
    check(resize, [{"x": x}], halves, 18)
    unpool = [("MaxUnpool", "x at shape", {"kernel_shape": [2, 2], "strides": [2, 2]})]
    assert "output_shape" in importing.refusal(build(unpool, [{"x": x, "at": x.long()}], {"shape": ints(1, 1, 7, 7)}))


def test_attention():
    heads = {"q_num_heads": 4, "kv_num_heads": 2}
    calls = [
        ("Attention", "q k v", heads | {"is_causal": 1}),
        ("Attention", "q k v mask past past", heads | {"is_causal": 1, "scale": 0.3}, 3),
        ("Attention", "q k v - past past", heads | {"softcap": 2.0, "qk_matmul_output_mode": 3}, 4),
        ("RotaryEmbedding", "q table table at", {"num_heads": 2, "interleaved": 1, "rotary_embedding_dim": 4}),
        ("RotaryEmbedding", "q table table at", {"num_heads": 4}),
    ]
    feeds = [
        {"q": torch.randn(b, n, 16), "k": torch.randn(b, n, 8), "v": torch.randn(b, n, 8)}
        | {"past": torch.randn(b, 2, p, 4), "mask": torch.randn(n, n + p), "at": torch.randint(9, (b, n))}
        for b, n, p in [(2, 3, 4), (1, 1, 2)]
    ]
    imported = check(calls, feeds, {"table": torch.randn(9, 2)})
    assert "scaled_dot_product_attention.default" in imported.operators


def test_losses():
    calls = [
        (operator, inputs, {"reduction": reduction} | ignored)
        for operator in ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
        for inputs, ignored in [("x labels", {}), ("x labels weights", {"ignore_index": 1})]
        for reduction in ("none", "mean")
    ]
    feeds = [{"x": torch.randn(n, 4, 5), "labels": torch.randint(4, (n, 5))} for n in (3, 1)]
    check(calls, feeds, {"weights": torch.rand(4)}, 13)


@pytest.mark.full
def test_fourier_transforms():
    calls = [("DFT", "real - axis", {"onesided": 1}), ("DFT", "both length axis", {"inverse": 1})]
    calls += [("DFT", "real", {"inverse": 1}), ("DFT", "both"), ("STFT", "real step window")]
    calls += [("STFT", "real step - length", {"onesided": 0}), ("MelWeightMatrix", "step length rate low high")]
    feeds = [
        {"real": torch.randn(b, n, 1), "both": torch.randn(b, n, 2)}
        | {"axis": torch.tensor(axis), "length": torch.tensor(length), "step": torch.tensor(step)}
        for b, n, axis, length, step in [(2, 16, 1, 8, 2), (4, 11, 0, 6, 3)]
    ]
    hertz = {"rate": torch.tensor(8000), "low": torch.tensor(20.0), "high": torch.tensor(3800.0)}
    importing.assert_same_answers(
        build(calls, feeds, hertz | {"window": torch.rand(4)}), [list(feed.values()) for feed in feeds], tolerance=1e-3
    )


def test_the_faint_bins_of_a_steady_signal_have_a_phase():
    feeds = [{"signal": torch.full((1, length, 1), 0.0242)} for length in (20, 35)]
    window = torch.hann_window(20, dtype=torch.float64).float()
    model = build([("STFT", "signal step window")], feeds, {"step": torch.tensor(5), "window": window})
    imported = importing.assert_same_answers(model, [list(feed.values()) for feed in feeds])
    [spectrum] = imported.run(feeds[1]["signal"])
    assert (spectrum[..., 1] / spectrum[..., 0]).atan().isfinite().all()


@pytest.mark.parametrize("length", [16, 20])
def test_the_phase_of_a_negative_mean_has_the_sign_that_onnx_runtime_gives_it(length):
    feed = {"signal": torch.full((1, 35, 1), -0.0294)}
    settings = {"step": torch.tensor(5), "window": torch.hann_window(length)}
    imported = importing.convert(build([("STFT", "signal step window")], [feed], settings))
    [got], [want] = imported.run(*feed.values()), importing.reference(imported.source)(feed.values())
    assert torch.equal(got[:, :, 0].sign(), want[:, :, 0].sign())


@pytest.mark.full
def test_boxes():
    calls = [
        ("RoiAlign", "x regions images", {"output_height": 2, "output_width": 3, "spatial_scale": 0.5} | rest)
        for rest in [{}, {"mode": "max"}, {"sampling_ratio": 2, "coordinate_transformation_mode": "output_half_pixel"}]
    ]
    calls += [("MaxRoiPool", "x numbered", {"pooled_shape": [2, 3], "spatial_scale": 0.5})]
    calls += [("NonMaxSuppression", "boxes scores most overlap least", {"center_point_box": i}) for i in (0, 1)]
    calls += [("NonMaxSuppression", "boxes scores most")]
    feeds = []
    for count, size, most, least in [(5, 9, 4, 0.2), (1, 6, 99, 0.0), (3, 4, 2, 2.0)]:
        starts, images = torch.rand(count, 2) * 12 - 3, torch.randint(2, (count,))
        regions = torch.cat([starts, starts + torch.rand(count, 2) * 14], 1)
        feeds.append(
            {"x": torch.randn(2, 3, size, 8), "regions": regions, "images": images}
            | {"numbered": torch.cat([images[:, None], regions], 1), "most": ints(most), "least": reals(least)}
            | {"boxes": torch.rand(2, 4 * count, 4), "scores": torch.rand(2, 3, 4 * count).round(decimals=1)}
        )
    check(calls, feeds, {"overlap": reals(0.2)}, 17)


@pytest.mark.full
def test_patches():
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 2]}
    calls = [("DeformConv", "x weight offsets bias mask", window | {"group": 2, "offset_group": 2})]
    calls += [("Col2Im", "columns image block", window), ("AffineGrid", "theta shape"), ("Det", "square")]
    feeds = [
        {"x": torch.randn(n, 4, h, 5), "offsets": torch.randn(n, 16, h // 2 + h % 2, 5)}
        | {"mask": torch.rand(n, 8, h // 2 + h % 2, 5), "columns": torch.randn(n, 8, (h // 2 + h % 2) * 5)}
        | {"image": ints(h, 5), "theta": torch.randn(n, 2, 3), "shape": ints(n, 1, h, 3)}
        | {"square": torch.randn(n, 3, 3)}
        for n, h in [(2, 6), (1, 3)]
    ]
    check(calls, feeds, {"weight": torch.randn(6, 2, 2, 2), "bias": torch.randn(6), "block": ints(2, 2)}, 22)


def test_a_size_that_is_a_difference_loads():
    feeds = [{"x": torch.randn(1, 1, n), "w": torch.randn(1, 1, k)} for n, k in [(20, 2), (31, 3)]]
    check([("Conv", "x w", {"dilations": [9]})], feeds)


@pytest.mark.full
def test_padding_that_repeats_and_cuts():
    calls = [
        ("Pad", f"x {pads}", {"mode": mode}) for mode in ("edge", "reflect", "wrap") for pads in ("given", "fixed")
    ]
    feeds = [{"x": torch.randn(n, 5), "given": ints(*pads)} for n, pads in [(4, [2, -1, 1, 2]), (6, [0, 3, -2, 0])]]
    check(calls, feeds, {"fixed": ints(-1, 2, 1, -1)})


def test_unpooling_restores_an_odd_size():
    text = """g (float[1, 2, h, w] x) => (float[] y) {
        pooled, at = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)
        shape = Shape(x)
        y = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(pooled, at, shape)
    }"""
    importing.assert_same_answers(text, [[torch.randn(1, 2, 5, 7)], [torch.randn(1, 2, 4, 4)]])


def test_counting():
    grams = {"pool_int64s": [0, 2, 0, 1, 1, 1, 2, 0], "ngram_counts": [0, 2], "ngram_indexes": [4, 0, 1, 3, 2]}
    grams |= {"min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 2, "weights": [1.0, 2.0, 3.0, 4.0, 5.0]}
    calls = [("TfIdfVectorizer", "x", grams | {"mode": mode}) for mode in ("TF", "IDF", "TFIDF")]
    calls += [("Unique", "x", rest, 4) for rest in [{}, {"sorted": 0}, {"axis": 1}, {"axis": -1, "sorted": 0}]]
    check(calls, [{"x": torch.randint(3, shape)} for shape in [(2, 12), (1, 2)]])


def test_old_opsets_keep_their_meaning():
    statistics = {name: torch.rand(2, 3) + 0.5 for name in "abcd"}
    check([("BatchNormalization", "x a b c d", {"spatial": 0})], [{"x": torch.randn(4, 2, 3)}], statistics, 7)
    x = torch.randn(2, 3)
    joined, shaped = importing.convert(
        build([("Concat", "x x"), ("Reshape", "x", {"shape": [3, 2]})], [{"x": x}], opset=1)
    ).run(x)
    assert torch.equal(joined, torch.cat([x, x], 1))
    assert torch.equal(shaped, x.reshape(3, 2))
    assert "opset 1" in importing.refusal(build([("Tile", "x x x")], [{"x": x}], opset=1))


def test_multinomial_follows_its_chances():
    chances = reals(0.1, 0, 0.6, 0.3)
    feed = {"x": chances.log()[None]}
    (samples,) = importing.convert(build([("Multinomial", "x", {"sample_size": 4000})], [feed])).run(feed["x"])
    assert samples.dtype == torch.int32
    torch.testing.assert_close(samples[0].bincount() / 4000, chances, atol=0.03, rtol=0)


RECURRENT = {
    "RNN": (1, [{"activations": ["Softsign", "Relu"], "clip": 0.7}]),
    "GRU": (3, [{}, {"linear_before_reset": 1, "clip": 0.7}]),
    "LSTM": (4, [{"clip": 0.7}, {"input_forget": 1}]),
}
RECURRENT["GRU"][1].append(
    {"activations": ["HardSigmoid", "Elu", "Sigmoid", "ScaledTanh"]}
    | {"activation_alpha": [0.3, 0.8, 1.2], "activation_beta": [0.4, 0.6]}
)


def recurrent_model(operator, shapes, variants):
    gates = RECURRENT[operator][0]
    weights = {"w": torch.randn(2, gates * 3, 4), "r": torch.randn(2, gates * 3, 3), "b": torch.randn(2, gates * 6)}
    inputs, outputs = ("x w r b lengths h h p", 3) if operator == "LSTM" else ("x w r b lengths h", 2)
    weights |= {"p": torch.randn(2, 9)} if operator == "LSTM" else {}
    calls = [(operator, inputs, rest | {"hidden_size": 3, "direction": "bidirectional"}, outputs) for rest in variants]
    feeds = [
        {
            "x": torch.randn(steps, len(lengths), 4),
            "h": torch.randn(2, len(lengths), 3),
            "lengths": ints(*lengths).int(),
        }
        for steps, lengths in shapes
    ]
    return calls, feeds, weights


@pytest.mark.parametrize(
    "shapes",
    [
        pytest.param([(4, [4, 2, 0]), (1, [1])], id="dynamic"),
        pytest.param([(3, [3, 1])], id="static", marks=pytest.mark.full),
    ],
)
@pytest.mark.parametrize("operator", RECURRENT)
def test_recurrent_layers(operator, shapes):
    check(*recurrent_model(operator, shapes, RECURRENT[operator][1]), 14)


@pytest.mark.parametrize("steps", [3, pytest.param(20, marks=pytest.mark.full)])
def test_a_recurrent_layer_by_steps_trains_and_decomposes(steps):
    calls, feeds, weights = recurrent_model("GRU", [(steps, [steps, 2])], [{}])
    imported = check(calls, feeds, weights, 14)
    imported.module(*feeds[0].values())[0].sum().backward()
    assert all(parameter.grad.abs().sum() > 0 for parameter in imported.module.parameters())
    imported.program.run_decompositions()
