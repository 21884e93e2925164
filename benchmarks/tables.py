"""Markdown tables, and the results of compare.py as such."""

import re
import statistics
from typing import Any

import numpy as np

from benchmarks.race import PEERS

Result = dict[str, Any]

# What a build under a budget is compared with, by title.
BUDGET_RIVALS = {"Float32": "tuned", PEERS["openvino-default"].title: "openvino-default"}


def table(rows: list[dict[str, str]], text_columns: int = 1) -> str:
    titles = list(dict.fromkeys(title for row in rows for title in row))
    rule = ["---" if position < text_columns else "--:" for position in range(len(titles))]
    lines = [titles, rule, *([row.get(title, "") for title in titles] for row in rows)]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def last_table(text: str) -> list[list[str]]:
    """Its titles, and then its rows."""
    titles, _, *rows = re.findall(r"(?:^\|.*\n?)+", text, re.MULTILINE)[-1].splitlines()
    return [[cell.strip().replace(r"\|", "|") for cell in re.split(r"(?<!\\)\|", row)[1:-1]] for row in [titles, *rows]]


def table_under(heading: str, text: str) -> list[list[str]]:
    """Empty if there is no such heading."""
    section = re.search(rf"^#+ {re.escape(heading)}\n((?:(?!#).*\n?)*)", text, re.MULTILINE)
    return last_table(section[1]) if section else []


def scientific(value: float, digits: int | None = None) -> str:
    """As 1e-2, or with two digits as 8.7e-3."""
    text = np.format_float_scientific(value, digits and digits - 1, trim="-", exp_digits=1)
    return text.replace(".e", "e") if value else "0"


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


def median_speedups(results: dict[str, Result], build: str, peers: list[str]) -> list[float]:
    return [statistics.median(speedups(result, build, peers)) for result in results.values()]


def mean_speedup(results: dict[str, Result], build: str, peers: list[str]) -> str:
    return f"**{statistics.geometric_mean(median_speedups(results, build, peers)):.2f}x**"


def time_and_error(result: Result, entrant: str) -> str:
    error = scientific(result["engines"][entrant]["rel_l2"], 2)
    return f"{milliseconds(statistics.median(result['latency_ms'][entrant]))}, {error}"


def tuning_cost(tuning: dict[str, Any]) -> str:
    memory = f", {tuning['peak_bytes'] / 1e9:.2f} GB" if "peak_bytes" in tuning else ""
    return f"{tuning['trials']} trials, {tuning['seconds']:.0f} s{memory}"


def comparisons(builds: list[str], peers: list[str]) -> dict[str, tuple[str, list[str]]]:
    """By title: each build against the first peer, and against whichever is fastest on a model in float32."""
    exact = [peer for peer in peers if PEERS[peer].keeps_float32]
    rivals = {PEERS[peers[0]].title: peers[:1]} | ({"the fastest": exact} if len(exact) > 1 else {})
    rivals |= {PEERS[peer].title: [peer] for peer in peers if peer not in exact}
    return {f"{build.capitalize()} vs {title}": (build, names) for title, names in rivals.items() for build in builds}


def summary_row(name: str, result: Result, builds: list[str], peers: list[str]) -> dict[str, str]:
    row = {"Model": name}
    for entrant in peers + builds:
        row[PEERS[entrant].title if entrant in peers else entrant.capitalize()] = time_and_error(result, entrant)
    for title, (build, rivals) in comparisons(builds, peers).items():
        row[title] = with_quartiles(speedups(result, build, rivals))
    row["Untuned build"] = f"{result['untuned_build_seconds']:.1f} s"
    if "tuned" in builds:
        row["Tuning"] = tuning_cost(result["tunings"]["tuned"])
    return row


