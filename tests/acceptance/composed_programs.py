"""Makes the random programs of compose.py, each from its seed alone."""

import dataclasses
import random
import re

import torch
import torch.nn.functional as F

SIZES = ({"n": 7, "m": 9}, {"n": 12, "m": 5}, {"n": 2, "m": 3}, {"n": 1, "m": 4}, {"n": 3, "m": 1}, {"n": 1, "m": 1})
SHAPES = ("n m", "n m", "n 4", "m", "n", "n 1", "2 n m", "n m 4", "n 2 m", "n n", "4 4", "m 4", "", "n 2 m 4")
STATE_SHAPES = ("4", "4 4", "", "1", "2 4")
DTYPES = [
    "float32",
    "float32",
    "float32",
    "float32",
    "float64",
    "float16",
    "int64",
    "int64",
    "int32",
    "int16",
    "int8",
    "uint8",
    "bool",
]
MOST_ELEMENTS = 6000

# x, y, z: tensors; w: a tensor that shares no memory with x; a, b: axes; i: an index; k: a number; p: a small
# count; q: a padding; t: a dtype; s: an expression of sizes; c: a slice; d: True or False.
VIEWS = """
    {x}[{i}] ; {x}[..., {i}] ; {x}[{c}] ; {x}[..., {c}] ; {x}[:, {c}] ; {x}[{c}, {c}] ; {x}[{c}, None, {i}] ; {x}[None]
    {x}[..., None] ; {x}.transpose({a}, {b}) ; {x}.movedim({a}, {b}) ; {x}.diagonal({i}, {a}, {b}) ; {x}.mT
    {x}.narrow({a}, {i}, 1) ; {x}.view(-1) ; {x}.reshape(-1) ; {x}.flatten(-2) ; {x}.flatten(0, 1) ; {x}.unsqueeze({a})
    {x}.reshape({x}.size({a}), -1) ; {x}.reshape(-1, {x}.size({a})) ; {x}.unflatten({a}, (2, -1)) ; {x}.expand_as({y})
    {x}.split([1, {x}.size({a}) - 1], {a})[{d}] ; {x}.chunk(2, {a})[{d}] ; {x}.tensor_split({p}, {a})[-1]
    {x}.tensor_split([{i}, {i}], {a})[1] ; {x}.unfold({a}, {p}, {p}) ; {x}.detach() ; {x}.contiguous()
    {x}[None].expand({p}, *{x}.shape) ; {x}[:2] ; {x}[..., -2:] ; {x}.select({a}, {x}.size({a}) // 2)
    {x}.reshape_as({y})
"""
FORMULAS = """
    {x} + {y} ; {x} - {y} ; {x} * {y} ; torch.add({x}, {y}, alpha={i}) ; {x} * {k} ; {k} - {x} ; {x} + {k} ; {x} / 2
    -{x} ; {x} + ({s}) ; {x} * ({s}) ; {x}.abs() ; {x}.relu() ; {x} ** 2 ; torch.maximum({x}, {y})
    torch.minimum({x}, {y}) ; {x}.clamp({k}, {k}) ; {x}.clamp(min={k}) ; {x}.clamp(max={s}) ; F.relu6({x})
    F.hardtanh({x}) ; {x}.float() ; {x}.double() ; {x}.sum({a}) ; {x}.sum() ; {x}.sum(({a}, {b}), keepdim={d})
    {x}.amax({a}, keepdim={d}) ; {x}.min({a}).values ; {x}.max() ; {x}.cumsum({a}) ; {x}.cummax({a}).values
    {x}.diff(dim={a}) ; {x}.sort({a}, descending={d}).values ; {x}.topk(1, {a}).values ; torch.cat([{x}, {y}], {a})
    torch.cat([{x}, {y}, {x}], {a}) ; torch.stack([{x}, {y}], {a}) ; {x}.clone() ; {x}.flip({a}) ; {x}.roll({i}, {a})
    {x}.roll({s}, {a}) ; {x}.repeat_interleave({p}, {a}) ; {x}.repeat({p}, *[1] * {x}.dim()) ; {x}.tile({p})
    {x}.tril({i}) ; {x}.triu({i}) ; {x}[[0, -1, 0]] ; {x}[..., [-1, 0]] ; {x}[[0, -1], ..., [-1, 0]]
    {x}[torch.arange({x}.size(0)) // 2] ; F.pad({x}, ({q}, {q})) ; F.pad({x}, ({q}, {q}, {q}, {q}), value={k})
    F.pad({x}, (0, -{x}.size(-1) % {p})) ; F.pad({x}, ({s}, 0)) ; F.pad({x}, ({q}, {q}), "replicate")
    F.pad({x}, ({q}, {q}), "reflect") ; F.pad({x}, ({q}, {q}), "circular") ; {x} @ {y} ; {x} @ {y}.mT ; {x}.mT @ {y}
    {x} @ {y} + {z} ; ({x} * {k}) @ {y} ; F.linear({x}, {y}) ; F.linear({x}, {y}, {z})
    {x}.mT @ {x}[..., 0].flatten()[: {x}.size(-2)] ; {x} @ {x}.flatten()[: {x}.size(-1)]
    {x}.flatten()[: {x}.size(-2)] @ {x} ; torch.einsum("...i,...i->...", {x}, {y})
    torch.outer({x}.flatten()[:3], {y}.flatten()) ; torch.addcmul({x}, {y}, {z}, value={i}) ; {x}.new_ones({y}.shape)
    torch.full_like({x}, {k}) ; torch.zeros_like({x}, dtype={t}) ; torch.full(({x}.size({a}),), {s})
    torch.arange({x}.size({a})) ; torch.arange({s}, {s}, {p}) ; torch.arange({x}.size({a}) - 1, -1, -1)
    torch.eye({x}.size({a})) ; torch.tensor({k}) ; torch.tensor([{k}]) ; torch.scalar_tensor({s})
    F.max_pool1d({x}, 2, {p}, ceil_mode={d})
    torch.cond({y}.size({a}) > 4, lambda u: u * 2, lambda u: u.flip(0) + u, ({x}.contiguous().clone(),))
"""
STEPS = """
    {x} > {y} ; {x} <= {k} ; {x} == {y} ; {x} != {k} ; {x} < ({s}) ; {x}.to({t}) ; {x}.to({t}) ; {x}.type_as({y})
    {x}.sign() ; torch.where({z} > 0, {x}, {y}) ; torch.where({x} > 0, {k}, {y}) ; torch.where({x} != 0, {k}, {k})
    {x}.masked_fill({y} < 0, {k}) ; {x} // {k} ; {x} % {k} ; {x}.fmod({k}) ; {x}.div({k}, rounding_mode="trunc")
    {x} // ({y}.abs() + 1) ; {x} % {y}.size({a}) ; {x}.floor() ; {x}.round() ; {x}.trunc() ; {x} & {y} ; {x} | {y}
    {x} ^ {i} ; ~{x} ; {x} << 1 ; {x} >> 1 ; {x}.logical_and({y}) ; {x}.any({a}) ; {x}.all({a}, keepdim={d})
    {x}.argmax({a}) ; {x}.argmin() ; {x}.count_nonzero({a}) ; {x}.sum({a}, dtype={t})
    {x}.argsort(dim={a}, descending={d}, stable=True) ; {x}.gather({a}, {y}.long() % {x}.size({a}))
    {x}[{y}.long() % {x}.size(0)] ; {x}[:, {y}.long().clamp(-1, 0)]
    {x}.index_select({a}, {y}.long().flatten() % {x}.size({a})) ; {x}[{x} > 0].sum() ; {x}[{y} > 0]
    {x}.scatter_add({a}, {y}.long() % {x}.size({a}), {x}) ; {x}.scatter({a}, {y}.long() % {x}.size({a}), {k})
    {x}.nonzero() ; F.one_hot({x}.long() % 3, 3) ; {x} + {y}.long().sum().item() ; torch.isin({x}, {y})
    torch.cond({y}.sum() > 0, lambda u, v: u+v, lambda u, v: u*v, ({x}.contiguous().clone(), {z}.contiguous().clone()))
    torch.cond({y}.max() > 2, lambda u: u.cumsum(0), lambda u: u.sum(0) + u * u.size(0), ({x}.contiguous().clone(),))
"""
ROUNDED = """
    {x}.mean({a}, keepdim={d}) ; {x}.softmax({a}) ; {x}.log_softmax({a}) ; {x}.sigmoid() ; {x}.tanh() ; F.silu({x})
    {x} / ({s}) ; F.layer_norm({x}, {x}.shape[-1:], eps=0.1) ; F.rms_norm({x}, {x}.shape[-1:], eps=0.1)
    F.normalize({x}, dim={a}, eps=0.1) ; F.group_norm({x}, 1, eps=0.1) ; {x}.norm(dim={a}) ; {x}.norm(1, {a})
    {x}.var({a}, correction=0) ; {x}.logsumexp({a}) ; {x} / ({y}.abs() + 1) ; {x} * {x}.size({a}) ** -0.5
    {x} * torch.rsqrt({x}.pow(2).mean({a}, keepdim=True) + 0.5) ; {x} / {k} ; {x} * ({x}.size({a}) / {y}.size({b}))
    F.avg_pool1d({x}, 2, {p}, 1) ; F.adaptive_avg_pool1d({x}, {p}) ; {x}.abs().sqrt()
    F.scaled_dot_product_attention({x}, {y}, {y}, is_causal={d}) ; F.interpolate({x}, scale_factor=1.5, mode="linear")
    torch.linspace(0, 1, {x}.size({a})) ; F.leaky_relu({x}) ; ({x} - {x}.mean({a}, keepdim=True)) * {y}
"""
WRITES = """
    {x}.add_({w}) ; {x}.sub_({k}) ; {x}.mul_({w}) ; {x}.copy_({w}) ; {x}.fill_({k}) ; {x}.zero_() ; {x}.neg_()
    {x}.relu_() ; {x}.clamp_(-1, 2) ; {x}.masked_fill_({w} > 0, {k}) ; {x}.triu_({i}) ; {x}.cumsum_({a})
    {x}[{i}] = {w} ; {x}[{c}] = {k} ; {x}[..., {c}] += 1 ; {x}[..., {c}] = {w}[..., {c}] ; {x}[:, {i}] *= {k}
    {x}[..., [-1]] = {k} ; {x}[{x} > 0] = {k} ; {x}[{c}] = {s} ; {x}[{w} > 0] += 1 ; {x}[1:] = {x}[:-1].clone()
    {x}[[0], {c}] = {k} ; {x}.diagonal({i}, {a}, {b}).fill_({k}) ; {x}.index_fill_({a}, torch.tensor([0]), {k})
    {x}.index_add_(0, torch.tensor([0, 0]), {w}[:2]) ; torch.mul({w}.expand_as({x}), 2, out={x})
    {x}.index_put_(({w}.long() % {x}.size(0),), {x}.new_ones(()), accumulate=True)
    {x}.transpose({a}, {b})[{c}].mul_(2)
"""
GROUPS = {
    "view": (VIEWS, 25),
    "formula": (FORMULAS, 33),
    "step": (STEPS, 18),
    "rounded": (ROUNDED, 9),
    "write": (WRITES, 15),
}
SIZE_FORMS = """
    {n} ; {n} - 1 ; {n} // 2 ; ({n} + 1) // 2 ; {n} % 3 ; {n} - {m} ; -{n} // 2 ; 2 * {n} - 5 ; ({n} - 6) // 4
    ({n} - {m}) % 3 ; torch.sym_min({n}, {m}) ; torch.sym_max({n} - 4, 1) ; {n} * {m} // 4 ; torch.sym_int({n} * 0.6)
    3 - {n}
"""


