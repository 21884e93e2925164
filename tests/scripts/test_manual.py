"""The manual points only at what exists, and its figures are those of the data file."""

import json
import re
import shlex
import subprocess

import pytest

from benchmarks import figures, tables


@pytest.fixture(scope="module")
def pages(root):
    found = [*root.glob("*.md"), *root.glob("docs/*.md"), *root.glob("benchmarks/**/*.md")]
    return {page: page.read_text() for page in found}


def prose(text):
    return re.sub(r"```.*?```", "", text, flags=re.DOTALL)


def links(text):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose(text)) if "://" not in link]


def anchors(text):
    """As GitHub makes them."""
    titles = re.findall(r"^#+ (.*)", prose(text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_leads_somewhere(pages):
    def exists(page, link):
        name, _, anchor = link.partition("#")
        path = (page.parent / name).resolve() if name else page
        return anchor in anchors(pages.get(path, "")) if anchor else path.exists()

    found = [(page, link) for page, text in pages.items() for link in links(text)]
    assert len(found) > 100
    assert [(page.name, link) for page, link in found if not exists(page, link)] == []


def test_every_source_path_exists(root, pages):
    """A path is one that starts in a folder of the checkout, or that names a source file."""
    folders = "benchmarks|cli|cmake|compiler|cost_model|docs|examples|measure|schedules|scripts|search|src|tests"
    pattern = rf"(?<![\w/.-])((?:{folders})/[\w/.-]*|\w+/[\w/]+\.(?:cpp|h|py)\b)"
    found = {path.rstrip(".") for text in pages.values() for path in re.findall(pattern, text)}
    assert "src/target/instructions.cpp" in found
    found.remove("include/gemmini.h")  # It is Gemmini's.
    assert [path for path in found if not (root / path).exists() and not (root / "include" / path).exists()] == []


def test_the_index_lists_every_page(root, pages):
    assert {page.name for page in root.glob("docs/*.md")} == {"README.md", *links(pages[root / "docs/README.md"])}


def test_the_commands_of_the_page_on_dumps_show_what_it_quotes(tune, root, pages):
    page = pages[root / "docs/dump.md"]
    build, compare = re.findall(r"```sh\n(.*?)\n```", page, re.DOTALL)
    (tune.folder / "examples").symlink_to(root / "examples")
    tune(*shlex.split(build)[1:])
    shown = subprocess.run(compare, shell=True, cwd=tune.folder, capture_output=True, text=True).stdout
    quoted = re.findall(r"^t\d+: .*", page, re.MULTILINE)
    assert re.findall(r"^[<>] (t2[67]: .*)", shown, re.MULTILINE) == quoted != []


def test_the_tables_of_figures_are_what_the_script_writes(root, pages):
    data = json.loads(figures.DATA.read_text())
    for page in figures.PAGES:
        assert figures.filled(pages[page], data) == pages[page], "run python -m benchmarks.figures"
    performance = pages[root / "docs/performance.md"]
    assert {match[2] for match in figures.BLOCK.finditer(performance)} == set(data)
    assert "\n|" not in figures.BLOCK.sub("", performance)


def test_a_benchmark_s_last_table_reaches_the_page(monkeypatch):
    printed = "\n\n".join([tables.table([{"Other": "1"}]), tables.table([{"A": "x|y", "B": "2"}, {"A": "z"}]), "Done"])
    outputs = {"bench": printed, "git rev-parse --short HEAD": "abc\n"}
    monkeypatch.setattr(figures, "output_of", outputs.get)
    monkeypatch.setattr(figures, "this_machine", lambda: "a CPU")
    data = json.loads(figures.to_json({"t": figures.measured({"command": "bench", "rows": []})}))
    assert figures.filled("<!-- table t: B | A -->\nstale\n<!-- end -->", data).splitlines()[1:-1] == [
        "| B | A |",
        "| --- | --: |",
        r"| 2 | x\|y |",
        "|  | z |",
        "",
        "`bench`, with Tilewright commit abc on a CPU",
    ]


def test_one_run_fills_the_tables_under_several_headings(monkeypatch):
    printed = "\n\n".join(f"### {title}\n\n{tables.table([{'A': title}])}" for title in ("Budget 1", "Budget", "Last"))
    monkeypatch.setattr(figures, "output_of", lambda command: printed)
    monkeypatch.setattr(figures, "this_machine", lambda: "a CPU")
    figure = figures.measured({"command": "bench", "rows": [], "sections": {"Budget": []}})
    assert (figure["rows"], figure["sections"]) == ([["A"], ["Last"]], {"Budget": [["A"], ["Budget"]]})
    assert "| Budget |" in figures.filled("<!-- table t/Budget: A -->\n<!-- end -->", {"t": figure})
