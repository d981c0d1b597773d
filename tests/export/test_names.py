"""Whatever a name holds, it stays text: on a terminal, in reports, in the runner's command and in archives."""

import contextlib
import json
import os
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import importing
import pytest
import torch
from importing import model, node, value
from support import ROOT, TOOL
from test_any_file import zipped
from test_damaged import GRAPH
from test_import_state import payloads
from test_text import LINEAR, parsed

NASTY = '\x1b[2J\nforged\r\x7f\x9b\u202e\uffff"<&\\é'
NOT_UTF8 = b"\x9b\xff\xed\xa0\x80\xe2\x82"


def shown(*words):
    """Runs the command, whose output must be harmless. Returns its standard output."""
    done = subprocess.run([TOOL, *words], capture_output=True, check=False)
    text = (done.stdout + done.stderr).decode()
    assert 0 <= done.returncode <= 5, text
    assert not re.search("[\0-\t\v-\x1f\x7f-\x9f\u202e\uffff]|\nforged|Sanitizer", text), (words, text)
    if words[-1] == "--json" and done.stdout:
        json.dumps(json.loads(done.stdout), ensure_ascii=False).encode()
    return done.stdout


def show_all(path, other):
    for words in (["inspect", path], ["diff", path, other]):
        shown(*words)
        shown(*words, "--json")
    shown("print", path)


@pytest.mark.parametrize("tail", [b"", NOT_UTF8])
@pytest.mark.parametrize("operator", ["Add", "Odd@"])
def test_names_in_a_model(tail, operator):
    mark = "@" * len(NASTY.encode() + tail)
    x, w, y = (name + mark for name in "xwy")
    odd = {"domain": mark, mark: mark} if operator != "Add" else {}
    add = node(operator.replace("@", mark), [x, w], [y], name=mark, **odd)
    whole = model([add], [value(x, [mark])], [y], {w: torch.ones(1)})
    whole.opset_import.add(domain=mark, version=1)
    Path("bad").write_bytes(whole.SerializeToString().replace(mark.encode(), NASTY.encode() + tail))
    show_all("bad", ROOT / "examples/tiny.pt2")
    shown("import", "bad", "-o", "out.pt2")
    Path("text").write_bytes(shown("print", "bad"))
    shown("parse", "text", "-o", "again.onnx")
    assert shown("print", "again.onnx") == Path("text").read_bytes() != b""


@pytest.mark.parametrize("fields", [[b"target"], [b"parameter_name"], pytest.param(None, marks=pytest.mark.full)])
def test_names_in_an_archive(fields):
    sample = ROOT / "examples/tiny.pt2"
    with zipfile.ZipFile(sample) as archive:
        entries = {name.split("/", 1)[1]: archive.read(name) for name in archive.namelist()}
    strings = dict(re.findall(rb'"(\w+)": ("(?:[^"\\]|\\.)*")', entries[GRAPH]))  # one of each field
    for string in map(strings.get, fields or strings):
        spoilt = string[:-1] + json.dumps(NASTY).encode()[1:]
        Path("bad").write_bytes(zipped({name: data.replace(string, spoilt) for name, data in entries.items()}))
        show_all("bad", sample)
        shown("export", "bad", "-o", "out.onnx")


def test_names_in_a_text_and_on_the_command_line():
    name = NASTY.encode() + NOT_UTF8
    Path(os.fsdecode(name)).write_bytes(LINEAR.encode().replace(b"%w, %b", name.replace(b"\n", b"")))
    for words in (["parse", name, "-o", "out.pt2"], ["print", name], ["print", "a", name], ["print", b"--" + name]):
        shown(*words)
    shown(name)
    shown("export", "a", "-o", "b", "--weights", name)


@pytest.mark.parametrize(
    "runner", [[], ["--runner", shlex.join([sys.executable, f"{ROOT}/examples/reference_runner.py"])]]
)
def test_names_in_reports_and_in_the_runner_s_command(warm_python, runner):
    name = "$(touch ran)`touch ran`';touch ran;'\";touch ran;\"" + NASTY
    for path, operator in ((f"a{name}", "Sin"), (f"-b{name}", "Cos")):
        whole = model(
            [node(operator, [name], [f"y{name}"], name=name)], [value(name, [name])], [value(f"y{name}", [name])]
        )
        Path(path).write_bytes(whole.SerializeToString())
    shown("verify", "--json", "report.json", "--junit", "report.xml", *runner, "--", f"a{name}", f"-b{name}")
    assert json.loads(Path("report.json").read_text())["first_divergence"]["output"] == f"y{name}"
    assert "touch ran" in ElementTree.parse("report.xml").find(".//failure").get("message")
    assert not Path("ran").exists()


def test_a_junit_report_is_xml_whatever_the_file_is_called(warm_python):
    name = Path(os.fsdecode(NOT_UTF8))
    name.symlink_to(importing.saved("g (float[1] x, float[1] z) => (float[1] y) { y = Add(x, z) }"))
    shown("verify", ROOT / "examples/tiny.pt2", name, "--junit", "report.xml")
    assert ElementTree.parse("report.xml").find(".//failure") is not None


@pytest.mark.parametrize("part", [slice(2, 4), pytest.param(slice(None), marks=pytest.mark.full)])
def test_names_in_a_text_never_become_code(tmp_path, part):
    for payload in payloads(tmp_path / "ran")[part]:
        quoted = json.dumps(payload)
        text = re.sub("%([xwby])", lambda name, quoted=quoted: f'%"{name[1]}{quoted[1:]}', LINEAR)
        guarded = text.replace("  return", f"  = prim::Program[guards=[{quoted}]]()\n  return")
        assert torch.export.load(parsed(guarded, "model.pt2")).module()(torch.ones(3, 2)).shape == (3, 2)
        for old, new in [
            ('"fc.weight"', quoted),
            ("2)):", f"2), %s : str({quoted})):"),
            ("  return", f"  = prim::Program[arguments=[{quoted}]]()\n  return"),
            ("  return", f"  %e : Float(2) = aten::einsum({quoted}, [%b])\n  return"),
        ]:
            Path("model.ir").write_text(LINEAR.replace(old, new))
            Path("model.pt2").unlink(missing_ok=True)
            shown("parse", "model.ir", "-o", "model.pt2")
            if Path("model.pt2").exists():
                module, extra = torch.export.load("model.pt2").module(), [payload] * ("str(" in new)
                with contextlib.suppress(RuntimeError):  # it is no equation
                    module(torch.ones(3, 2), *extra)
    assert not (tmp_path / "ran").exists()
