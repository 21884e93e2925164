"""What an error budget gains and costs on two trained models, on real inputs that tuning never saw.

    PYTHONPATH=python python -m benchmarks.trained OUT_DIR [OPTIONS OF scripts/bench]

It downloads the models into OUT_DIR, with packages from PyPI. The budget is 1e-2 unless --max-error gives others.
"""

import argparse
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import tilewright
from benchmarks import tables
from benchmarks.compare import Benchmark, parse_budget, parse_options, read_inputs
from benchmarks.engine import Inputs
from benchmarks.race import ROOT, python_with

REQUIREMENTS = "onnx onnxruntime==1.26.* huggingface_hub safetensors tokenizers==0.22.* pillow scikit-image"

# From the inputs, and the first outputs of the narrowed build and of the float32 one, with a row for each input.
Agreement = Callable[[list[Inputs], Any, Any], str]


def top1_kept(inputs: list[Inputs], actual: Any, expected: Any) -> str:
    return f"top-1 class kept on {np.mean(actual.argmax(-1) == expected.argmax(-1)):.1%} of {len(inputs)} crops"


def worst_cosine(inputs: list[Inputs], actual: Any, expected: Any) -> str:
    masks = np.concatenate([given["attention_mask"] for given in inputs])[..., None]

    def embeddings(states: Any) -> Any:
        pooled = (states.astype(np.float64) * masks).sum(axis=1)
        return pooled / np.linalg.norm(pooled, axis=-1, keepdims=True)

    cosines = (embeddings(actual) * embeddings(expected)).sum(axis=-1)
    return f"cosine at least {np.floor(cosines.min() * 1e6) / 1e6:.6f} on {len(inputs)} sentences"


AGREEMENTS: dict[str, Agreement] = {"resnet50.a1_in1k": top1_kept, "all-MiniLM-L6-v2": worst_cosine}


def first_outputs(library: Path, inputs: list[Inputs]) -> Any:
    session = tilewright.InferenceSession(library)
    return np.concatenate([session.run(None, given)[0] for given in inputs])


def rows_of(benchmark: Benchmark, agreement: Agreement) -> list[dict[str, str]]:
    result = benchmark.result()
    inputs = [read_inputs(benchmark.model, data_set) for data_set in benchmark.unseen]
    expected = first_outputs(benchmark.library("tuned"), inputs)
    rows = []
    for budget in benchmark.options.budgets:
        actual = first_outputs(benchmark.library(budget.name), inputs)
        first = {"Model": benchmark.name, "Budget": budget.name, "Agreement": agreement(inputs, actual, expected)}
        rows.append(first | tables.budget_row(result, budget.name))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out_dir", type=lambda text: Path(text).resolve())
    parser.add_argument("options", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    folders = [arguments.out_dir / name for name in AGREEMENTS]
    if not all((folder / "unseen").exists() for folder in folders):
        download = [python_with("trained", REQUIREMENTS), "-m", "benchmarks.zoo.download", arguments.out_dir]
        subprocess.run(download, cwd=ROOT, stdout=sys.stderr, check=True)

    options = parse_options([*map(str, folders), "--peer", "openvino-default", *arguments.options])
    options.budgets = options.budgets or [parse_budget("1e-2")]
    rows = [row for folder in folders for row in rows_of(Benchmark(folder, options), AGREEMENTS[folder.name])]
    print(tables.table(rows, text_columns=3))


if __name__ == "__main__":
    main()
