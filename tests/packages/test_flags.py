"""Each row of options.def reaches the command, its help, the man page, the completion, the C options and Python."""

import re
import subprocess

import pytest
from installing import complete, run
from support import ROOT

ROWS = re.findall(r'^FLAG\("(.*?)", (?:NULL|"(.*?)"), "(.*?)", (\w+),', (ROOT / "bridge/options.def").read_text(), re.M)
USES = [(command, name, value, kind) for name, value, commands, kind in ROWS for command in commands.split()]
FUNCTIONS = {"export": "to_onnx", "import": "to_archive", "verify": "verify", "diff": "diff", "inspect": "inspect"}


def test_every_row_is_read():
    assert len(ROWS) == (ROOT / "bridge/options.def").read_text().count("\nFLAG(") > 0


@pytest.mark.parametrize(("command", "name", "value", "kind"), USES)
def test_the_command_has_the_flag(prefix, command, name, value, kind):
    tool, shown = prefix / "bin/pt2bridge", f"\n  --{name} {value}"
    assert shown in run(tool, command, "--help")
    section = (prefix / "share/man/man1/pt2bridge.1").read_text().split(f".SS {command}\n")[1].split(".SS")[0]
    assert shown in section.replace("\\-", "-")
    assert f"--{name}" in complete(prefix, f"{command} --{name}")
    if "|" in value:
        assert complete(prefix, f"{command} --{name} ") == value.split("|")
    if value:  # the library's own complaint shows that it got the option
        done = subprocess.run([tool, command, f"--{name}=" + "," * (kind == "LIST")], capture_output=True, check=False)
        assert f"--{name} takes".encode() in done.stderr
    else:
        assert "Usage" in run(tool, command, f"--{name}", "--help")


@pytest.mark.parametrize(
    ("command", "name", "kind"), [(c, n, k) for c, n, _, k in USES if c in FUNCTIONS and n != "json"]
)
def test_python_has_the_keyword(pt2bridge, command, name, kind):
    function, keyword = getattr(pt2bridge, FUNCTIONS[command]), name.replace("-", "_")
    assert f"    {keyword}: " in function.__doc__
    keyword = "runtime" if keyword == "target" else keyword
    wrong = {"SWITCH": 2, "LIST": ["a", ""]}.get(kind, "\0" if name == "python" else "")
    with pytest.raises(pt2bridge.UsageError, match=f"--{name} takes|zero byte"):
        function("a", "b", **{keyword: wrong})


def test_python_refuses_the_flag_of_another_command(pt2bridge):
    with pytest.raises(TypeError, match="opset"):
        pt2bridge.to_archive("a", "b", opset=18)
