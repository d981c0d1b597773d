"""Past a limit, each command refuses within 1 GiB and 10 seconds of processor time, and names the limit."""

import base64
import functools
import io
import json
import os
import resource
import shutil
import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from importing import graph, model, node, parse, value
from support import INVALID, ROOT, TOOL, command
from test_any_file import OLD, zipped
from test_damaged import GRAPH, WEIGHTS
from test_import_damaged import doubling, with_functions
from test_import_reading import external, holder
from test_text import LINEAR

SAMPLE = ROOT / "examples/tiny.pt2"
VERIFY = "verify bad bad --python false"
READERS = ["inspect bad", "diff bad bad", VERIFY] if "PT2BRIDGE_FULL" in os.environ else []  # they share the readers
ARCHIVE_READERS = [*READERS, "export bad -o out", "upgrade bad -o out"]
ONNX_READERS = [*READERS, "import bad -o out"]
PRINT, RULES = "print bad", "export sample --rules bad -o out"


@functools.cache
def has_sanitizer():
    return b"__asan_init" in TOOL.read_bytes()


def cap():
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**30, 2**30))
    if not has_sanitizer():  # ASan reserves terabytes
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))


def assert_refused(data, limit, lines):
    Path("bad").write_bytes(data.SerializeToString() if isinstance(data, onnx.ModelProto) else data)
    shutil.copy(SAMPLE, "sample")
    options = os.environ.get("ASAN_OPTIONS", "") + ":hard_rss_limit_mb=1024:max_allocation_size_mb=1024"
    for line in lines:
        done = command(*line.split(), preexec_fn=cap, env=os.environ | {"ASAN_OPTIONS": options})
        assert (done.returncode, limit in done.stderr) == (INVALID, True), (line, done.stderr)


def bomb(entries, name, mebibytes, start=b""):
    """A zip file in which `name` is `start` and then that many zeros. Its CRC is wrong, which shows only at the end."""
    packer = zlib.compressobj(wbits=-15)
    head, block = (packer.compress(part) + packer.flush(zlib.Z_FULL_FLUSH) for part in (start, bytes(2**20)))
    with zipfile.ZipFile("bomb", "w") as archive:
        for other, content in (entries | {name: head + block * mebibytes + packer.flush()}).items():
            archive.writestr(other, content)
        archive.getinfo(name).compress_type = zipfile.ZIP_DEFLATED
        archive.getinfo(name).file_size = len(start) + mebibytes * 2**20
    return Path("bomb").read_bytes()


@pytest.fixture
def entries():
    with zipfile.ZipFile(SAMPLE) as archive:
        return {name.split("/", 1)[1]: archive.read(name) for name in archive.namelist()}


@pytest.mark.parametrize("name", [GRAPH, WEIGHTS, "data/weights/weight_0"])
@pytest.mark.parametrize("mebibytes", [500, pytest.param(10_000, marks=pytest.mark.full)])
def test_an_entry_that_inflates_without_end(entries, name, mebibytes):
    assert_refused(bomb(entries, name, mebibytes), "limit of 100 times its size", [*ARCHIVE_READERS, PRINT])


def test_other_entries_that_inflate_without_end(entries):
    assert_refused(bomb(entries, "extra/notes", 5000), "limit of 100 times", ["upgrade bad -o out", PRINT])
    with zipfile.ZipFile(OLD) as archive:
        old = {name: archive.read(name) for name in archive.namelist()}
    assert_refused(bomb(old, "serialized_state_dict.pt", 5000), "limit of 100 times", ARCHIVE_READERS)
    inner = old | {"serialized_state_dict.pt": bomb({}, "archive/data.pkl", 100)}
    assert_refused(zipped(inner, ""), "limit of 8388608", ARCHIVE_READERS)


def test_zip_files_within_an_archive_share_its_limit():
    with zipfile.ZipFile(OLD) as archive:
        old = {name: archive.read(name) for name in archive.namelist()}
    old["serialized_state_dict.pt"] = bomb({"archive/padding": bytes(200 * 2**20)}, "archive/data.pkl", 150)
    assert_refused(zipped(old, "", zipfile.ZIP_DEFLATED), "limit of 100 times", ARCHIVE_READERS)


def test_an_archive_that_is_read_twice_is_counted_once(entries):
    entries["data/weights/weight_0"] += bytes(200 * 2**20)
    Path("zeros.pt2").write_bytes(zipped(entries, compression=zipfile.ZIP_DEFLATED))
    assert json.loads(command("inspect", "zeros.pt2", "--json").stdout)["unsupported"] == []
    assert command("diff", "zeros.pt2", "zeros.pt2").returncode == 0


def test_an_entry_is_read_no_further_than_it_says(entries):
    data = bomb(entries, GRAPH, 2000).replace(struct.pack("<I", 2000 * 2**20), struct.pack("<I", 2000))
    assert_refused(data, "models/model.json is damaged", ["export bad -o out"])


