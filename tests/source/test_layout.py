"""Includes point up the table in docs/architecture.md."""

import re
from collections import Counter

from support import ROOT

PUBLIC_HEADER = "bridge/pt2bridge.h"
TABLE = (ROOT / "docs/architecture.md").read_text().split("| Folder |")[1].split("\n\n")[0]
LAYERS = [name for row in TABLE.splitlines()[2:] for name in re.findall("`([^`]+)`", row.split("|")[1])]
SOURCES = [
    str(path.relative_to(ROOT))
    for folder in ("proto", "bridge", "exporters", "importers", "tools")
    for path in sorted((ROOT / folder).rglob("*"))
    if path.suffix in (".c", ".h", ".def")
]
ALL_INCLUDES = [
    (source, name)
    for source in SOURCES
    for name in re.findall(r'^\s*#\s*include\s*["<](.+)[">]', (ROOT / source).read_text(), re.MULTILINE)
]
INCLUDES = [(source, name) for source, name in ALL_INCLUDES if (ROOT / name).is_file()]
PORTABLE = re.compile(
    r"(assert|ctype|errno|float|inttypes|limits|locale|math|setjmp|std[a-z]+|string|time)\.h"  # C11, without signals
    r"|(arm_neon|cpuid|getopt|immintrin|strings)\.h"  # these make no system call
    r"|zip\.h|onnx\.pb-c\.h|(isa-l|json-c|protobuf-c|sanitizer)/.*|.*\.inc"
)


def layer_of(path):
    return path if path == PUBLIC_HEADER else path.rpartition("/")[0] + "/"


def test_the_table_has_every_folder_once():
    assert sorted(LAYERS) == sorted(set(map(layer_of, SOURCES)))


def test_a_folder_includes_only_those_above_it():
    assert not [(a, b) for a, b in INCLUDES if LAYERS.index(layer_of(b)) > LAYERS.index(layer_of(a))]


def test_the_two_directions_are_apart():
    assert not [(a, b) for a, b in INCLUDES if {a.split("/")[0], b.split("/")[0]} == {"exporters", "importers"}]


def test_the_command_includes_only_the_public_header_and_its_own_system_calls():
    outside = {b for a, b in INCLUDES if layer_of(a) == "tools/cli/" != layer_of(b)}
    assert outside == {PUBLIC_HEADER, "bridge/platform/command.h"}


def test_only_the_platform_files_include_the_system_s_headers():
    users = {a for a, b in ALL_INCLUDES if not (ROOT / b).is_file() and not PORTABLE.fullmatch(b)}
    assert users
    assert not [source for source in users if not source.startswith("bridge/platform/")]


def test_only_the_platform_files_ask_which_system_it_is():
    askers = [source for source in SOURCES if re.search(r"\b(_WIN32|__APPLE__|__linux)", (ROOT / source).read_text())]
    assert {layer_of(source) for source in askers} == {"bridge/platform/"}


def test_no_folder_is_crowded():
    assert max(Counter(layer_of(source) for source in SOURCES if source.endswith(".c")).values()) <= 30
