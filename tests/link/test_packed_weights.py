"""Weights of a few bits stay so, in every operator that has them, and their products are exact."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from frontend.oracle_models import Model, codes

K, N = 192, 70
RNG = np.random.default_rng(2)


def scales(*shape):
    return RNG.uniform(0.01, 0.1, shape).astype("f")


def narrow(element, low, high, *shape):
    return RNG.integers(low, high, shape).astype(helper.tensor_dtype_to_np_dtype(element))


def product(nodes, weights, depth=K):
    return Model(f"(float[n,{depth}] x) => (y) {{ {nodes} }}", [[(1, depth)], [(53, depth)]], weights, opset=21)


def n_bits(bits, block, zeros=None, depth=K):
    blocks = -(-depth // block)
    weights = {"w": codes(np.uint8, N, blocks, block * bits // 8), "s": scales(N, blocks)}
    if zeros:
        weights["z"] = codes(np.uint8, N, -(-blocks * bits // 8)) if zeros == "packed" else 100 * scales(N, blocks)
    node = f"com.microsoft.MatMulNBits<K={depth}, N={N}, bits={bits}, block_size={block}>"
    return product(f"y = {node}(x, {', '.join(weights)})", weights, depth)


def dequantised(attributes, weights, then="y = MatMul(x, f)"):
    return product(f"f = DequantizeLinear<{attributes}>({', '.join(weights)}) {then}", weights)


MODELS = {
    "2 bits": n_bits(2, 32),
    "2 bits with zero points": n_bits(2, 16, "packed"),
    "4 bits in a last short block": n_bits(4, 128, "packed", depth=200),
    "4 bits with real zero points": n_bits(4, 64, "real"),
    "8 bits": n_bits(8, 32, "packed"),
    "signed 4-bit blocks": dequantised(
        "axis=0, block_size=32", {"w": narrow(TensorProto.INT4, -8, 8, K, N), "s": scales(6, N)}
    ),
    "unsigned 4-bit blocks of 20": dequantised(
        "axis=0, block_size=20",
        {"w": narrow(TensorProto.UINT4, 0, 16, K, N), "s": scales(10, N), "z": narrow(TensorProto.UINT4, 0, 16, 10, N)},
    ),
    "bytes by column in a Gemm": dequantised(
        "axis=0", {"w": codes(np.int8, N, K), "s": scales(N), "z": codes(np.int8, N)}, "y = Gemm<transB=1>(x, f)"
    ),
    "bitsandbytes": product(
        f"y = com.microsoft.MatMulBnb4<K={K}, N={N}, block_size=64, quant_type=1>(x, w, s)",
        {"w": codes(np.uint8, K * N // 2), "s": scales(3 * N)},
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_packed_weights_agree_with_onnx_runtime(name, make_model, make_data_set, tune):
    MODELS[name].check(make_model, make_data_set, tune, "--rel-l2", 2e-6)
    (task,) = tune.json("inspect", "model.onnx")["tasks"]
    assert task["schedule"].startswith("panels")


def experts(operator, attributes, weights, inputs):
    node = f"com.microsoft.{operator}<k=2, {attributes}>(x, r, {inputs})"
    return Model(
        f"(float[n,32] x, float[n,5] r) => (y) {{ y = {node} }}", [[(n, 32), (n, 5)] for n in (1, 41)], weights
    )


GATED = 'activation_type="swiglu", swiglu_fusion=1, activation_alpha=1.702, activation_beta=1.0, swiglu_limit=0.7'
FLOATS = {"w1": (5, 64, 32), "b1": (5, 64), "w2": (5, 32, 64), "b2": (5, 32)}
NIBBLES = {"w1": codes(np.uint8, 5, 128, 16), "w2": codes(np.uint8, 5, 32, 32), "b1": (5, 128), "b2": (5, 32)}
EXPERTS = {
    **{
        name: experts("MoE", f'activation_type="{name}"', FLOATS, "w1, b1, w2, b2") for name in ("relu", "gelu", "silu")
    },
    "gated": experts("MoE", f"{GATED}, normalize_routing_weights=1", FLOATS | {"w2": (5, 32, 32)}, "w1, b1, w2, b2"),
    "by column": experts(
        "QMoE", GATED, NIBBLES | {"s1": scales(5, 128), "s2": scales(5, 32)}, "w1, s1, b1, w2, s2, b2"
    ),
    "by block": experts(
        "QMoE",
        f"{GATED}, block_size=16, normalize_routing_weights=1",
        NIBBLES
        | {
            "s1": scales(5, 128, 2),
            "s2": scales(5, 32, 4),
            "z1": codes(np.uint8, 5, 128, 1),
            "z2": codes(np.uint8, 5, 32, 2),
        },
        "w1, s1, b1, w2, s2, b2, , , , z1, z2",
    ),
}


@pytest.mark.parametrize("name", EXPERTS)
def test_mixtures_of_experts_agree_with_onnx_runtime(name, make_model, make_data_set, tune):
    EXPERTS[name].check(make_model, make_data_set, tune, "--rel-l2", 1e-5)
    assert [task["schedule"].split()[0] for task in tune.json("inspect", "model.onnx")["tasks"]].count("panels") == 2
