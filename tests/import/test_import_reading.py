"""The forms that ONNX models come in, the flags that give their sizes, and the container that import writes."""

import os
import resource
import struct
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from importing import assert_same_answers, convert, failure, model, node, parse, proto, refusal, saved, value
from support import INVALID, ONNX_TYPES, SYSTEM, USAGE, command, to_tensor

EXTERNAL = onnx.TensorProto.EXTERNAL


def holder(*tensors):
    """A model that does nothing with its initializers."""
    whole = parse("g (float[1] x) => (float[1] y) { y = Neg(x) }")
    whole.graph.initializer.extend(tensors)
    return whole


def bits(tensor):
    return tensor.dtype, tensor.shape, proto("", tensor).raw_data


def external(name, count, location, **places):
    tensor = onnx.TensorProto(name=name, data_type=onnx.TensorProto.FLOAT, dims=[count], data_location=EXTERNAL)
    for key, text in {"location": location, **places}.items():
        tensor.external_data.add(key=key, value=str(text))
    return tensor


def test_typed_and_raw_data_give_the_same_bits():
    tensors = []
    for dtype, number in ONNX_TYPES.items():
        for count in (0, 3, 20_000):
            numbers = (torch.rand(count) * 200 - (100 if dtype.is_signed else 0)).to(dtype)
            raw = proto(f"raw_{number}_{count}", numbers)
            array = onnx.numpy_helper.to_array(raw)
            tensors += [raw, onnx.helper.make_tensor(f"typed_{number}_{count}", number, [count], array)]
    assert not any(tensor.raw_data for tensor in tensors[1::2])
    imported = convert(holder(*tensors))
    assert list(imported.program.state_dict) == [tensor.name for tensor in tensors]
    for tensor in tensors:
        assert bits(imported.program.state_dict[tensor.name]) == bits(to_tensor(tensor)), tensor.name
    assert "uint32 tensors, so it needs PyTorch 2.12" in imported.warnings


def test_a_typed_field_may_come_in_pieces():
    def field(number, payload):
        return bytes([number << 3 | 2, len(payload)]) + payload

    head = onnx.TensorProto(name="w", data_type=onnx.TensorProto.FLOAT, dims=[3]).SerializeToString()
    tensor = head + field(4, struct.pack("<2f", 1, 2)) + b"\x25" + struct.pack("<f", 3)
    path = saved(holder())
    path.write_bytes(path.read_bytes() + field(7, field(5, tensor)))
    assert convert(path).program.state_dict["w"].tolist() == [1, 2, 3]


@pytest.mark.parametrize("data", [{"float_data": [1]}, {"raw_data": bytes(12)}, {"int32_data": [1, 2]}, {}])
def test_data_must_fit_its_shape(data):
    assert "`w` has" in failure(INVALID, holder(onnx.TensorProto(name="w", data_type=1, dims=[2], **data)))


def test_external_data_with_offsets():
    path = saved(holder(external("a", 2, "sub/data", offset=4, length=8), external("b", 3, "./sub/data")))
    (path.parent / "sub").mkdir()
    np.arange(4, dtype=np.float32).tofile(path.parent / "sub/data")
    assert {key: w.tolist() for key, w in convert(path).program.state_dict.items()} == {"a": [1, 2], "b": [0, 1, 2]}
    assert "would replace" in command("import", path, "-o", path.parent / "sub/data").stderr


def test_more_external_files_than_may_be_open():
    path = saved(holder(*(external(f"w{i}", 1, f"w{i}") for i in range(100))))
    for i in range(100):
        (path.parent / f"w{i}").write_bytes(struct.pack("<f", i))
    few = lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))  # noqa: E731
    assert command("import", path, "-o", "many.pt2", preexec_fn=few).returncode == 0
    assert [w.item() for w in torch.export.load("many.pt2").state_dict.values()] == list(range(100))


def test_external_data_in_a_download_cache():
    Path("blobs").mkdir()
    Path("snapshot").mkdir()
    Path("blobs/1f").write_bytes(holder(external("w", 1, "model.onnx_data")).SerializeToString())
    Path("blobs/2e").write_bytes(struct.pack("<f", 7))
    Path("snapshot/model.onnx").symlink_to("../blobs/1f")
    Path("snapshot/model.onnx_data").symlink_to("../blobs/2e")
    assert convert(Path("snapshot/model.onnx")).program.state_dict["w"].item() == 7


def test_external_data_that_cannot_be_used(tmp_path):
    (tmp_path / "private").write_bytes(bytes(8))
    for location, places, status, words in [
        ("../private", {}, INVALID, "outside the model's folder"),
        (tmp_path / "private", {}, INVALID, "outside the model's folder"),
        ("link", {}, INVALID, "leads outside"),
        ("up/private", {}, INVALID, "leads outside"),
        ("absent", {}, INVALID, "absent, which is missing"),
        ("", {}, INVALID, "no location"),
        ("data", {"offset": 4}, INVALID, "cut short"),
        ("data", {"offset": 2**63 - 1}, INVALID, "cut short"),
        ("data", {"offset": -4}, INVALID, "bad offset"),
        ("data", {"length": 4}, INVALID, "another length"),
        ("pipe", {}, SYSTEM, "not a regular file"),
    ]:
        path = saved(holder(external("w", 2, location, **places)))
        (path.parent / "data").write_bytes(bytes(8))
        (path.parent / "link").symlink_to("../private")
        (path.parent / "up").symlink_to("..")
        os.mkfifo(path.parent / "pipe")
        assert words in failure(status, path), location


