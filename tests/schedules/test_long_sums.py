"""Long sums are at least as accurate as ONNX Runtime's, along any axis, and at fixed and open lengths."""

import numpy as np
import pytest

SUMS = {
    "all": ("ReduceSum(x)", (1500, 1001), lambda x: x.sum(keepdims=True)),
    "rows": ("ReduceMean<axes=[1]>(x)", (3, 500_003), lambda x: x.mean(1, keepdims=True)),
    "columns": ("ReduceMean<axes=[0]>(x)", (100_003, 19), lambda x: x.mean(0, keepdims=True)),
    "squares": ("ReduceL2<axes=[1]>(x)", (2, 300_000), lambda x: np.sqrt((x * x).sum(1, keepdims=True))),
    "softmax": ("Softmax(x)", (2, 200_000), lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True)),
    "product": ("Gemm<transA=1>(x, x)", (100_000, 24), lambda x: x.T @ x),
    "short product": ("Gemm<transB=1>(x, x)", (48, 4096), lambda x: x @ x.T),
}


@pytest.mark.parametrize("is_open", [False, True], ids=["fixed", "open"])
@pytest.mark.parametrize("name", SUMS)
def test_a_long_sum(name, is_open, tune, make_model, run_onnxruntime):
    node, shape, exact = SUMS[name]
    dims = "m,n" if is_open else ",".join(map(str, shape))
    model = make_model(f"g (float[{dims}] x) => (float[?,?] y) {{ y = {node} }}")
    x = np.random.default_rng(0).uniform(0.9, 1.1, shape).astype(np.float32)
    np.savez(tune.folder / "in.npz", x=x)
    tune("build", model, "-o", "model.so")
    tune("run", "model.so", "--inputs", "in.npz", "--outputs", "out.npz")
    expected = exact(x.astype(float))

    def error(y):
        return np.linalg.norm(y - expected) / np.linalg.norm(expected)

    two_roundings = 2 * np.finfo(np.float32).eps
    assert error(np.load(tune.folder / "out.npz")["y"]) <= max(
        error(run_onnxruntime(model, {"x": x})["y"]), two_roundings
    )
