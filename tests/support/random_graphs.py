"""Grows random ONNX graphs with dynamic sizes. A step stays if ONNX Runtime can run it on each of the graph's feeds."""

import random

import importing
import onnx
import onnxruntime
import torch
from onnxruntime.capi import onnxruntime_pybind11_state as errors

OPSETS = (9, 10, 11, 13, 17, 18, 19, 21)
MOST_ELEMENTS = 6000
REJECTIONS = (errors.Fail, errors.InvalidArgument, errors.NotImplemented, errors.RuntimeException)
STEPS = []


class Graph:
    def __init__(self, seed, steps):
        self.random = random.Random(seed)
        torch.manual_seed(seed)
        self.opset = self.random.choice(OPSETS)
        self.nodes, self.initializers, self.outputs = [], {}, []
        self.values = {}  # a tensor for each feed
        spatial = ["h", "w", "d"][: self.random.choice((1, 2, 2, 2, 3))]
        shape = ["n", self.pick(2, 4), *(name if self.chance(0.7) else self.between(3, 7) for name in spatial)]
        sizes = [{name: self.between(1, high) for name in "nhwd"} for high in (3, 7, 9)]
        sizes[-1]["n"] = 1
        self.inputs = [importing.value("x", shape)]
        self.values["x"] = [torch.randn([named.get(size, size) for size in shape]) for named in sizes]
        self.feeds = [[x] for x in self.values["x"]]
        while len(self.outputs) < steps:
            self.attempt(self.random.choice(STEPS), self.random.choice(["x", *self.values]))

    def pick(self, *choices):
        return self.random.choice(choices)

    def between(self, low, high, count=None):
        return self.random.randint(low, high) if count is None else [self.between(low, high) for _ in range(count)]

    def chance(self, probability=0.5):
        return self.random.random() < probability

    def rank(self, x):
        return self.values[x][0].dim()

    def size(self, x, axis):
        """The least over the feeds."""
        return min(tensor.shape[axis] for tensor in self.values[x])

    def axes(self, x, count=None):
        """Different ones in any order, some counted from the end if the opset allows."""
        rank = self.rank(x)
        chosen = self.random.sample(range(rank), count or self.between(1, rank))
        return [axis - rank if self.opset >= 11 and self.chance(0.3) else axis for axis in chosen]

    def add(self, operator, *operands, outputs=1, **attributes):
        """An operand is a name, None, or the value of an initializer. Attributes that are None are left out."""
        names = []
        for operand in operands:
            if operand is not None and not isinstance(operand, str):
                self.initializers[name := f"w{len(self.initializers)}"] = torch.as_tensor(operand)
                operand = name
            names.append(operand or "")
        results = [f"{operator}{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(importing.node(operator, names, results, **attributes))
        return results[0] if outputs == 1 else results

    def add_with(self, opset, operator, x, settings, **attributes):
        """The settings are inputs from `opset` on, and attributes before."""
        if self.opset >= opset:
            return self.add(operator, x, *settings.values(), **attributes)
        return self.add(operator, x, **settings, **attributes)

    def length(self, x, axis):
        """The size of an axis at run time, as a vector."""
        return self.add("Gather", self.add("Shape", x), [axis % self.rank(x)])

    def join(self, *parts):
        return self.add("Concat", *parts, axis=0)

    def attempt(self, step, x):
        start = len(self.nodes)
        made = step(self, x) if self.rank(x) else None
        made = [made] if isinstance(made, str) else made
        results = self.run(self.nodes[start:], made) if made else None
        if not results or any(y.numel() > MOST_ELEMENTS or not y.isfinite().all() for ys in results for y in ys):
            del self.nodes[start:]
            return
        self.outputs += made
        for name, tensors in zip(made, zip(*results, strict=True), strict=True):
            if all(y.is_floating_point() and y.numel() and y.abs().max() < 100 for y in tensors):
                self.values[name] = tensors

    def run(self, nodes, outputs):
        used = {name for node in nodes for name in node.input}
        names = [name for name in self.values if name in used]
        inputs = [importing.value(name, [None] * self.rank(name)) for name in names]
        stored = {name: tensor for name, tensor in self.initializers.items() if name in used}
        model = importing.model(nodes, inputs, outputs, stored, self.opset).SerializeToString()
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        try:
            session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
            feeds = [{name: self.values[name][i].numpy() for name in names} for i in range(len(self.feeds))]
            return [[torch.from_numpy(y) for y in session.run(None, feed)] for feed in feeds]
        except REJECTIONS:
            return None

    def model(self):
        used = {name for node in self.nodes for name in node.input}
        stored = {name: tensor for name, tensor in self.initializers.items() if name in used}
        return importing.model(self.nodes, self.inputs, self.outputs, stored, self.opset)

    def story(self, name):
        """The nodes that lead to a value, for a failure's message."""
        node = next((node for node in self.nodes if name in node.output), None)
        if not node:
            tensor = self.initializers.get(name)
            return name if tensor is None else str(tensor.tolist() if tensor.numel() <= 10 else tensor.shape)
        operands = [x if x in self.values else self.story(x) for x in node.input]
        settings = [f"{entry.name}={onnx.helper.get_attribute_value(entry)}" for entry in node.attribute]
        return f"{node.op_type}({', '.join(operands + settings)})"


def step(function):
    """A step adds nodes that take `x`, and returns the names of its results, or None if it does not apply."""
    STEPS.append(function)
    return function


def window(g, x, dilates=True):
    """None unless the window fits its padded input: ONNX leaves the rest undefined."""
    count = g.rank(x) - 2
    if not 1 <= count <= 3:
        return None
    kernel = g.between(1, 3, count)
    attributes = {"kernel_shape": kernel, "strides": g.between(1, 3, count)}
    if g.chance(0.3):  # ONNX Runtime ignores dilations here, and shifts windows that need less than no padding
        strides = [g.between(1, size) for size in kernel]
        return {**attributes, "strides": strides, "auto_pad": g.pick("SAME_UPPER", "SAME_LOWER")}
    dilations = g.between(1, 2, count) if dilates and g.chance() else [1] * count
    pads = [g.between(0, size - 1) for size in kernel * 2]
    pads = g.pick(pads, pads[:count] * 2, [0] * 2 * count)
    for i in range(count):
        if g.size(x, i + 2) + pads[i] + pads[i + count] <= (kernel[i] - 1) * dilations[i]:
            return None
    padding = {"pads": pads} if any(pads) else {"auto_pad": g.pick("VALID", "NOTSET")}
    return {**attributes, **padding, "dilations": dilations if dilates else None}


@step
def convolution(g, x):
    if not (attributes := window(g, x)):
        return None
    channels = g.size(x, 1)
    groups = g.pick(*(count for count in (1, 2, channels) if channels % count == 0))
    kernel, width = attributes["kernel_shape"], g.between(1, 2)
    bias = g.pick(None, torch.randn(groups * width))
    if g.chance(0.6):
        return g.add(
            "Conv", x, torch.randn(groups * width, channels // groups, *kernel), bias, group=groups, **attributes
        )
    attributes["output_padding"] = g.pick(None, [g.between(0, stride - 1) for stride in attributes["strides"]])
    return g.add("ConvTranspose", x, torch.randn(channels, width, *kernel), bias, group=groups, **attributes)


@step
def pooling(g, x):
    operator, since = g.pick(("MaxPool", 10), ("AveragePool", 19), ("LpPool", 18))
    if not (attributes := window(g, x, g.opset >= since)):
        return None
    if g.opset >= (18 if operator == "LpPool" else 10) and "pads" in attributes:
        attributes["ceil_mode"] = g.pick(0, 1)
    if operator == "AveragePool":
        attributes["count_include_pad"] = g.pick(0, 1)
    if operator == "MaxPool" and x == "x" and g.chance():  # elsewhere there may be ties
        return g.add(operator, x, outputs=2, storage_order=g.pick(0, 1), **attributes)
    return g.add(operator, x, **attributes)


@step
def padding(g, x):
    mode = g.pick("constant", "reflect", "edge", *["wrap"] * (g.opset >= 19))
    listed = g.axes(x) if g.opset >= 18 and g.chance() else None
    limits = [g.size(x, axis) - 1 for axis in listed or range(g.rank(x))] * 2
    pads = [g.pick(0, g.between(0, 3 if mode in ("constant", "edge") else min(limit, 3))) for limit in limits]
    if mode == "constant" and limits[0] > 1 and g.chance():
        pads[0] = -1
    if g.opset < 11:
        return g.add("Pad", x, pads=pads, mode=mode, value=1.5)
    if mode == "constant" and g.chance():  # up to a multiple of 4
        axis = (listed or [g.rank(x) - 1])[-1]
        pads = g.join(pads[:-1], g.add("Mod", g.add("Neg", g.length(x, axis)), [4]))
    return g.add("Pad", x, pads, 1.5, *[listed] * bool(listed), mode=mode)


@step
def slicing(g, x):
    axes = g.axes(x, g.between(1, min(2, g.rank(x))))
    steps = [g.pick(1, 1, 2, 3, -1, -1, -2) if g.opset >= 10 else 1 for _ in axes]
    starts = [g.pick(g.between(-5, 5), 0 if n > 0 else -1, -99 if n > 0 else 99) for n in steps]
    ends = [g.pick(g.between(-5, 5), *[2**63 - 1 if n > 0 else -(2**63)] * 2) for n in steps]
    if g.opset < 10:
        return g.add("Slice", x, starts=starts, ends=ends, axes=axes)
    if len(axes) == 1 and g.chance():
        computed = g.add(g.pick("Div", "Sub"), g.length(x, g.between(0, 3)), [2])
        starts, ends = g.pick((computed, ends), (starts, computed))
    return g.add("Slice", x, starts, ends, axes, steps)


@step
def resizing(g, x):
    if g.rank(x) not in (3, 4, 5):
        return None
    mode = g.pick("nearest", "linear", *["cubic"] * (g.opset >= 11 and g.rank(x) == 4))
    scales = [1.0, 1.0, *(g.pick(1.0, 2.0, 1.5, 0.5, 0.75, 3.0, 1.3) for _ in range(g.rank(x) - 2))]
    if any(n != 1 and int(n * g.size(x, axis)) == g.size(x, axis) for axis, n in enumerate(scales)):
        return None  # ONNX Runtime ignores a scale that leaves the size as it is
    if g.opset < 11:
        return g.add("Resize" if g.opset == 10 else "Upsample", x, scales, mode=mode)
    transforms = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    attributes = {"coordinate_transformation_mode": g.pick(*transforms, *["half_pixel_symmetric"] * (g.opset >= 19))}
    if mode == "nearest":
        attributes["nearest_mode"] = g.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    if mode == "cubic":
        attributes |= {"cubic_coeff_a": g.pick(-0.75, -0.5), "exclude_outside": g.pick(0, 1)}
    absent = torch.empty(0) if g.opset < 13 else None
    is_disputed = g.opset >= 19 and "align_corners" in attributes.values()  # and so refused, for some scales
    if g.chance() and not is_disputed:
        return g.add("Resize", x, absent, scales, mode=mode, **attributes)
    targets = [g.pick([g.between(1, 9)], None) or g.add("Add", g.length(x, i), [2]) for i in range(2, g.rank(x))]
    return g.add("Resize", x, absent, absent, g.join(g.length(x, 0), g.length(x, 1), *targets), mode=mode, **attributes)


@step
def reduction(g, x):
    kind = g.pick("Sum", "Mean", "Max", "Min", "L1", "L2", "LogSumExp", "SumSquare")
    settings = {"axes": g.axes(x)} if g.chance(0.9) else {}
    return g.add_with(13 if kind == "Sum" else 18, f"Reduce{kind}", x, settings, keepdims=g.pick(0, 1))


@step
def along_an_axis(g, x):
    axis = g.axes(x, 1)[0]
    if g.opset >= 11 and g.chance(0.3):
        return g.add("CumSum", x, axis, exclusive=g.pick(0, 1), reverse=g.pick(0, 1))
    return g.add(g.pick("Softmax", "LogSoftmax", "Flatten"), x, axis=axis)


@step
def broadcasting(g, x):
    other = g.pick(*g.values)
    if g.chance():
        other = g.add_with(18, "ReduceMax", other, {"axes": g.axes(other)} if g.rank(other) else {})
    if g.chance(0.2):
        return g.add("Where", g.add("Greater", other, 0.123), x, other)
    return g.add(g.pick("Add", "Sub", "Mul", "Max", "MatMul"), *g.random.sample([x, other], 2))


@step
def reshaping(g, x):
    parts = [g.length(x, axis) for axis in range(g.rank(x))]
    where = g.between(0, len(parts) - 1)
    if where and g.chance():
        parts[where - 1 : where + 1] = [g.add("Mul", *parts[where - 1 : where + 1])]
    elif g.chance():
        parts[where : where + 1] = g.pick([[1], parts[where]], [g.add("Div", parts[where], [2]), [2]])
    else:
        g.random.shuffle(parts)
    if g.chance():
        parts[g.between(0, len(parts) - 1)] = [-1]
    if g.chance(0.3):
        parts[0] = [0]
    return g.add("Reshape", x, g.join(*parts))


@step
def expanding(g, x):
    other = g.pick(*(name for name in g.values if g.rank(name)))
    sizes = [g.pick([1], [2], None) or g.length(other, axis) for axis in range(g.rank(other))]
    if g.chance(0.3):
        return g.add("Tile", x, g.join(*([1] for _ in range(g.rank(x) - 1)), sizes[-1]))
    if g.chance(0.3):
        return g.add("Add", x, g.add("ConstantOfShape", g.join(*sizes), value=torch.tensor([0.5])))
    return g.add("Expand", g.add_with(18, "ReduceMean", x, {"axes": g.axes(x)}), g.join(*sizes))


@step
def rearranging(g, x):
    axis = g.axes(x, 1)[0]
    match g.between(0, 4):
        case 0:
            return g.add("Transpose", x, perm=g.random.sample(range(g.rank(x)), g.rank(x)))
        case 1:
            return g.add("Concat", x, g.pick(x, *g.values), axis=axis)
        case 2:
            return g.add(
                "Gather", x, torch.randint(-g.size(x, axis), g.size(x, axis), g.pick((), (2,), (1, 2))), axis=axis
            )
        case 3 if g.opset >= 13:
            half = g.add("Div", g.length(x, axis), [2])
            return g.add("Split", x, g.join(half, g.add("Sub", g.length(x, axis), half)), axis=axis, outputs=2)
    return g.add_with(13, g.pick("Squeeze", "Unsqueeze"), x, {"axes": [axis]})


@step
def size_arithmetic(g, x):
    size = g.length(x, g.between(0, 4))
    for _ in range(g.between(1, 3)):
        operator = g.pick("Add", "Sub", "Mul", "Div", *["Mod"] * (g.opset >= 10), *["Min", "Max"] * (g.opset >= 12))
        size = g.add(operator, size, g.pick([2], [3], [-2], [5], None) or g.length(x, g.between(0, 4)))
    if g.chance(0.3):
        real = g.add("Mul", g.add("Cast", size, to=onnx.TensorProto.FLOAT), g.pick(0.5, 1.25, 0.7))
        size = g.add("Cast", g.add(g.pick("Floor", "Ceil", "Identity"), real), to=onnx.TensorProto.INT64)
    if g.opset < 11 or g.chance():
        return size
    return g.add("Range", g.pick(0, 4), g.add_with(13, "Squeeze", size, {"axes": [0]}), g.pick(1, 2, -1))
