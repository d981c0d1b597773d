"""The page of --html, as Chromium shows it."""

import html.parser
import re
import subprocess
from pathlib import Path

import onnx
import pytest
import support
import torch
from verifying import verify

pytestmark = pytest.mark.usefixtures("warm_python")
HOSTILE = '</title></svg><script>document.title="run"</script><img src=x onerror="alert(1)">'


class Shown(html.parser.HTMLParser):
    """The elements that the browser made, each as its tag, its attributes and its text."""

    def __init__(self, page):
        super().__init__()
        self.elements = []
        offline = ["--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"]
        words = ["chromium", "--headless", "--no-sandbox", f"--user-data-dir={Path.cwd()}/profile", *offline]
        self.feed(
            subprocess.run(
                [*words, "--dump-dom", page.resolve().as_uri()], capture_output=True, text=True, check=True
            ).stdout
        )

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes), []))

    def handle_data(self, data):
        if self.elements:
            self.elements[-1][2].append(data)

    def all(self, tag):
        return [(attributes, "".join(text).strip()) for own, attributes, text in self.elements if own == tag]


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)

    def forward(self, x):
        return self.second(self.first(x).relu()).tanh()


def test_the_page_marks_the_first_divergence_and_holds_names_as_text():
    archive = support.save(Network(), (torch.ones(2, 4),))
    model = support.convert(archive).model
    [bias] = [x for x in model.graph.initializer if x.name == "second.bias"]
    bias.raw_data = bytes(16)
    for node in model.graph.node:
        node.name += HOSTILE
    onnx.save(model, "<b>.onnx")
    found = verify(archive, Path("<b>.onnx"), "--html", "page.html")["first_divergence"]

    page = Shown(Path("page.html"))
    assert not [tag for tag in ("script", "img", "b", "link") if page.all(tag)]
    assert page.all("h1")[0][1] == "model.pt2 and <b>.onnx are different"
    points = [attributes for attributes, _ in page.all("circle")]
    assert [point["class"] for point in points] == ["agrees", "agrees", "first", "differs"]
    assert int(points[2]["cy"]) < int(points[1]["cy"]) - 100
    cells = [text for _, text in page.all("td")]
    assert cells[2 * 6 + 2 :][:4] == ["linear_1" + HOSTILE, found["operator"], "second", found["source"]]
    assert re.fullmatch(r".*test_verify_page\.py:\d+", found["source"])


def test_equivalent_models_are_plotted_too_and_a_recording_is_not():
    archive = support.save(Network(), (torch.ones(2, 4),))
    model = support.convert(archive).path
    verify(archive, model, "--html", "page.html", "--record", "runs.npz")
    assert [attributes["class"] for attributes, _ in Shown(Path("page.html")).all("circle")] == ["agrees"] * 4
    verify(Path("runs.npz"), model, "--html", "page.html")
    assert "No inner values" in Path("page.html").read_text()