def with_weight(entries, sizes):
    table = json.loads(entries[WEIGHTS])
    meta = next(iter(table["config"].values()))["tensor_meta"]
    meta.update(sizes=[{"as_int": size} for size in sizes], strides=[{"as_int": 0}] * len(sizes))
    return zipped(entries | {WEIGHTS: json.dumps(table).encode()})


@pytest.mark.parametrize(
    ("sizes", "limit"),
    [
        ([1] * 1000, "limits of 0 to 64"),
        ([2**62, 2**62], f"limit of {2**48} bytes"),
        ([2**64], "limit of 2^63 - 1"),
        ([2**20, 2**20], "limit of 16 times their stored size"),
    ],
)
def test_huge_weights_in_an_archive(entries, sizes, limit):
    assert_refused(with_weight(entries, sizes), limit, [*ARCHIVE_READERS, PRINT])


def test_deep_json_and_size_expressions(entries):
    deep = b'{"deep": ' + b"[" * 10**6 + b"]" * 10**6 + b"," + entries[GRAPH][1:]
    assert_refused(zipped(entries | {GRAPH: deep}), "limit of 512 levels", [*ARCHIVE_READERS, PRINT])
    nested = entries[GRAPH].replace(b"Symbol(", b"Add(" * 10**5 + b"Symbol(")
    assert_refused(zipped(entries | {GRAPH: nested}), "limit of 200 levels", [*ARCHIVE_READERS, PRINT])


LONG_CHAINS = {
    "factors": "s0*" * 9000,
    "terms": "".join(f"s0//{divisor} + " for divisor in range(2, 4900)),
    "short steps on a long product": "(((s0**8)**8)**8)**8" + " * 2 // 2" * 9000 + " * ",
}


@pytest.mark.parametrize("chain", LONG_CHAINS.values(), ids=LONG_CHAINS)
def test_long_chains_of_size_arithmetic(chain):
    text = LINEAR.replace("Float(s0, 2) = aten", f"Float({chain}s0, 2) = aten")
    assert_refused(text.encode(), "limit of 4194304 steps", ["parse bad -o out.onnx"])


def test_a_sum_of_a_thousand_sizes_is_within_the_limit():
    inputs = ", ".join(f"float[n{i}] x{i}" for i in range(1000))
    names = ", ".join(f"x{i}" for i in range(1000))
    onnx.save(parse(f"g ({inputs}) => (float[?] y) {{ y = Concat<axis=0>({names}) }}"), "joined.onnx")
    for line in "import joined.onnx -o joined.pt2", "export joined.pt2 -o back.onnx":
        done = command(*line.split(), preexec_fn=cap)
        assert done.returncode == 0, done.stderr


def test_a_cycle_in_an_archive(entries):
    program = json.loads(entries[GRAPH])
    first = program["graph_module"]["graph"]["nodes"][0]
    first["inputs"][0]["arg"] = first["outputs"][0]
    name = first["outputs"][0]["as_tensor"]["name"]
    assert_refused(zipped(entries | {GRAPH: json.dumps(program).encode()}), f"`{name}`", ARCHIVE_READERS)


def nested_messages(levels):
    data = b""
    for tag in b"\x32\x2a\x0a" * levels + b"\x3a":  # attribute, node and graph, each inside the next
        data = bytes([tag, len(data) & 0x7F | 0x80, len(data) >> 7 & 0x7F | 0x80, len(data) >> 14]) + data
    return data


def nested_branches():
    inner = graph([node("Neg", "x", "y")], [], ["y"])
    for _ in range(20):
        inner = graph([node("If", "x", "y", then_branch=inner)], [], ["y"])
    return inner.node


def sized(*sizes):
    return holder(onnx.TensorProto(name="w", data_type=onnx.TensorProto.FLOAT, dims=sizes))


def test_deep_or_huge_models():
    assert_refused(nested_messages(9000), "limit of 100 levels", [*ONNX_READERS, PRINT, RULES])
    assert_refused(model(nested_branches(), [value("x", [1])], ["y"]), "limit of 16 levels", ONNX_READERS)
    assert_refused(sized(2**62, 2**62), f"limit of {2**48} bytes", [*ONNX_READERS, PRINT])
    assert_refused(sized(*[1] * 1000), "limits of 0 to 64", [*ONNX_READERS, PRINT])
    assert_refused(parse("g (float[1] x) => (float[1] y) { y = Neg(a)  a = Neg(y) }"), "its own result", ONNX_READERS)
    with open("data", "wb") as data:
        data.truncate(2**28)
    views = holder(*(external(f"w{i}", 2**26, "data") for i in range(1000)))
    assert_refused(views, "limit of 16 times their stored size", [*ONNX_READERS, PRINT])