def forms(text):
    return [form.strip() for form in re.split(r"[;\n]", text) if form.strip()]


@dataclasses.dataclass(frozen=True)
class Program:
    seed: int
    tensors: tuple  # name, shape, dtype, and "input", "parameter" or "buffer"
    statements: tuple
    outputs: tuple
    decomposed: bool = False
    flags: tuple = ()

    def named(self, kind):
        return [spec for spec in self.tensors if spec[3] == kind]

    def values(self, sizes):
        """Each tensor's data depends on its name alone, so that shrinking leaves it as it is."""
        made = {}
        for name, shape, dtype, _ in self.tensors:
            source = torch.Generator().manual_seed(self.seed * 100 + int(name[1:]))
            x = torch.randint(-5, 6, [sizes.get(size) or int(size) for size in shape.split()], generator=source)
            made[name] = (x > 0 if dtype == "bool" else x / 2 if "float" in dtype else x).to(getattr(torch, dtype))
        return made

    def inputs(self, sizes):
        values = self.values(sizes)
        return tuple(values[spec[0]] for spec in self.named("input"))

    def source(self):
        lines = [f"def forward(self, {', '.join(spec[0] for spec in self.named('input'))}):"]
        lines += [f"{name} = self.{name}" for name, _, _, kind in self.tensors if kind != "input"]
        return "\n    ".join([*lines, *self.statements, f"return [{', '.join(self.outputs)}]"])

    def module(self):
        scope = {"torch": torch, "F": F, "__name__": __name__}
        exec(self.source(), scope)
        module, values = type("Composed", (torch.nn.Module,), {"forward": scope["forward"]})(), self.values(SIZES[0])
        for name, *_ in self.named("parameter"):
            module.register_parameter(name, torch.nn.Parameter(values[name], requires_grad=False))
        for name, *_ in self.named("buffer"):
            module.register_buffer(name, values[name])
        return module

    def __str__(self):
        tensors = "; ".join(f"{name}: {kind} {dtype}[{shape}]" for name, shape, dtype, kind in self.tensors)
        return f"# {tensors}\n# decomposed={self.decomposed} flags={' '.join(self.flags)}\n{self.source()}"


