"""A kernel writes nothing past the end of a row. A trial's guard bytes notice it in the last one."""

import numpy as np
import pytest


@pytest.mark.parametrize(("element", "columns"), [("uint8", 17), ("int8", 33), ("int16", 17)])
def test_a_last_lane_that_is_narrowed_is_stored_narrow(tune, make_model, element, columns):
    graph = f"""g (float[9,24] x) => ({element}[9,{columns}] y) {{
        w = DequantizeLinear(bytes, step)
        product = MatMul(x, w)
        y = QuantizeLinear(product, step, zero)
    }}"""
    weights = {"bytes": np.ones((24, columns), np.int8), "step": np.float32(0.15), "zero": np.array(3, element)}
    assert tune.json(make_model(graph, weights, opset=21), "--trials", 1)["failed_trials"] == 0
