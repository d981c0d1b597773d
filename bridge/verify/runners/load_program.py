"""Loads an archive as PyTorch alone would not: without its devices, and without the classes around its tensors.

PyTorch gets a view of the archive in which a few small entries are rewritten. It runs after on_cpu.py.
"""

import importlib
import io
import json
import re
import zipfile
from typing import TYPE_CHECKING, Any, BinaryIO

import torch
from torch.utils import _pytree as pytree

if TYPE_CHECKING:  # the library puts that script before this one
    from on_cpu import move_to_cpu, replace_autocast

PROGRAM = "models/model.json"
WEIGHT_TABLES = ("data/weights/model_weights_config.json", "data/constants/model_constants_config.json")
EXAMPLES = "data/sample_inputs/model.pt"
# PyTorch knows the operators of these namespaces only once their modules are imported.
NAMESPACES = {
    "quantized_decomposed": "torch.ao.quantization.fx._decomposed",
    "torchao": "torchao.quantization",
    "torchvision": "torchvision",
}


class ExtendedFile(io.RawIOBase):
    """A file that is only read, and after its end what is written here. So no weight is copied."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.tail = file, io.BytesIO()
        self.position = self.file_size = file.seek(0, io.SEEK_END)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = offset + (0, self.position, self.file_size + self.tail.seek(0, io.SEEK_END))[whence]
        return self.position

    def readinto(self, buffer: Any) -> int:
        self.file.seek(self.position)
        count: int = self.file.readinto(buffer)  # type: ignore[attr-defined]
        self.tail.seek(max(self.position - self.file_size, 0))
        count += self.tail.readinto(memoryview(buffer)[count:])
        self.position += count
        return count

    def write(self, data: Any) -> int:
        self.tail.seek(self.position - self.file_size)
        self.position += len(data)
        return self.tail.write(data)


def with_entries(file: BinaryIO, entries: list[zipfile.ZipInfo], rewritten: dict[str, str]) -> Any:
    """A zip file is what its last directory lists, wherever the entries lie."""
    view = ExtendedFile(file)
    with zipfile.ZipFile(view, "w") as archive:
        archive.filelist += [entry for entry in entries if entry.filename not in rewritten]
        for name, text in rewritten.items():
            archive.writestr(name, text)
    view.seek(0)
    return view


def without_classes(tree: str) -> str:
    """The nesting of arguments or results, with a tuple for each class that PyTorch would have to be told of."""

    def plain(node: dict[str, Any]) -> dict[str, Any]:
        node = node | {"children_spec": [plain(child) for child in node["children_spec"]]}
        is_known = node["type"] is None or node["type"].startswith("builtins.")
        return node if is_known else node | {"type": "builtins.tuple", "context": "null"}

    protocol, root = json.loads(tree)
    return tree if plain(root) == root else json.dumps([protocol, plain(root)])


def guards_by_position(guards: list[str], names: list[str]) -> list[str]:
    """A guard reaches an input by a path such as L['cache'].keys[0], from which PyTorch also made its name."""

    def place(path: re.Match[str]) -> str:
        keys = re.findall(r"\['(.*?)'\]|\[(.*?)\]|\.(\w+)", path[0])
        name = re.sub(r"\W", "_", "_".join(map("".join, keys)), flags=re.ASCII).lower()
        return f"L['flat_args'][{names.index(name)}]" if name in names else path[0]

    placed = [re.sub(r"\bL(\[.*?\]|\.\w+\b(?!\())+", place, guard) for guard in guards]
    return [guard for guard in placed if not re.search(r"\bL\[(?!'flat_args')", guard)]


def name_in(record: Any) -> str:
    """An input's name lies at a depth that depends on its kind."""
    if not isinstance(record, dict) or not record:
        return ""
    return record.get("name") or record.get("as_name") or name_in(next(iter(record.values())))


def remove_classes(saved: dict[str, Any], has_examples: bool) -> list[str] | None:
    """Only tensors are compared, so the classes around them, such as the caches of transformers, need not exist.

    Returns the names of the inputs, if these must stand in for the examples.
    """
    module = saved["graph_module"]
    calls = [entry["signature"] for entry in module["module_call_graph"] if entry.get("signature")]
    takes_classes = without_classes(calls[0]["in_spec"]) != calls[0]["in_spec"]
    for call in calls:
        call.update({side: without_classes(call[side]) for side in ("in_spec", "out_spec")})
    # The examples are a pickle of those classes. Without any, PyTorch skips the guards, which need only their paths.
    if not takes_classes and (has_examples or not saved.get("guards_code")):
        return None
    inputs = module["signature"]["input_specs"]
    names = [name_in(spec) for spec in inputs if "user_input" in spec or "constant_input" in spec]
    saved["guards_code"] = guards_by_position(saved.get("guards_code", []), names)
    return names


def load_program(path: str) -> Any:
    with open(path, "rb") as file, zipfile.ZipFile(file) as archive:
        root = archive.namelist()[0].partition("/")[0] + "/"
        texts = {name: archive.read(name) for name in archive.namelist() if name.removeprefix(root) in WEIGHT_TABLES}
        graph = texts[root + PROGRAM] = archive.read(root + PROGRAM)
        for namespace, module in NAMESPACES.items():
            if f"torch.ops.{namespace}.".encode() in graph:
                importlib.import_module(module)
        records = {name: json.loads(text) for name, text in texts.items()}
        # Weights on the meta device come from --state. Otherwise it only tells a program of sizes and dtypes.
        lacks_weights = any(b'"type": "meta"' in texts.get(root + table, b"") for table in WEIGHT_TABLES)
        has_moved = move_to_cpu(list(records.values()), ("cpu",) if lacks_weights else ("cpu", "meta"))
        names = remove_classes(records[root + PROGRAM], archive.getinfo(root + EXAMPLES).file_size > 0)
        rewritten = {name: json.dumps(record) for name, record in records.items()}
        if names is not None:
            rewritten[root + EXAMPLES] = ""
        program = torch.export.load(with_entries(file, archive.infolist(), rewritten))
    if names is not None:
        program.example_inputs = pytree.tree_unflatten(names, program.call_spec.in_spec)
    if has_moved:
        replace_autocast(program.graph_module)
    return program
