"""Models in ONNX's text form that one library must run as ONNX Runtime does, on several inputs."""

from dataclasses import dataclass, field

import numpy as np
import onnx

RNG = np.random.default_rng(5)


def integers(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


def strings(*values):
    return np.array(values, object)


def codes(dtype, *shape):
    return RNG.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


@dataclass
class Model:
    """Each run lists the inputs in order. There and among the weights, a shape stands for seeded floats."""

    graph: str
    runs: list
    weights: dict = field(default_factory=dict)
    opset: int = 20

    def save(self, make_model):
        path = make_model(f"g {self.graph}", self.weights, opset=self.opset)
        model = onnx.load(path)
        for domain, version in (("ai.onnx.ml", 3), ("com.microsoft", 1)):
            model.opset_import.append(onnx.helper.make_opsetid(domain, version))
        onnx.save(model, path)
        return path

    def inputs(self, path):
        names = [value.name for value in onnx.load(path).graph.input]
        rng = np.random.default_rng(6)
        for run in self.runs:
            arrays = (rng.standard_normal(x, np.float32) if isinstance(x, tuple) else np.asarray(x) for x in run)
            yield dict(zip(names, arrays, strict=True))

    def check(self, make_model, make_data_set, tune, *options):
        path = self.save(make_model)
        for index, inputs in enumerate(self.inputs(path)):
            make_data_set(path, inputs, index=index)
        tune("verify", path, "--test-data", path.parent, *options)

    def refusal(self, make_model, tune):
        """The message with which the import or the only run ends."""
        path = self.save(make_model)
        (inputs,) = self.inputs(path)
        np.savez(path.parent / "in.npz", **{k: x.astype(str) if x.dtype == object else x for k, x in inputs.items()})
        return tune.refuses("run", path, "--inputs", "in.npz", "--outputs", "out.npz")
