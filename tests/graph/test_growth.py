"""Chains whose formulas double at each link. If anything walked them as trees, these builds would never end."""

import numpy as np
import pytest

DEPTH = 48
CONSTANTS = {
    "one": np.array([1]),
    "two": np.array([2]),
    "last": np.array([-1]),
    "end": np.array([2**63 - 1]),
    **{f"shape{k}": np.array(shape) for k, shape in enumerate(((6, 35), (10, 21), (14, 15)))},
    "taps": (4, 4, 2),
    "half": np.array(0.5, np.float32),
}
# The input's declared and real shapes, and one link from `A` to `B`, with `#` for its number.
CHAINS = {
    "slices": ("n", (200,), "B = Slice(A, one, last)"),
    "reshapes": ("210", (210,), "r# = Reshape(A, shape%) B = Transpose(r#)"),
    "wavenet": (
        "1,4,n",
        (1, 4, 70),
        """c# = Conv(A, taps) h# = Tanh(c#) n# = Shape<start=2>(h#) from# = Neg(n#)
        tail# = Slice(A, from#, end, two) B = Add(h#, tail#)""",
    ),
    "poolings": ("1,2,n", (1, 2, 99), "B = MaxPool<kernel_shape=[3], pads=[1,1], strides=[2], ceil_mode=1>(A)"),
    "broadcasts": ("n,4", (3, 4), "B = Add(A, x#)"),
    "choices": ("n,4", (3, 4), "p# = Mul(A, half) q# = Sin(A) k# = Less(x#, half) B = Where(k#, p#, q#)"),
    "squares": ("5,4", (5, 4), "s# = Mul(A, A) B = Sub(s#, A)"),
}


@pytest.mark.parametrize("name", CHAINS)
def test_a_long_chain_builds_into_a_small_library(name, tune, make_model, make_data_set):
    declared, shape, link = CHAINS[name]
    rng = np.random.default_rng(0)
    inputs, ports, nodes = {"t0": rng.random(shape, np.float32)}, [f"float[{declared}] t0"], []
    for k in range(DEPTH):
        text = link.replace("(A", f"(t{k}").replace(" A)", f" t{k})").replace("B =", f"t{k + 1} =")
        nodes.append(text.replace("#", str(k)).replace("%", str(k % 3)))
        if "x#" in link:
            inputs[f"x{k}"] = rng.random((1 if k % 5 == 0 else 3, 4), np.float32)
            ports.append(f"float[?,4] x{k}")
    body = "\n".join(nodes)
    model = make_model(
        f"g ({','.join(ports)}) => (float[] y) {{ {body} y = ReduceSum<keepdims=1>(t{DEPTH}, last) }}", CONSTANTS
    )
    assert tune.json("build", model, "-o", "model.so", timeout=120)["library_bytes"] < 2e6
    tune("verify", "model.so", "--test-data", make_data_set(model, inputs))