# Making programs


def memory(x):
    return x.untyped_storage()._cdata


def overlaps_itself(x):
    places = torch.arange(x.untyped_storage().nbytes() + 1).as_strided(x.shape, x.stride(), x.storage_offset())
    return places.unique().numel() < x.numel()


def is_tame(x, is_rounded):
    """Whether every runtime computes x exactly, or at least to float32's precision if it is rounded."""
    if not isinstance(x, torch.Tensor) or x.numel() > MOST_ELEMENTS or x.dim() > 5:
        return False
    if is_rounded:
        return x.dtype in (torch.float32, torch.float64) and bool((x.abs() <= 100).all())
    largest = 32 if x.dtype == torch.float16 else 1024
    return bool(((x.double().abs() <= largest) & ((x.double() * 8).frac() == 0)).all())


def fill(form, rng, names, target, others):
    def size():
        n, m = (f"{rng.choice(names)}.size({rng.choice((0, -1))})" for _ in range(2))
        return rng.choice(forms(SIZE_FORMS)).format(n=n, m=m)

    def bound():
        return rng.choice(("", "", "", "1", "2", "-1", "-2", "-3", "5", "-20", "20", size(), size()))

    makers = {
        "x": lambda: target,
        "a": lambda: rng.choice((0, 0, 1, -1, -1, -2, 2)),
        "i": lambda: rng.choice((0, 0, 1, -1, -1, -2, 2)),
        "k": lambda: rng.choice((0, 1, 2, 3, -1, -2, -3, 0.5, -1.5, 2.0, 1.0, True)),
        "p": lambda: rng.choice((1, 2, 2, 3)),
        "q": lambda: rng.choice((0, 0, 1, 1, 2, -1)),
        "t": lambda: "torch." + rng.choice(DTYPES),
        "d": lambda: rng.random() < 0.5,
        "c": lambda: f"{bound()}:{bound()}{rng.choice(('', '', '', ':2', ':3'))}",
        "s": size,
        "w": lambda: rng.choice(others or [f"{target}.clone()"]),
    }
    makers |= {"y": lambda: rng.choice(names), "z": lambda: rng.choice(names), "b": makers["a"]}
    kept = {letter: makers[letter]() for letter in "xyzwab"}  # the others are drawn anew at each place
    return re.sub(r"\{(\w)\}", lambda found: str(kept[found[1]] if found[1] in kept else makers[found[1]]()), form)


