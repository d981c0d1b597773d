"""Makes the first corpus of each target: seeds.py TOOL CORPORA FOLDER...

Takes the small models, texts and arrays below the folders, and what TOOL makes of each model.
"""

import hashlib
import io
import json
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

LARGEST = 24_000
MOST_INFLATED = 1 << 20
UNREAD = re.compile(r"sample_inputs|example_inputs|serialization_id")
DTYPES = {b"Float": (b"float32", b"6"), b"Long": (b"int64", b"4"), b"Bool": (b"bool", b"11")}
EXPRESSIONS = ["(s0 + 1) // 2 * s1 % 3 - u0 ** 2", "max(s0, 2) if s1 <= 4 and not u0 != 1 else int(zuf0 / 1.5)"]


def add(corpora, target, data):
    """The first byte chooses the command and its options."""
    digest = hashlib.sha256(data)
    if len(data) <= LARGEST:
        (corpora / target / digest.hexdigest()[:16]).write_bytes(
            data if target == "pickle" else digest.digest()[:1] + data
        )


def entries_of(data, prefix=""):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MOST_INFLATED:
            return  # some tests make files that inflate without end
        for name in archive.namelist():
            content = archive.read(name)
            if content.startswith(b"PK") and not prefix and not UNREAD.search(name):
                yield from entries_of(content, f"{name}!")
            elif not UNREAD.search(name):
                yield prefix + name, content


def bundle(entries):
    return b"".join(b"\n@@%s\n%s" % (name.encode(), content) for name, content in entries)


def deflated(entries):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries:
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return data.getvalue()


def tidy(name, content):
    """The mutator knows one spelling of JSON. Stack traces would only soak up mutations."""
    if not name.endswith(".json"):
        return name, content
    document = json.loads(content, object_hook=lambda record: {k: v for k, v in record.items() if k != "stack_trace"})
    return name, json.dumps(document).encode()


def add_archive(corpora, data, as_zip):
    entries = [tidy(*entry) for entry in entries_of(data)]
    add(corpora, "archive", bundle(entries))
    if as_zip:
        add(corpora, "archive", data)
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            add(corpora, "archive", deflated((name, archive.read(name)) for name in archive.namelist()))
    for name, content in entries:
        if name.endswith(".pkl") or content.startswith(b"\x80\x02"):
            add(corpora, "pickle", content)
        for expression in re.findall(rb'"expr_str": "([^"]*)"', content):
            add(corpora, "expression", expression)


def add_file(corpora, path, as_zip=False):
    data = path.read_bytes()
    if path.suffix == ".pt2":
        add_archive(corpora, data, as_zip)
    elif path.suffix == ".npz":
        for form in (data, deflated(entries_of(data)), *(bundle([entry]) for entry in entries_of(data))):
            add(corpora, "npz", form)
    elif path.name == "rules.onnx":
        add(corpora, "rules", data)
    else:
        add(corpora, "onnx" if path.suffix == ".onnx" else "text", data)


def checkpoints():
    """An index, if any, and after a zero byte a shard."""
    header = {"__metadata__": {"c": "a"}}
    for key, dtype, shape, offsets in ("a", "F32", [2, 3], [0, 24]), ("b", "BF16", [4], [24, 32]):
        header[key] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
    shard = json.dumps(header).encode() + b"\0" + bytes(range(32))
    return [index + b"\0" + shard for index in (b"", b'{"weight_map": {"a": "shard", "b": "shard"}}')]


def as_script(text):
    """Much as TorchScript would print it: no header, prim::Program, overloads or devices."""
    text = re.sub(rb"(?m)^(#| *= prim::(Program|Range)).*\n", b"", text)
    text = re.sub(rb"(aten::\w+)\.\w+", rb"\1", text)
    return re.sub(rb", (device|pin_memory)=(device\(.*?\)|\w+)", b"", text)


def as_folded(text, is_script):
    """With factories in place of the inputs, so that the graph reaches the folding kernels."""
    header = re.search(rb"(?s)graph\((.*?)\):\n", text)
    inputs = re.findall(rb"(%\S+) : (\w+)\(([\d, ]*)\)", header[1]) if header else []
    factories = b"".join(
        b"  %s : %s(%s) = aten::ones([%s], %s)\n"
        % (name, dtype, sizes, sizes, DTYPES.get(dtype, DTYPES[b"Float"])[is_script])
        for name, dtype, sizes in inputs
    )
    return (
        re.sub(rb" *= prim::Program.*\n", b"", text.replace(header[0], b"graph():\n" + factories)) if inputs else text
    )


def add_results(corpora, tool, path, scratch):
    with subprocess.Popen([tool, "print", path, "--tensors"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
        printed = run.stdout.read(LARGEST + 1)
    if len(printed) > LARGEST:
        return  # a small file can stand for large weights
    add(corpora, "text", printed)
    if path.suffix == ".pt2":
        for text in (
            as_script(printed),
            as_folded(printed, False),
            as_script(as_folded(printed, True)),
        ):
            add(corpora, "text", text)
    verb, other = ("export", scratch / "other.onnx") if path.suffix == ".pt2" else ("import", scratch / "other.pt2")
    if subprocess.run([tool, verb, path, "-o", other], capture_output=True, check=False).returncode == 0:
        add_file(corpora, other)


def main(tool, corpora, *folders):
    corpora = Path(corpora)
    for target in ("archive", "checkpoint", "expression", "npz", "onnx", "pickle", "rules", "text"):
        (corpora / target).mkdir(parents=True, exist_ok=True)
    for checkpoint in checkpoints():
        add(corpora, "checkpoint", checkpoint)
    for expression in EXPRESSIONS:
        add(corpora, "expression", expression.encode())
    with tempfile.TemporaryDirectory() as scratch:
        for path in (path for folder in folders for path in sorted(Path(folder).rglob("*"))):
            if (
                path.suffix not in (".pt2", ".onnx", ".ir", ".npz")
                or not path.is_file()
                or path.stat().st_size > 4 * LARGEST
            ):
                continue
            try:
                add_file(corpora, path, as_zip=path.with_suffix(".npz").exists())
            except (zipfile.BadZipFile, ValueError, RecursionError):
                continue  # some tests damage their files
            if path.suffix in (".pt2", ".onnx"):
                add_results(corpora, tool, path, Path(scratch))


if __name__ == "__main__":
    main(*sys.argv[1:])
