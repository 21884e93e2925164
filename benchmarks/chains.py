"""Times `tune build` on chains whose formulas would double at each link, if anything walked them as trees."""

import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

TUNE = os.environ.get("TILEWRIGHT_TUNE", Path(__file__).resolve().parent.parent / "build" / "bin" / "tune")
DEPTHS = (10, 40, 400)


@dataclass(frozen=True)
class Chain:
    declared: str  # The input's shape in the model.
    shape: tuple[int, ...]  # One that it can have.
    link: str  # From {a} to {b}. {k} is its number, {turn} goes round from 0 to 2, and x{k} is a further input.

    @property
    def has_further_inputs(self) -> bool:
        return "x{k}" in self.link

    def model(self, depth: int) -> onnx.ModelProto:
        inputs = [f"float[{self.declared}] t0"]
        inputs += [f"float[?,4] x{k}" for k in range(depth) if self.has_further_inputs]
        links = "\n".join(self.link.format(a=f"t{k}", b=f"t{k + 1}", k=k, turn=k % 3) for k in range(depth))
        graph = f"chain ({','.join(inputs)}) => (float[] y) {{ {links} y = ReduceSum(t{depth}, last) }}"
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 17]> {graph}')
        model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in CONSTANTS.items())
        return model


CONSTANTS = {
    "one": np.array([1]),
    "two": np.array([2]),
    "last": np.array([-1]),
    "end": np.array([2**63 - 1]),
    "half": np.array(0.5, np.float32),
    "taps": np.random.default_rng(0).uniform(-0.4, 0.4, (4, 4, 2)).astype(np.float32),
    **{f"shape{turn}": np.array([-1, width]) for turn, width in enumerate((35, 21, 15))},
}
CHAINS = {
    "slices": Chain("n", (200,), "{b} = Slice({a}, one, last)"),
    "reshapes": Chain("210", (210,), "r{k} = Reshape({a}, shape{turn}) {b} = Transpose(r{k})"),
    "open reshapes": Chain("n", (420,), "r{k} = Reshape({a}, shape{turn}) {b} = Transpose(r{k})"),
    "wavenet": Chain(
        "1,4,n",
        (1, 4, 70),
        """c{k} = Conv({a}, taps) h{k} = Tanh(c{k}) n{k} = Shape<start=2>(h{k}) from{k} = Neg(n{k})
        tail{k} = Slice({a}, from{k}, end, two) {b} = Add(h{k}, tail{k})""",
    ),
    "poolings": Chain("1,2,n", (1, 2, 99), "{b} = MaxPool<kernel_shape=[3],pads=[1,1],strides=[2],ceil_mode=1>({a})"),
    "broadcasts": Chain("n,4", (3, 4), "{b} = Add({a}, x{k})"),
    "choices": Chain(
        "n,4", (3, 4), "p{k} = Mul({a}, half) q{k} = Sin({a}) c{k} = Less(x{k}, half) {b} = Where(c{k}, p{k}, q{k})"
    ),
    "squares": Chain("5,4", (5, 4), "s{k} = Mul({a}, {a}) {b} = Sub(s{k}, {a})"),
}


def cost_of_building(model: onnx.ModelProto) -> str:
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, Path(folder, "model.onnx"))
        start = time.perf_counter()
        subprocess.run([TUNE, "build", "model.onnx", "-o", "model.so"], cwd=folder, capture_output=True, check=True)
        return f"{time.perf_counter() - start:.1f} s, {Path(folder, 'model.so').stat().st_size / 1e6:.1f} MB"


def main() -> None:
    print("| Chain |", " | ".join(f"{depth} links" for depth in DEPTHS), "|")
    print("| --- |" + " --: |" * len(DEPTHS))
    for name, chain in CHAINS.items():
        print(f"| {name} |", " | ".join(cost_of_building(chain.model(depth)) for depth in DEPTHS), "|", flush=True)


if __name__ == "__main__":
    main()
