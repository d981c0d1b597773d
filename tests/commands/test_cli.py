"""The command's contract: flags, exit codes, messages, and what is on the disk afterwards."""

import re
import resource
import shutil
import zipfile
from pathlib import Path

import pytest
import torch
from support import (
    INVALID,
    ROOT,
    SYSTEM,
    UNSUPPORTED,
    USAGE,
    assert_agrees,
    command,
    convert,
    failure,
    refusal,
    save,
)
from torch import nn


@torch.library.custom_op("sample::first", mutates_args=())
def first(x: torch.Tensor) -> torch.Tensor:
    return x + 1


@torch.library.custom_op("sample::second", mutates_args=())
def second(x: torch.Tensor) -> torch.Tensor:
    return x + 2


first.register_fake(torch.empty_like)
second.register_fake(torch.empty_like)


class TwoWays(nn.Linear):
    def forward(self, x, y):
        return super().forward(x), y + 1


@pytest.fixture
def sample():
    return Path(shutil.copy(ROOT / "examples/tiny.pt2", Path.cwd()))


def test_the_sample_converts_silently_and_runs(sample):
    done = command("export", "tiny.pt2", "-o", "tiny.onnx")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert_agrees(convert(sample), torch.export.load(sample).module(), (torch.randn(5, 3, 8, 8),))


def test_the_sample_names_no_source_file(sample):
    with zipfile.ZipFile(sample) as archive:
        assert not [name for name in archive.namelist() if b".py" in archive.read(name)]


@pytest.mark.parametrize("words", ["--help", "export --help", "export -h"])
def test_help_has_an_example(words):
    done = command(*words.split())
    assert (done.returncode, done.stderr) == (0, "")
    assert "Example:\n  pt2bridge export" in done.stdout


def test_a_dump_needs_no_output_and_writes_no_file(sample):
    assert "aten::conv2d(" in command("export", sample, "--dump-after", "read").stdout
    assert "onnx::Conv[" in command("export", sample, "--dump-after", "lower").stdout
    assert list(Path.cwd().iterdir()) == [sample]


def test_every_pass_can_be_dumped_and_is_in_the_manual(sample):
    passes = command("export", sample, "--dump-after", "?").stderr.partition("the passes are ")[2].strip().split(", ")
    manual = (ROOT / "docs/architecture.md").read_text()
    assert passes == re.findall(r"^\| `([\w-]+)` \| (?:ATen|ONNX) \|", manual, re.MULTILINE)
    for name in passes:
        assert command("export", sample, "--dump-after", name).stdout.startswith("# pt2bridge text 1\ngraph(")


def test_version():
    assert re.fullmatch(r"pt2bridge \d+\.\d+\.\d+\n", command("--version").stdout)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "Usage"),
        ("exprot", "exprot"),
        ("export -o out.onnx", "name the file"),
        ("export tiny.pt2", "-o"),
        ("export tiny.pt2 -o", "a value must follow"),
        ("export tiny.pt2 more.pt2 -o out.onnx", "more.pt2"),
        ("export tiny.pt2 -o out.onnx --colour", "--colour"),
        ("export tiny.pt2 -o out.onnx -z", "-z"),
        ("export tiny.pt2 -o out.onnx --weights nowhere", "inline, file or archive"),
        ("export tiny.pt2 -o out.onnx --fold-limit lots", "number of bytes"),
        ("export tiny.pt2 -o out.onnx --dump-after lower", "neither -o nor --verify"),
        ("export tiny.pt2 --dump-after lunch", "no pass `lunch`"),
        ("export tiny.pt2 --verify --dump-after lower", "neither -o nor --verify"),
        ("export tiny.pt2 -o ./tiny.pt2", "would replace the input"),
    ],
)
def test_wrong_usage(sample, words, message):
    done = command(*words.split())
    assert (done.returncode, done.stdout) == (USAGE, "")
    assert message in done.stderr
    assert list(Path.cwd().iterdir()) == [sample]