FUNCTIONS = """
<ir_version: 10, opset_import: ["" : 18, "local" : 1]>
g (float[n, 3] x, bool c) => (float[n, 3] a, float[n, 3] b, float[n, 3] d, float[n, 3] e) {
    a = local.Twice<slope = 0.5>(x)
    b = local.Twice(a)
    d = local.Leak:steep(x)
    e = local.Either<gain = float {3}>(x, c)
}
<domain: "local", opset_import: ["" : 18, "local" : 1]>
Twice<slope: float = 0.25>(x) => (a) { b = local.Leak<alpha = @slope>(x)  a = local.Leak(b) }
<domain: "local", opset_import: ["" : 18]>
Leak<alpha>(x) => (a) { a = LeakyRelu<alpha: float = @alpha>(x) }
<domain: "local", overload: "steep", opset_import: ["" : 18]>
Leak(x) => (a) { a = LeakyRelu<alpha = 4.0>(x) }
<domain: "local", opset_import: ["" : 18]>
Either<gain>(x, c, low) => (a) {
    k = Constant<value: tensor = @gain>()
    a = If(c) <then_branch = t () => (float[n, 3] p) { p = Mul(x, k) },
               else_branch = e () => (float[n, 3] q) { q = Clip(x, low, k) }>
}
"""


def test_local_functions():
    imported = convert(FUNCTIONS)
    x, leak = torch.randn(2, 3) * 4, torch.nn.functional.leaky_relu
    a = leak(leak(x, 0.5))
    for choice, e in [(True, x * 3), (False, x.clamp(max=3))]:
        torch.testing.assert_close(imported.run(x, torch.tensor(choice)), [a, leak(leak(a, 0.25)), leak(x, 4), e])
    assert not imported.program.state_dict


def test_unsorted_nodes_initializers_as_inputs_and_stale_types():
    text = """g (float[3] w, float[n, 3] x, bool c) => (int64[7] y, float[n, 3] x, float[3] w) <int32[9, 9] a> {
        y = If(c) <then_branch = t () => (float[n, 3] p) { p = Neg(o)  o = Abs(b) },
                   else_branch = e () => (float[n, 3] q) { q = Identity(a) }>
        b = Mul(a, k)
        a = Add(x, w)
        k = Constant<value_float = 2.0>()
    }"""
    w, x = torch.randn(3), torch.randn(2, 3)
    imported = convert(parse(text, {"w": w}))
    torch.testing.assert_close(imported.run(x, torch.tensor(True)), [-2 * (x + w).abs(), x, w])
    imported.check_types(x, torch.tensor(False))
    assert list(imported.program.state_dict) == ["w"]


def test_graphs_that_make_no_sense():
    for nodes, words in {
        "y = Neg(a)  a = Neg(y)": "depends on its own result",
        "y = Neg(y)": "depends on its own result",
        "y = Neg(z)": "`z` is used, but nothing makes it",
        "y = Neg(x)  y = Abs(x)": "`y` is defined twice",
        "z = Neg(x)": "`y` is used",
        "y = Add(x)": "Add",
        "y = Softmax<axis = 3>(x)": "Softmax",
    }.items():
        assert words in failure(INVALID, f"g (float[2] x) => (float[2] y) {{ {nodes} }}")


def test_files_of_other_kinds():
    for data, words in {
        b"": "empty",
        b"PK\3\4": "zip",
        b"version https://git-lfs.github.com/spec/v1": "git lfs pull",
        b"\x08\x07": "no graph",
        holder().SerializeToString()[:-9]: "cut short",
    }.items():
        Path("other.onnx").write_bytes(data)
        assert words in failure(INVALID, Path("other.onnx"))


def test_all_that_is_unsupported_is_listed_at_once():
    message = refusal("""<ir_version: 10, opset_import: ["" : 18, "com.example" : 1]>
        g (float[2] x, string[1] s, float[] open) => (float[2] y) {
            a = com.example.First(x)  b = com.example.First(a)  y = com.example.Second(b)  z = Relu<odd = 1>(x)
        }""")
    for words in ("First (2 uses) at node a", "Second (1 use)", "`odd`", "string tensors", "--shape open="):
        assert words in message


SIZES = """g (float[batch, ?] x, float[batch, 2] y, float[] z) => (float[] a, float[] b) {
    a = Concat<axis = 1>(x, y)  b = Neg(z)
}"""


