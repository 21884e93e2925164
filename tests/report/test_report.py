"""`tune report`: its content, and its behaviour in Firefox."""

import json
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from html.parser import HTMLParser
from http.client import HTTPConnection
from pathlib import Path

import onnx
import pytest

GECKODRIVER = Path(__file__).with_name("geckodriver.sh")
HOSTILE = "</pre><script>document.title='owned'</script>&amp;'\""
LAYERS = """g (float[1,8,14,14] x) => (float[1,24,1,1] y) {
    first = Conv<pads=[1,1,1,1]>(x, w)
    second = Conv(first, v)
    y = GlobalMaxPool(second)
}"""


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags = []
        self.text = ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def sections(self):
        return [attributes["id"] for tag, attributes in self.tags if tag == "section"]


@pytest.fixture
def model(make_model):
    path = make_model(LAYERS, {"w": (44, 8, 3, 3), "v": (24, 44, 1, 1)}, path="<b>.onnx")
    proto = onnx.load(path)
    proto.graph.node[0].name = HOSTILE
    onnx.save(proto, path)
    return path


def test_the_page_shows_the_log_and_keeps_names_as_text(tune, model):
    tune.covers(model, "--trials", 36)
    with closing(sqlite3.connect(tune.folder / "tuning.db")) as db, db:
        slowest = "SELECT id FROM records ORDER BY relative_time DESC LIMIT 1"
        db.execute(f"UPDATE records SET failure='crash', cause=?, relative_time=NULL WHERE id=({slowest})", ["<i>why"])
    (tune.folder / "suite.toml").write_text(f'trials = 0\n[[model]]\nname = "net"\npath = "{model.name}"\n')
    tune("regress", "suite.toml", "--state", "state")
    tune("report", model, "--state", "state")

    page = Page(tune.folder / "report.html")
    charts = ["progress", "kernels", "roofline", "prediction"]
    assert page.sections() == [*charts, "tasks", "failures", "history", "nights"]
    tuned = tune.json("db", "list")["selections"][0]["latency_ms"]["tuned"]
    assert float(page.text.split("Tuned")[1].split()[0]) == pytest.approx(tuned, rel=0.01)
    for text in ("Trials36", "parallel for", "<b>.onnx", HOSTILE, "<i>why", "newpassed"):
        assert text in page.text
    names = [tag for tag, _ in page.tags]
    assert (names.count("script"), names.count("b"), names.count("i"), names.count("details")) == (1, 0, 0, 3)
    for _, attributes in page.tags:
        assert not attributes.keys() & {"src", "href"}
        assert not any(word in (value or "") for value in attributes.values() for word in ("null", "nan", "inf"))


@pytest.mark.parametrize("target", ["host", "gemmini16"])
def test_no_bytes_of_a_name_become_markup_or_a_template(tune, model, target):
    # \xc3, \xe2 and \xf0 each begin a UTF-8 sequence, which must not swallow the character after it.
    name = b'\xc3<i>\xe2"\xf0>{{ target }}{% endfor %}\n## if'
    model.write_bytes(model.read_bytes().replace(HOSTILE.encode(), name.ljust(len(HOSTILE))))
    tune("report", model, "--target", target)
    page = Page(tune.folder / "report.html")
    assert name.decode(errors="replace") in page.text
    assert "i" not in dict(page.tags)


def test_an_untuned_model_gets_its_tasks_and_no_charts(tune, model):
    tune("report", model, "-o", "page.html")
    page = Page(tune.folder / "page.html")
    assert page.sections() == ["tasks", "failures"]
    assert "no trials of this model" in page.text
    assert not (tune.folder / "tuning.db").exists()


def test_an_accelerator_gets_cycles_and_its_partition(tune, model):
    target = ("--target", "gemmini16")
    tune("report", model, *target)
    assert Page(tune.folder / "report.html").sections() == ["kernels", "tasks", "partition", "failures"]

    (tune.folder / "suite.toml").write_text(f'trials = 30\ntarget = "gemmini16"\n[[model]]\npath = "{model.name}"\n')
    tune("regress", "suite.toml", "--state", "state")
    log = ("--db", "state/tuning.db")
    tune("report", model, *target, *log, "--state", "state")
    page, expected = Page(tune.folder / "report.html"), tune.json("inspect", model, *target, *log)
    assert {"progress", "kernels", "partition", "nights"} < set(page.sections())
    default, tuned = (f"{expected['cycles'][key]:,}" for key in ("default", "tuned"))
    reason = expected["nodes"][-1]["reason"]
    for text in (f"Default{default}Tuned{tuned}", f"newpassed{tuned}", HOSTILE, reason, "Execute unit stalled"):
        assert text in page.text
    assert " ms" not in page.text and [tag for tag, _ in page.tags].count("script") == 1


@contextmanager
def firefox():
    """Gives a function that posts WebDriver commands."""
    with subprocess.Popen([GECKODRIVER, "--port=0"], stdout=subprocess.PIPE, text=True) as driver:
        connection = HTTPConnection(driver.stdout.readline().split()[-1], timeout=120)

        def call(path, method="POST", **body):
            connection.request(method, path, json.dumps(body))
            reply = connection.getresponse()
            value = json.load(reply)["value"]
            assert reply.status == 200, value
            return value

        try:
            options = {"moz:firefoxOptions": {"args": ["-headless"]}}
            session = "/session/" + call("/session", capabilities={"alwaysMatch": options})["sessionId"]
            try:
                yield lambda path, **body: call(session + path, **body)
            finally:
                call(session, "DELETE")
        finally:
            driver.terminate()


def test_in_a_browser_the_table_sorts_and_rows_open(tune, model):
    tune.covers(model, "--trials", 13)  # A prime, so that the tasks cannot all get as many.
    tune("report", model)
    with firefox() as browser:

        def value(expression):
            return browser("/execute/sync", script=f"return {expression}", args=[])

        def click(selector):
            (element,) = browser("/element", using="css selector", value=selector).values()
            browser(f"/element/{element}/click")

        browser("/url", url=(tune.folder / "report.html").as_uri())
        assert value("document.title") == "<b>.onnx \N{EN DASH} Tilewright"
        trials = "[...document.querySelectorAll('#tasks td:nth-child(3)')].map(cell => +cell.textContent)"
        for descending in (True, False):
            click("#tasks th:nth-child(3) button")
            assert value(trials) == sorted(value(trials), reverse=descending)
        assert len(set(value(trials))) > 1
        is_open = "document.querySelector('#tasks pre').checkVisibility()"
        assert not value(is_open)
        click("#tasks summary")
        assert value(is_open)
