"""Races one untuned library with open sizes against ONNX Runtime, at three sizes.

    python -m benchmarks.cliffs.open_sizes FOLDER...

A FOLDER holds model.onnx and its data sets. If there is only one, its longer open extents are also halved and doubled.
"""

import argparse
import statistics
import sys
from pathlib import Path

import onnx

from benchmarks import tables
from benchmarks.cliffs.untuned import add_race_options, open_track
from benchmarks.compare import read_inputs
from benchmarks.dynamic_shapes import scaled
from benchmarks.engine import Inputs

LONGEST_BATCH = 32


def three_sizes(folder: Path) -> list[Inputs]:
    model = folder / "model.onnx"
    given = [read_inputs(model, data_set) for data_set in sorted(folder.glob("test_data_set_*"))]
    extents = {
        dimension.dim_param: extent
        for declared in onnx.load(model, load_external_data=False).graph.input
        for dimension, extent in zip(declared.type.tensor_type.shape.dim, given[0][declared.name].shape, strict=True)
        if dimension.dim_param
    }
    if len(given) > 1 or not extents:
        return given
    longer = [name for name, extent in extents.items() if extent > LONGEST_BATCH] or list(extents)
    return [scaled(model, given[0], longer, factor) for factor in (0.5, 1, 2)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    add_race_options(parser, turn=0.1)
    options = parser.parse_args()
    rows = []
    with open_track(options) as track:
        for folder in options.folders:
            library = track.build(folder / "model.onnx")
            for inputs in three_sizes(folder):
                outcome = track.race(folder / "model.onnx", library, inputs)
                row = {
                    "Model": folder.name,
                    "First input": "x".join(map(str, next(iter(inputs.values())).shape)),
                    "ONNX Runtime": tables.milliseconds(statistics.median(outcome.theirs)),
                    "Untuned": tables.milliseconds(statistics.median(outcome.ours)),
                    "Speed-up": tables.with_quartiles(outcome.speedups),
                    "Error": tables.scientific(outcome.rel_l2, 1),
                }
                print(*row.values(), sep=" | ", file=sys.stderr)
                rows.append(row)
    print(tables.table(rows, text_columns=2))


if __name__ == "__main__":
    main()
