"""Writes the tables of docs/performance.md and of the README from figures.json.

    python -m benchmarks.figures [NAME...] [--command COMMAND]

Each table that is named is measured again first: its command runs in the checkout, and the last table that it prints
replaces the rows. A page asks for one with <!-- table NAME -->, or for some columns with <!-- table NAME: A | B -->.
A figure's "sections" are the other tables of the same run, by their headings: <!-- table NAME/HEADING -->.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmarks import tables
from benchmarks.race import ROOT

DATA = ROOT / "benchmarks/figures.json"
PAGES = (ROOT / "docs/performance.md", ROOT / "README.md")
BLOCK = re.compile(r"(<!-- table ([\w-]+)(?:/([^:\n]+))?(?:: ([^\n]*))? -->\n).*?(<!-- end -->)", re.DOTALL)

Figure = dict[str, Any]


def output_of(command: str) -> str:
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"  # So that a command's `python` is this one.
    return subprocess.check_output(["bash", "-c", command], cwd=ROOT, env=os.environ | {"PATH": path}, text=True)


def this_machine() -> str:
    name = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    target = json.loads(output_of("build/bin/tune target"))
    return f"{name} ({target['cpu']}), {target['threads']} cores"


def measured(figure: Figure) -> Figure:
    output = output_of(figure["command"])
    if headings := figure.get("sections"):
        figure = figure | {"sections": {heading: tables.table_under(heading, output) for heading in headings}}
    version = f"commit {output_of('git rev-parse --short HEAD').strip()}"
    return figure | {"version": version, "machine": this_machine(), "rows": tables.last_table(output)}


def to_json(figures: dict[str, Figure]) -> str:
    """One row a line."""
    return re.sub(r'\[(\n *".*)+\n *\]', lambda row: re.sub(r"\n *", " ", row[0]), json.dumps(figures, indent=2)) + "\n"


def filled(page: str, figures: dict[str, Figure]) -> str:
    """Gives each command once, and the version and the machine wherever they change."""
    shown = set()
    last_origin = ""

    def block(match: re.Match[str]) -> str:
        nonlocal last_origin
        opening, name, heading, columns, closing = match.groups()
        figure = figures[name]
        if not (lines := figure["sections"][heading] if heading else figure["rows"]):
            return f"{opening}Not measured yet.\n{closing}"
        titles, *rows = lines
        wanted = columns.split(" | ") if columns else titles
        text = tables.table([{title: row[titles.index(title)] for title in wanted} for row in rows])
        if name not in shown:
            origin = f", with Tilewright {figure['version']} on {figure['machine']}"
            text += f"\n\n`{figure['command']}`{origin if origin != last_origin else ''}"
            shown.add(name)
            last_origin = origin
        return f"{opening}{text}\n{closing}"

    return BLOCK.sub(block, page)


def main() -> None:
    figures = json.loads(DATA.read_text())
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(figures))
    parser.add_argument("--command", help="measures the one table that is named, and is its command from now on")
    options = parser.parse_args()
    names = options.names
    if options.command and len(names) != 1:
        parser.error("--command goes with one NAME")
    if unknown := [name for name in names if name not in figures]:
        parser.error(f"there is no table '{unknown[0]}'; choose from {', '.join(figures)}")
    for name in names:
        figures[name] = measured(figures[name] | ({"command": options.command} if options.command else {}))
        DATA.write_text(to_json(figures))
    for page in PAGES:
        page.write_text(filled(page.read_text(), figures))


if __name__ == "__main__":
    main()
