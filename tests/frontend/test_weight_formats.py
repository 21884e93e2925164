"""The rarer ways in which ONNX Runtime's operators store weights. NumPy decodes them for an oracle of floats."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from oracle_models import Model
from oracle_models import codes as random_codes

EXPERTS, WIDTH, INNER = 3, 64, 128
E2M1 = np.float32([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6])


def packed(codes, bits):
    digits = (codes[..., None] >> np.arange(bits)) & 1
    return np.packbits(digits.reshape(*codes.shape[:-1], -1).astype(np.uint8), -1, bitorder="little")


@pytest.mark.parametrize("groups", ["shuffled", "uneven"])
def test_groups_choose_the_block_of_each_step(groups, make_model, make_data_set, tune):
    rng = np.random.default_rng(0)
    of_step = rng.permutation(128) // 32 if groups == "shuffled" else rng.integers(0, 4, 128)
    codes, zeros, scales = rng.integers(0, 16, (48, 128)), rng.integers(0, 16, (48, 4)), rng.random((48, 4), np.float32)
    model = Model(
        "(float[n,128] x) => (y) { y = com.microsoft.MatMulNBits<K=128, N=48, bits=4, block_size=32>(x, w, s, z, g) }",
        [],
        {"w": packed(codes, 4).reshape(48, 4, 16), "s": scales, "z": packed(zeros, 4), "g": of_step.astype(np.int32)},
    ).save(make_model)  # fmt: skip
    x = rng.standard_normal((3, 128), np.float32)
    y = x @ ((codes - zeros[:, of_step]) * scales[:, of_step]).T
    make_data_set(model, {"x": x}, {"y": y.astype(np.float32)})
    tune("verify", model, "--test-data", model.parent)


def test_bitsandbytes_weights_need_no_transposition(make_model, make_data_set, run_onnxruntime, tune):
    def product(transposes):
        node = f"MatMulBnb4<K=21, N=7, block_size=16, quant_type=1, transB={transposes}>(x, w, scales)"
        return Model(f"(float[n,m] x) => (y) {{ y = com.microsoft.{node} }}", [], weights).save(make_model)

    weights = {"w": random_codes(np.uint8, 74), "scales": (10,)}
    transposed = run_onnxruntime(product(1), {"x": np.eye(21, dtype=np.float32)})["y"]
    model = product(0)
    make_data_set(model, {"x": np.eye(7, dtype=np.float32)}, {"y": transposed.T})
    tune("verify", model, "--test-data", model.parent)


def tiled_for_ampere(codes):
    output, step = np.indices(codes.shape[1:])
    place = output // 4 * 4 * codes.shape[2] + step // 64 * 256 + output % 4 * 64
    place += step // 32 % 2 * 32 + step % 8 * 4 + step // 8 % 4
    tiled = np.empty_like(codes).reshape(len(codes), -1)
    tiled[:, place] = codes
    return tiled.reshape(codes.shape)


def layer(rng, kind, outputs, depth):
    """The codes, the scales and the global scales of a layer, and the weights that they stand for."""
    bits, block = 3 if kind == "int3" else 4, 16 if kind == "nvfp4" else 32
    codes = rng.integers(0, 1 << bits, (EXPERTS, outputs, depth))
    element = {"fp4": TensorProto.FLOAT8E8M0, "nvfp4": TensorProto.FLOAT8E4M3FN}.get(kind, TensorProto.FLOAT16)
    scales = rng.uniform(0.02, 0.08, (EXPERTS, outputs, depth // block)).astype(
        helper.tensor_dtype_to_np_dtype(element)
    )
    overall = rng.uniform(0.5, 2, EXPERTS).astype(np.float32)
    steps = E2M1[codes] * overall[:, None, None] if "fp4" in kind else codes - (1 << (bits - 1))
    weights = (steps * scales.astype(np.float32).repeat(block, -1)).astype(np.float32)
    return packed(tiled_for_ampere(codes) if kind == "prepacked" else codes, bits), scales, overall, weights


FORMATS = {
    "int3": "expert_weight_bits=3, weights_prepacked=0, block_size=32",
    "prepacked": "weights_prepacked=1, block_size=32",
    "fp4": 'quant_type="fp4", weights_prepacked=1',
    "nvfp4": 'quant_type="nvfp4", weights_prepacked=1',
}


@pytest.mark.parametrize(("kind", "normalises"), [("int3", 0), ("prepacked", 1), ("fp4", 1), ("nvfp4", 0)])
def test_experts_of_each_format(kind, normalises, make_model, make_data_set, run_onnxruntime, tune):
    rng = np.random.default_rng(1)
    (w1, s1, g1, first), (w2, s2, g2, second) = layer(rng, kind, 2 * INNER, WIDTH), layer(rng, kind, WIDTH, INNER)
    shared = f'k=2, activation_type="swiglu", swiglu_fusion=1, normalize_routing_weights={normalises}'

    def mixture(element, node, weights):
        ports = f"({element}[n,{WIDTH}] x, {element}[n,{EXPERTS}] r) => (y)"
        return Model(f"{ports} {{ y = com.microsoft.{node} }}", [], weights, opset=24).save(make_model)

    inputs = {"x": rng.standard_normal((5, WIDTH)).astype("f2"), "r": rng.standard_normal((5, EXPERTS)).astype("f2")}
    plain = mixture("float", f"MoE<{shared}>(x, r, w1, , w2)", {"w1": first, "w2": second})
    y = run_onnxruntime(plain, {name: x.astype("f4") for name, x in inputs.items()})["y"]
    weights = {"w1": w1, "s1": s1, "w2": w2, "s2": s2} | ({"g1": g1, "g2": g2} if "fp4" in kind else {})
    arguments = "x, r, w1, s1, , w2, s2" + (", " * 9 + "g1, g2" if "fp4" in kind else "")
    model = mixture("float16", f"QMoE<{shared}, {FORMATS[kind]}>({arguments})", weights)
    make_data_set(model, inputs, {"y": y.astype("f2")})
    tune("verify", model, "--test-data", model.parent)