@pytest.mark.parametrize(
    ("source", "target", "named"),
    [("absent.pt2", "out.onnx", "absent.pt2"), ("tiny.pt2", "absent/out.onnx", "absent/out.onnx")],
)
def test_missing_paths(sample, source, target, named):
    done = command("export", source, "-o", target)
    assert done.returncode == SYSTEM
    assert f"{named}: No such file" in done.stderr


def test_weights_stay_in_the_archive_only_within_one_folder(sample):
    Path("elsewhere").mkdir()
    done = command("export", sample, "-o", "elsewhere/out.onnx", "--weights", "archive")
    assert done.returncode == USAGE
    assert "same folder" in done.stderr


def test_naming_inputs_and_outputs():
    model, inputs = TwoWays(2, 2), (torch.randn(2), torch.randn(3))
    archive = save(model, inputs)
    exported = convert(archive, "--input-names", "y,linear", "--output-names", "x,résultat")
    assert [value.name for value in exported.model.graph.input] == ["y", "linear"]
    assert [value.name for value in exported.model.graph.output] == ["x", "résultat"]
    assert_agrees(exported, model, inputs)

    assert "the model has 2" in failure(USAGE, archive, "--input-names=a,b,c")
    assert "the model returns 2" in failure(USAGE, archive, "--output-names=a,b,c")
    for clash in (["--input-names=a,a"], ["--input-names=a,weight"], ["--input-names=a,b", "--output-names=c,a"]):
        assert "already names" in failure(USAGE, archive, *clash)


def test_all_unsupported_operators_are_listed_with_counts_and_places():
    class Inner(nn.Module):
        def forward(self, x):
            return second(x)

    class Outer(nn.Module):
        def __init__(self):
            super().__init__()
            self.decoder = Inner()

        def forward(self, x):
            return self.decoder(first(first(x).relu()))

    _, one, other = refusal(Outer(), (torch.ones(2),)).splitlines()
    assert re.search(r"sample\.first\.default \(2 uses\) .*test_cli\.py:\d+", one)
    assert re.search(r"sample\.second\.default \(1 use\) .*decoder", other)


def test_unsupported_operators_inside_branches_are_listed():
    message = refusal(
        lambda x: torch.cond(x.sum() > 0, lambda y: first(y), lambda y: second(y), (x,)), (torch.ones(2),)
    )
    assert "sample.first" in message
    assert "sample.second" in message


@pytest.mark.parametrize("mode", ["inline", "file", "archive"])
def test_the_bytes_are_the_same_anywhere_and_hold_no_path(mode, tmp_path):
    archive = save(nn.Sequential(nn.Linear(32, 32), nn.GELU()), (torch.ones(2, 32),))
    moved = Path(shutil.copytree(archive.parent, tmp_path / "moved")) / archive.name
    convert(archive, "--weights", mode)
    command("export", moved.name, "-o", "model.onnx", "--weights", mode, cwd=moved.parent, env={"TZ": "Asia/Tokyo"})
    for path in archive.parent.glob("model.onnx*"):
        written = path.read_bytes()
        assert written == moved.with_name(path.name).read_bytes()
        for local in (tmp_path, ROOT, Path(torch.__file__).parent):
            assert bytes(local) not in written


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))


@pytest.mark.parametrize("mode", ["inline", "file"])
@pytest.mark.parametrize("status", [USAGE, UNSUPPORTED, INVALID, SYSTEM])
def test_a_failure_leaves_older_files_untouched(status, mode):
    model = nn.Linear(64, 64)
    archive = save((lambda x: first(x)) if status == UNSUPPORTED else model, (torch.ones(64),))
    if status == INVALID:  # found only once writing has begun
        archive.write_bytes(archive.read_bytes().replace(model.bias.detach().numpy().tobytes(), bytes(256)))
    for name in ("out.onnx", "out.onnx.data"):
        archive.with_name(name).write_text("older")
    before = {path: path.read_bytes() for path in archive.parent.iterdir()}

    flags = ["--weights", mode] + ["--input-names=a,b"] * (status == USAGE)
    limit = limit_file_size if status == SYSTEM else None
    done = command("export", archive, "-o", archive.with_name("out.onnx"), *flags, preexec_fn=limit)
    assert done.returncode == status
    assert {path: path.read_bytes() for path in archive.parent.iterdir()} == before
