"""Draws small graphs, races each untuned against ONNX Runtime, and lists the worst.

    python -m benchmarks.cliffs.drawn [--graphs N] [--seed N] [--only NAME...] [--keep DIR]

Families take turns, and so do usual, odd and open sizes. A graph counts if either engine takes over 0.1 ms. Its name,
as pooling-7, draws it again with the same seed. The status is 1 if a graph fails or is wrong.
"""

import argparse
import itertools
import statistics
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from benchmarks import tables
from benchmarks.cliffs.blocks import BLOCKS
from benchmarks.cliffs.operators import OPERATORS
from benchmarks.cliffs.sketch import KINDS_OF_SIZES, Sketch
from benchmarks.cliffs.untuned import Outcome, Track, add_race_options, open_track
from benchmarks.race import BenchError

FAMILIES = {family.__name__: family for family in OPERATORS + BLOCKS}
SHORTEST_MILLISECONDS = 0.1
# ONNX Runtime's own Fourier transforms are this far out.
LARGEST_REL_L2 = 2e-3
WORST_SHOWN = 12


@dataclass(frozen=True)
class Drawn:
    name: str
    sketch: Sketch
    model: onnx.ModelProto

    @property
    def description(self) -> str:
        shapes = " and ".join("x".join(map(str, array.shape)) for array in self.sketch.inputs.values())
        return ", ".join([f"{shapes} ({self.sketch.sizes})", *self.sketch.choices])


def draw(name: str, seed: int) -> Drawn:
    family, _, number = name.partition("-")
    rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
    sketch = Sketch(rng, KINDS_OF_SIZES[int(number) % len(KINDS_OF_SIZES)])
    return Drawn(name, sketch, sketch.model(FAMILIES[family](sketch)))


def names(only: list[str]) -> Iterator[str]:
    yield from (name for name in only if name not in FAMILIES)
    families = [name for name in only if name in FAMILIES] if only else list(FAMILIES)
    for number in itertools.count() if families else ():
        yield from (f"{family}-{number}" for family in families)


def measure(graph: Drawn, track: Track, keep: Path | None) -> Outcome:
    folder = keep / graph.name if keep else track.work
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(graph.model, folder / "model.onnx")
    if keep:
        arrays = {name: x.astype(str) if x.dtype == object else x for name, x in graph.sketch.inputs.items()}
        np.savez(folder / "inputs.npz", allow_pickle=False, **arrays)
    library = track.build(folder / "model.onnx")
    outcome = track.race(folder / "model.onnx", library, graph.sketch.inputs)
    library.unlink()
    if outcome.rel_l2 > LARGEST_REL_L2:
        raise BenchError(f"its relative L2 error is {outcome.rel_l2:.2g}")
    return outcome


def row_of(graph: Drawn, outcome: Outcome) -> dict[str, str]:
    return {
        "Graph": graph.name,
        "Inputs and options": graph.description,
        "ONNX Runtime": tables.milliseconds(statistics.median(outcome.theirs)),
        "Untuned": tables.milliseconds(statistics.median(outcome.ours)),
        "Speed-up": f"{outcome.speedup:.2f}x",
    }


def summary(speedups: list[float]) -> dict[str, str]:
    return {
        "Graphs": str(len(speedups)),
        "At 1.0x or more": f"{np.mean(np.array(speedups) >= 1):.1%}",
        "Below 0.5x": str(sum(speedup < 0.5 for speedup in speedups)),
        "Least": f"{min(speedups):.2f}x",
        "Median": f"{statistics.median(speedups):.2f}x",
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--graphs", type=int, default=500, help="how many have to count (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME", help=f"graphs, or of {', '.join(FAMILIES)}")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="saves each model there, with its inputs")
    add_race_options(parser, turn=0.01)
    options = parser.parse_args()
    for name in options.only:
        family, dash, number = name.partition("-")
        if family not in FAMILIES or (dash and not number.isdecimal()):
            parser.error(
                f"'{name}' is neither a family nor a graph, as pooling or pooling-7; --help lists the families"
            )

    counted: list[tuple[float, dict[str, str]]] = []
    failures: list[str] = []
    with open_track(options) as track:
        for name in names(options.only):
            if len(counted) + len(failures) >= options.graphs:
                break
            graph = draw(name, options.seed)
            try:
                outcome = measure(graph, track, options.keep)
            except BenchError as error:
                failures.append(f"- {name}, {graph.description}: {error}")
                print(failures[-1], file=sys.stderr)
                continue
            print(*row_of(graph, outcome).values(), sep=" | ", file=sys.stderr)
            if max(statistics.median(outcome.ours), statistics.median(outcome.theirs)) > SHORTEST_MILLISECONDS:
                counted.append((outcome.speedup, row_of(graph, outcome)))

    if failures:
        print("### Failed\n", *failures, "", sep="\n")
    if counted:
        worst = [row for _, row in sorted(counted, key=lambda pair: pair[0])[:WORST_SHOWN]]
        print(f"### The worst\n\n{tables.table(worst, text_columns=2)}\n")
        print(f"### All\n\n{tables.table([summary([speedup for speedup, _ in counted])], text_columns=0)}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
