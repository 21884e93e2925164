"""Markdown tables, and the results of compare.py as such."""

import re
import statistics
from typing import Any

from benchmarks.race import PEERS

Result = dict[str, Any]


def table(rows: list[dict[str, str]], text_columns: int = 1) -> str:
    titles = list(dict.fromkeys(title for row in rows for title in row))
    rule = ["---" if position < text_columns else "--:" for position in range(len(titles))]
    lines = [titles, rule, *([row.get(title, "") for title in titles] for row in rows)]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def last_table(text: str) -> list[list[str]]:
    """Its titles, and then its rows."""
    titles, _, *rows = re.findall(r"(?:^\|.*\n?)+", text, re.MULTILINE)[-1].splitlines()
    return [[cell.strip().replace(r"\|", "|") for cell in re.split(r"(?<!\\)\|", row)[1:-1]] for row in [titles, *rows]]


def milliseconds(value: float) -> str:
    return f"{value:.3g} ms" if value < 1000 else f"{value:.0f} ms"


def with_quartiles(ratios: list[float]) -> str:
    low, middle, high = statistics.quantiles(ratios, method="inclusive")
    return f"{middle:.2f}x ({low:.2f} to {high:.2f})"


def speedups(result: Result, build: str, peers: list[str]) -> list[float]:
    """How many times as fast a build was, in each round, as the peer that it gains least on."""
    rounds = result["latency_ms"]
    each = ([theirs / ours for theirs, ours in zip(rounds[peer], rounds[build], strict=True)] for peer in peers)
    return min(each, key=statistics.median)


def comparisons(builds: list[str], peers: list[str]) -> dict[str, tuple[str, list[str]]]:
    """By title: each build against the first peer, and against whichever is fastest on a model."""
    rivals = {PEERS[peers[0]].title: peers[:1]} | ({"the fastest": peers} if len(peers) > 1 else {})
    return {f"{build.capitalize()} vs {title}": (build, names) for title, names in rivals.items() for build in builds}


def summary_row(name: str, result: Result, builds: list[str], peers: list[str]) -> dict[str, str]:
    row = {"Model": name}
    for entrant in peers + builds:
        title = PEERS[entrant].title if entrant in peers else entrant.capitalize()
        row[title] = milliseconds(statistics.median(result["latency_ms"][entrant]))
    for title, (build, rivals) in comparisons(builds, peers).items():
        row[title] = with_quartiles(speedups(result, build, rivals))
    row["Relative L2"] = f"{max(result['rel_l2'].values()):.0e}"
    row["Untuned build"] = f"{result['untuned_build_seconds']:.1f} s"
    if tuning := result.get("tuning"):
        row["Tuning"] = f"{tuning['trials']} trials, {tuning['seconds']:.0f} s, {tuning['peak_bytes'] / 1e9:.2f} GB"
    return row


def summary(results: dict[str, Result], builds: list[str], peers: list[str]) -> str:
    rows = [summary_row(name, result, builds, peers) for name, result in results.items()]
    means = {"Model": "**Geometric mean**"}
    for title, (build, rivals) in comparisons(builds, peers).items():
        ratios = [statistics.median(speedups(result, build, rivals)) for result in results.values()]
        means[title] = f"**{statistics.geometric_mean(ratios):.2f}x**"
    first = next(iter(results.values()))
    target = first["profile"]["target"]
    versions = ", ".join(f"{PEERS[peer].title} {first['versions'][peer]}" for peer in peers)
    return (
        f"{table([*rows, means])}\n\n"
        f"CPU {target['cpu']}; threads: {target['threads']}; {versions}. Above 1x, Tilewright is faster. "
        f"A ratio is the median of {len(first['latency_ms'][builds[0]])} rounds, with its quartiles."
    )


def kernels(name: str, result: Result) -> str:
    profile = result["profile"]
    total = sum(kernel["ms"] for kernel in profile["kernels"])
    rows = [
        {
            "Kernel": kernel["label"],
            "Calls": str(kernel["calls"]),
            "Time": milliseconds(kernel["ms"]),
            "Of the model": f"{kernel['ms'] / total:.0%}",
            "Of the peak": f"{kernel['share_of_peak']:.0%} {kernel['bound']}" if kernel["bound"] else "",
        }
        for kernel in profile["kernels"]
    ]
    peaks = profile["peaks"]
    return (
        f"### {name}\n\n{table(rows)}\n\n"
        f"Measured peaks: {peaks['gflops']:.0f} GFLOP/s, and {peaks['memory_gb_per_s']:.0f} GB/s from memory. "
        "The peak is float32's and operations are the direct algorithm's, so some kernels can pass 100%."
    )