def summary(results: dict[str, Result], builds: list[str], peers: list[str]) -> str:
    rows = [summary_row(name, result, builds, peers) for name, result in results.items()]
    means = {title: mean_speedup(results, *pair) for title, pair in comparisons(builds, peers).items()}
    first = next(iter(results.values()))
    target = first["profiles"][builds[-1]]["target"]
    versions = ", ".join(f"{PEERS[peer].title} {first['engines'][peer]['version']}" for peer in peers)
    return (
        f"{table([*rows, {'Model': '**Geometric mean**'} | means])}\n\n"
        f"CPU {target['cpu']}; threads: {target['threads']}; {versions}. Above 1x, Tilewright is faster. "
        f"A ratio is the median of {len(first['latency_ms'][builds[0]])} rounds, with its quartiles. "
        "After each time is the worst relative L2 error of a float output."
    )


def budget_rivals(result: Result) -> dict[str, str]:
    return {title: rival for title, rival in BUDGET_RIVALS.items() if rival in result["latency_ms"]}


def arithmetic_shares(tuning: dict[str, Any]) -> str:
    shares = sorted(tuning["arithmetic"].items(), key=lambda item: -item[1])
    return ", ".join(f"{share:.0%} {name}" for name, share in shares if share >= 0.005)


def budget_row(result: Result, budget: str) -> dict[str, str]:
    rivals, tuning = budget_rivals(result), result["tunings"][budget]
    return {
        **{title: time_and_error(result, rival) for title, rival in rivals.items()},
        "Under the budget": time_and_error(result, budget),
        **{f"vs {title}": with_quartiles(speedups(result, budget, [rival])) for title, rival in rivals.items()},
        "Error over budget": f"{result['engines'][budget]['rel_l2'] / float(budget):.2f}",
        "Multiply-adds": arithmetic_shares(tuning),
        "Further tuning": tuning_cost(tuning),
    }


def under_budget(results: dict[str, Result], budget: str) -> str:
    rows = [{"Model": name} | budget_row(result, budget) for name, result in results.items()]
    rivals = budget_rivals(next(iter(results.values())))
    means = {f"vs {title}": mean_speedup(results, budget, [rival]) for title, rival in rivals.items()}
    return table([*rows, {"Model": "**Geometric mean**"} | means])


def all_budgets(results: dict[str, Result], budgets: list[str]) -> str:
    """Geometric means over the models, and the worst model's figures."""
    rows = []
    for budget in sorted(budgets, key=float):
        row = {"Budget": budget}
        for title, rival in budget_rivals(next(iter(results.values()))).items():
            row[f"vs {title}"] = mean_speedup(results, budget, [rival])
            row[f"Least vs {title}"] = f"{min(median_speedups(results, budget, [rival])):.2f}x"
        row["Worst error"] = scientific(max(result["engines"][budget]["rel_l2"] for result in results.values()), 2)
        row["Further trials"] = str(max(result["tunings"][budget]["trials"] for result in results.values()))
        rows.append(row)
    return table(rows)


def kernels(profile: dict[str, Any]) -> str:
    total = sum(kernel["ms"] for kernel in profile["kernels"])
    rows = [
        {
            "Kernel": kernel["label"],
            "Arithmetic": kernel["arithmetic"] or "",
            "Calls": str(kernel["calls"]),
            "Time": milliseconds(kernel["ms"]),
            "Of the model": f"{kernel['ms'] / total:.0%}",
            "Of the peak": f"{kernel['share_of_peak']:.0%} {kernel['bound']}" if kernel["bound"] else "",
        }
        for kernel in profile["kernels"]
    ]
    peaks = profile["peaks"]
    rates = ", ".join(f"{gflops:.0f} GFLOP/s in {factors}" for factors, gflops in peaks["gflops_by_factors"].items())
    return (
        f"{table(rows, text_columns=2)}\n\n"
        f"Measured peaks: {rates}, and {peaks['memory_gb_per_s']:.0f} GB/s from memory. "
        "Operations are the direct algorithm's, so some kernels can pass 100%."
    )