class EagerTorch:
    """torch, with a cond that does not compile."""

    def __getattr__(self, name):
        return getattr(torch, name)

    def cond(self, is_true, if_true, if_false, operands):
        results = if_true(*operands), if_false(*operands)
        assert results[0].dtype == results[1].dtype and results[0].shape == results[1].shape
        return results[not is_true]


def trace(program, statements, sizes):
    values = program.values(sizes)
    exec("\n".join(statements), {"torch": EagerTorch(), "F": F}, values)
    return values


def generate(seed):
    rng = random.Random(seed)
    kinds = ["input"] * rng.randint(1, 3) + rng.sample(("parameter", "parameter", "buffer"), rng.randint(0, 2))
    usual = rng.choice(DTYPES)
    tensors = tuple(
        (
            f"v{index}",
            rng.choice(SHAPES if kind == "input" else STATE_SHAPES),
            rng.choice((usual, rng.choice(DTYPES))),
            kind,
        )
        for index, kind in enumerate(kinds)
    )
    flags = rng.choice(((), (), (), ("--opset", str(rng.choice((13, 14, 17, 21, 23)))), ("--fold-limit", "0")))
    program = Program(seed, tensors, (), (), rng.random() < 0.15, flags)
    length, statements, rounded, unread = rng.randint(5, 25), [], set(), set()
    states = [program.values(sizes) for sizes in SIZES]
    for _ in range(length * 30):
        values, names = states[0], list(states[0])
        group = rng.choices(list(GROUPS), [weight for _, weight in GROUPS.values()])[0]
        target, result = rng.choice(names[-3:] if rng.random() < 0.6 else names), f"v{len(names)}"
        others = [name for name in names if memory(values[name]) != memory(values[target])]
        text = fill(rng.choice(forms(GROUPS[group][0])), rng, names, target, others)
        read = set(re.findall(r"\bv\d+\b(?!\.s(?:ize|hape))", text))
        is_rounded = group == "rounded" or bool(read & rounded)
        if is_rounded and group in ("step", "write"):
            continue
        if group == "write":
            weights = [memory(values[spec[0]]) for spec in program.named("parameter")]
            if memory(values[target]) in weights or overlaps_itself(values[target]):
                continue
        statement = text if group == "write" else f"{result} = {text}"
        after = []
        for sizes, state in zip(SIZES, states, strict=False):
            try:
                if group == "write":
                    state = state and trace(program, [*statements, statement], sizes)
                elif state:
                    exec(statement, {"torch": EagerTorch(), "F": F}, state := dict(state))
                after.append(state if is_tame(state[target if group == "write" else result], is_rounded) else False)
            except Exception:  # noqa: BLE001 - the operator does not take these operands
                after.append(None)
            if not after[0]:
                break
        lost = sum(bool(old) and not new for old, new in zip(states, after, strict=False))
        if not after[0] or not after[1] or False in after or (lost and rng.random() < 0.9):
            continue
        if group != "write" and not after[0][result].numel() and rng.random() < 0.85:
            continue
        states, statements = after, [*statements, statement]
        unread = unread | {target} if group == "write" else unread - read | {result}
        rounded |= {result} if is_rounded else set()
        if len(statements) == length:
            break
    # Most values stay inside, since a runtime fuses only what is no output.
    outputs = tuple(name for name in states[0] if name in unread or rng.random() < 0.15)
    return dataclasses.replace(program, statements=tuple(statements), outputs=outputs)