def takes(imported, *shapes):
    try:
        imported.run(*map(torch.ones, shapes))
    except RuntimeError:
        return False
    return True


def test_sizes_stay_dynamic_unless_flags_say_otherwise():
    free = convert(SIZES, "--shape", "z=?, -1,k,k")
    assert takes(free, (1, 1), (1, 2), (1, 2, 3, 3))
    assert takes(free, (0, 900), (0, 2), (5, 4, 1, 1))
    assert not takes(free, (3, 1), (4, 2), (1, 2, 3, 3))
    assert not takes(free, (3, 1), (3, 2), (1, 2, 3, 4))

    bound = convert(SIZES, "--shape=z=", "--dim", "batch=3..5", "--shape=x=?,width", "--dim=width=7")
    assert [takes(bound, (n, 7), (n, 2), ()) for n in range(1, 7)] == [False, False, True, True, True, False]
    assert not takes(bound, (3, 6), (3, 2), ())

    open_ended = convert(SIZES, "--shape=z=n", "--dim=n=4..", "--dim=batch=..2")
    assert takes(open_ended, (1, 1), (1, 2), (99,))
    assert not takes(open_ended, (1, 1), (1, 2), (3,))
    assert not takes(open_ended, (3, 1), (3, 2), (4,))


def test_flags_that_do_not_fit():
    for flag, words in {
        "--dim=bach=3": "it has `batch`",
        "--dim=batch": "NAME=N",
        "--dim=batch=5..3": "NAME=N",
        "--dim=batch=-1": "NAME=N",
        "--shape=w=3": "no such input",
        "--shape=x=3": "2 axes",
        "--shape=y=n,3": "fixes axis 1 at 2",
        "--shape=x=[1,3]": "INPUT=SIZES",
        "--shape=x=1x3": "INPUT=SIZES",
        "--weights=file": "--weights",
    }.items():
        assert words in failure(USAGE, SIZES, "--shape=z=1", flag), flag


def test_shape_arithmetic_becomes_sizes():
    text = """g (float[n, m, 4] x) => (float[] y) {
        shape = Shape(x)  n = Gather(shape, first)  m = Gather(shape, second)  twice = Mul(m, two)
        target = Concat<axis = 0>(n, twice, two)  y = Reshape(x, target)
    }"""
    settings = {"first": torch.tensor([0]), "second": torch.tensor([1]), "two": torch.tensor([2])}
    imported = assert_same_answers(parse(text, settings), [[torch.randn(n, m, 4)] for n, m in [(1, 1), (3, 5)]])
    assert set(imported.operators) <= {"sym_size.int", "reshape.default", "clone.default", "_assert_scalar.default"}
    assert not imported.program.state_dict


def assert_sound_zip(path):
    with zipfile.ZipFile(path) as archive, path.open("rb") as file:
        for entry in archive.infolist():
            file.seek(entry.header_offset + 26)
            assert (entry.header_offset + 30 + sum(struct.unpack("<2H", file.read(4)))) % 64 == 0
            assert entry.compress_type == zipfile.ZIP_STORED
        assert archive.testzip() is None


def test_the_archive_is_a_plain_zip_and_always_the_same():
    path = saved(model([node("Add", "x w", "y")], [value("x", ["n", 99])], ["y"], {"w": torch.randn(99)}))
    for zone in ("UTC", "<+14>-14", "EST5EDT,M10.1.0,M4.1.0"):
        assert command("import", path, "-o", "again.pt2", env=os.environ | {"TZ": zone}).returncode == 0
        assert Path("again.pt2").read_bytes() == convert(path).path.read_bytes()
    assert_sound_zip(Path("again.pt2"))
    with zipfile.ZipFile("again.pt2") as archive:
        assert archive.read("model/data/sample_inputs/model.pt") == b""
        assert not [name for name in archive.namelist() if archive.read(name).startswith((b"PK", b"\x80\x02"))]
        assert b'"use_pickle":true' not in Path("again.pt2").read_bytes()


def test_a_failed_write_leaves_the_older_file():
    path = saved(holder(proto("w", torch.ones(100_000))))
    older = path.parent / "older.pt2"
    older.write_text("older")
    small = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))  # noqa: E731
    assert command("import", path, "-o", older, preexec_fn=small, restore_signals=False).returncode == SYSTEM
    assert command("import", path, "-o", path).returncode == USAGE
    assert older.read_text() == "older"
    assert set(path.parent.iterdir()) == {path, older}


@pytest.mark.full
def test_an_archive_and_an_entry_over_4_gib():
    count = (1 << 30) + 5
    path = saved(holder(external("huge", count, "data"), proto("after", torch.arange(3.0))))
    with (path.parent / "data").open("wb") as data:
        data.seek(4 * count - 4)
        data.write(struct.pack("<f", 7))
    imported = convert(path)
    assert_sound_zip(imported.path)
    assert imported.program.state_dict["huge"][-2:].tolist() == [0, 7]
    assert imported.program.state_dict["after"].tolist() == [0, 1, 2]
