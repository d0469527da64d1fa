"""`kiln inspect --html`. The tests that draw the page need Chromium, and are skipped without it."""

import json
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest
from cli_support import Kiln, Model

HOSTILE = "</script><!--<img src=x onerror=\"document.title='run'\">&amp;$&é"


class Elements(HTMLParser):
    """Each element's tag, attributes and leading text."""

    def __init__(self, text):
        super().__init__()
        self.all = []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.all.append({"tag": tag, "text": ""} | dict(attrs))

    def handle_data(self, data):
        if self.all:
            self.all[-1]["text"] += data

    def where(self, **wanted):
        return [element for element in self.all if wanted.items() <= element.items()]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """The command, in a folder with the engine and the page of a residual block with markup for names."""
    kiln, model = Kiln(tmp_path_factory.mktemp("page")), Model()
    x = model.conv(model.input(HOSTILE, [1, 8, 9, 9]), 8, 8, 3)
    model.output(HOSTILE + "y", model.node("Add", model.conv(model.conv(x, 8, 8, 3), 8, 8, 3), x))
    model.graph.node[0].name = HOSTILE
    kiln("build", model.save(kiln.folder / "m.onnx"), "-o", "e.engine", "--device", "cpu")
    kiln("inspect", "e.engine", "--html", "page.html")
    return kiln


@pytest.fixture(scope="module")
def drawn(report):
    browser = shutil.which("chromium")
    if not browser:
        pytest.skip("Chromium was not found")
    flags = [
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        f"--user-data-dir={report.folder}/b",
    ]
    command = [browser, *flags, "--dump-dom", (report.folder / "page.html").as_uri()]
    return Elements(subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout)


def test_the_page_holds_the_description_and_loads_nothing(report):
    text = (report.folder / "page.html").read_text()
    elements = Elements(text)
    assert json.loads(elements.where(id="description")[0]["text"]) == report.json("inspect", "e.engine")
    assert [element for element in elements.all if "src" in element or "href" in element] == []
    assert not re.search(r"https?:|@import|url\(", text)


def test_without_a_file_the_page_goes_to_stdout(report):
    text = (report.folder / "page.html").read_text()
    assert report("inspect", "e.engine", "--html").stdout == text
    assert report("inspect", "--html", "e.engine").stdout == text


def test_the_page_never_replaces_its_engine(report):
    report.error("inspect", "e.engine", "--html", "e.engine", code=2)
    report("inspect", "e.engine")


def test_every_step_is_drawn(report, drawn):
    description = report.json("inspect", "e.engine")
    for index, step in enumerate(description["steps"]):
        tags = {element["tag"] for element in drawn.where(**{"data-step": str(index)})}
        assert tags == {"div", "rect"} | ({"circle"} if step["flop"] else set())
    edges = [path for path in drawn.where(tag="path") if "class" not in path]
    assert len(edges) == len(description["steps"]) + 2  # A chain from input to output, and the shortcut.
    assert any(element["text"].endswith("(chosen)") for element in drawn.where(tag="b"))


def test_names_stay_text(drawn):
    assert drawn.where(tag="img") == []
    assert drawn.where(tag="title")[0]["text"].strip() == "Kiln engine"
    assert sum(HOSTILE in element["text"] for element in drawn.where(tag="span")) == 3