ENDLESS = [
    ([[node("f0", "x", "y", domain="local")]], "limit of 64 levels"),
    ([[node("f1", "x", "y", domain="local")], [node("f0", "x", "y", domain="local")]], "limit of 64 levels"),
    ([*doubling(50), [node("Neg", "x", "y")]], "limit of 1048576 nodes"),
    ([nested_branches()], "limit of 16 levels"),
]


@pytest.mark.parametrize(("bodies", "limit"), ENDLESS)
def test_functions_without_end(bodies, limit):
    whole = with_functions(bodies)
    assert_refused(whole, limit, ONNX_READERS)
    relu = onnx.helper.make_function("aten", "relu", ["x"], ["y"], whole.graph.node, whole.opset_import)
    whole.functions.append(relu)
    assert_refused(whole, limit, [RULES])


@pytest.mark.parametrize(
    ("old", "new", "limit"),
    [
        ("%b)", "[" * 10**6, "limit of 64 levels"),
        ("%b)", "%b)" + " block0(): = a::b()" * 10**5, "limit of 64 levels"),
        ("Float(s0, 2) = aten", "Float(" + "(" * 10**5 + "s0" + ")" * 10**5 + ") = aten", "limit of 200 levels"),
        ("Float(s0, 2) = aten", "Float(" + "1, " * 1000 + "1) = aten", "64"),
        ("Float(2) = prim", f"Float({2**62}, {2**62}) = prim", f"limit of {2**48} bytes"),
        ("Float(2) = prim::Constant[value={0.5, -0.5}", f"Float({2**40}) = prim::Constant[value=<Tensor>", str(2**34)),
        ("(%x, %w", "(%y, %w", "%y is not defined"),
        pytest.param("0.5, -0.5", "0," * 5 * 10**6, "limit of 4194304", marks=pytest.mark.full),
    ],
    ids=["lists", "blocks", "size", "rank", "overflow", "random", "cycle", "numbers"],
)
def test_text(old, new, limit):
    assert_refused(LINEAR.replace(old, new).encode(), limit, ["parse bad -o out.onnx --random-tensors"])


def test_writes_through_many_views():
    def written(size, views, last):
        text = f"""# pt2bridge text 1
        graph(%v0 : Float({size})):
          {views}
          %y : Float(1) = aten::relu_(%v{last})
          return (%v0)
        """
        Path("views").write_text(text)
        assert command("parse", "views", "-o", "views.pt2").returncode == 0
        return Path("views.pt2").read_bytes()

    chain = "\n".join(f"%v{i + 1} : Float(1) = aten::alias(%v{i})" for i in range(257))
    assert_refused(written(1, chain, 257), "limit of 256", ["export bad -o out"])
    pieces = ", ".join(f"%v{i + 1} : Float(1)" for i in range(4097)) + " = aten::split(%v0, 1)"
    assert_refused(written(4097, pieces, 1), "limit of 4096 pieces", ["export bad -o out"])


def array_header(shape):
    text = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}".encode()
    return np.lib.format.magic(1, 0) + struct.pack("<H", len(text)) + text


def test_arrays():
    onnx.save(parse("g (float[n] x) => (float[n] y) { y = Neg(x) }"), "model")
    given = ["verify model model --inputs bad --python false"]
    assert_refused(bomb({}, "x.npy", 4000, array_header((1000 * 2**20,))), "limit of 100 times", given)
    assert_refused(bomb({}, "pt2bridge_recording.npy", 4000), "limit of 100 times", ["verify bad model"])
    assert_refused(zipped({"x.npy": array_header((1,) * 1000)}, ""), "limit of 64 axes", given)
    assert_refused(zipped({"x.npy": array_header((2**62, 2**62, 0))}, ""), f"limit of {2**48} bytes", given)
    huge = parse(f"g (float[{2**40}] x) => (float[n] y) {{ y = Neg(x) }}")
    assert_refused(huge, f"limit of {2**32} bytes", [VERIFY])


def test_many_constants_in_a_graph_of_the_oldest_layout_fit_in_memory():
    """Each is a zip file of its own."""
    with zipfile.ZipFile(ROOT / "tests/acceptance/archives/torch-2.1/cond.pt2") as old:
        entries = {name: old.read(name) for name in old.namelist()}
    program = json.loads(entries["serialized_exported_program.json"])
    torch.save(torch.ones(1), constant := io.BytesIO())
    encoded = base64.b64encode(constant.getvalue()).decode()
    program["graph_module"]["graph"]["constants"] |= {f"extra_{i}": encoded for i in range(5000)}
    with zipfile.ZipFile("old.pt2", "w") as archive:
        for name, content in (entries | {"serialized_exported_program.json": json.dumps(program)}).items():
            archive.writestr(name, content)
    done = command("upgrade", "old.pt2", "-o", "new.pt2", preexec_fn=cap)
    assert (done.returncode, done.stderr) == (0, "")
