"""The operators that ONNX Runtime's optimiser and quantiser leave in a model, against ONNX Runtime."""

import numpy as np
import pytest
from oracle_models import RNG, Model, codes, floats

STEPS = {"s": np.float32(0.0213), "z": np.uint8(120), "t": np.float32(0.0371), "fine": np.float32(1 / 256)}
MASK = np.int32([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]])


def small_codes(*shape):
    """Weights with which ONNX Runtime's 16-bit sums cannot saturate on any CPU."""
    return codes(np.int8, *shape) // 2


def words(*shape):
    return RNG.integers(0, 9, shape, np.int32)


MODELS = {
    "activations_and_normalisations": Model(
        """(float[b,n,8] x) => (y, total, z) {
            a = com.microsoft.Gelu(x) c = com.microsoft.FastGelu(a, v) d = com.microsoft.BiasGelu(c, v)
            e = com.microsoft.QuickGelu<alpha=1.5>(d)
            y, "", "", total = com.microsoft.SkipLayerNormalization<epsilon=0.01>(e, x, g, v, g)
            f = com.microsoft.SkipSimplifiedLayerNormalization(y, x, g) z = SimplifiedLayerNormalization(f, v) }""",
        [[(2, 3, 8)]], {"v": (8,), "g": (8,)},
    ),
    "named_statistics_and_earlier_names": Model(
        """(float[1,n,4] x, float[1,1,n,2] grid) => (y, inverse, z, w) {
            a, m1, i1, total = com.microsoft.SkipLayerNormalization(x, x, g, g)
            c, m2, i2 = com.microsoft.SkipSimplifiedLayerNormalization(a, total, g)
            y, inverse = SimplifiedLayerNormalization(c, g) z = com.microsoft.TransposeMatMul<transA=1>(x, x)
            w = com.microsoft.GridSample<mode="bicubic", align_corners=1>(image, grid) }""",
        [[(1, 3, 4), (1, 1, 3, 2)]], {"g": (4,), "image": (1, 2, 4, 5)},
    ),
    "embedding_and_attention": Model(
        """(int32[b,n] ids, int32[b,n] mask) => (y, lengths) {
            x, lengths = com.microsoft.EmbedLayerNormalization(ids, mask, table, places, table, g, g, mask)
            y = com.microsoft.Attention<num_heads=2, qkv_hidden_sizes=[6,6,10]>(x, w, bias, lengths) }""",
        [[words(2, 5), MASK]], {"table": (9, 8), "places": (7, 8), "g": (8,), "w": (8, 22), "bias": (22,)},
    ),
    "causal_attention_with_a_past": Model(
        """(float[b,n,8] x, int32[b,total] mask, float[2,b,2,p,4] past) => (y, present) {
            y, present = com.microsoft.Attention<num_heads=2, unidirectional=1, scale=0.7>(x, w, bias, mask, past) }""",
        [[(2, 3, 8), MASK, (2, 2, 2, 2, 4)], [(2, 1, 8), MASK, (2, 2, 2, 4, 4)]], {"w": (8, 24), "bias": (24,)},
    ),
    "cross_attention": Model(
        """(float[b,n,8] q, float[b,m,8] k, int32[b,m] mask, float[1,2,n,m] extra) => (y) {
            y = com.microsoft.MultiHeadAttention<num_heads=2>(q, k, k, bias, mask, extra) }""",
        [[(2, 3, 8), (2, 5, 8), MASK, (1, 2, 3, 5)]], {"bias": (24,)},
    ),
    "packed_mask_and_shown_scores": Model(
        """(float[b,n,8] q, int32[m] ends) => (y, float[b,2,n,n] scores) {
            y, k, v, scores = com.microsoft.MultiHeadAttention<num_heads=2, unidirectional=1>(q, q, q, , ends) }""",
        [[(2, 4, 8), np.int32([4, 2, 0, 4, 8, 0, 4, 8])], [(2, 4, 8), np.int32([4, 3])]],
    ),
    "products_with_activations": Model(
        """(float[4,2,3] x, float[1,2,5,5] image, float[3,4] m) => (y, z, w) {
            y = com.microsoft.FusedMatMul<transA=1, transBatchA=1, transBatchB=1, alpha=0.5>(x, x)
            z = com.microsoft.FusedConv<activation="Clip", activation_params=[-0.5,0.5], pads=[1,1,1,1]>(image, k)
            w = com.microsoft.FusedGemm<activation="LeakyRelu", activation_alpha=0.2, transB=1>(m, m) }""",
        [[(4, 2, 3), (1, 2, 5, 5), (3, 4)]], {"k": (3, 2, 3, 3)},
    ),
    "quantised_products": Model(
        """(float[1,n,32] x, uint8[n,32] q) => (a, b, c, d, e) {
            a = com.microsoft.DynamicQuantizeMatMul(x, w, scales, , bias)
            b = com.microsoft.MatMulIntegerToFloat(q, w, s, scales, z)
            c = com.microsoft.QGemm<alpha=0.5>(q, s, z, w, t, none, offsets)
            d = com.microsoft.MatMulNBits<K=32, N=6, bits=4, block_size=16>(x, packed, blocks, points)
            rows = Unsqueeze(q, front) e = com.microsoft.QAttention<num_heads=1>(rows, w, bias, s, fine, , z) }""",
        [[(1, 3, 32), codes(np.uint8, 3, 32)]],
        {**STEPS, "w": small_codes(32, 6), "scales": floats(1, 2, 3, 4, 5, 6) / 99, "bias": (6,), "none": np.int8(0),
         "offsets": np.arange(6, dtype=np.int32), "packed": codes(np.uint8, 6, 2, 8), "blocks": (12,),
         "points": codes(np.uint8, 6), "front": np.int64([0])},
    ),
    "quantised_lstm": Model(
        """(float[t,b,3] x) => (y) { y = com.microsoft.DynamicQuantizeLSTM<hidden_size=2>(
            x, w, r, bias, , , , , scale, none, scale, none) }""",
        [[(4, 2, 3)]],
        {"w": small_codes(1, 3, 8), "r": small_codes(1, 2, 8), "bias": (1, 16), "scale": floats(0.02),
         "none": np.int8([0])},
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", MODELS)
def test_fused_operators_agree_with_onnx_runtime(name, make_model, make_data_set, tune):
    MODELS[name].check(make_model, make_data_set, tune)


def test_qlinear_operators_are_within_one_step_of_onnx_runtime(make_model, make_data_set, tune):
    nodes = [
        "QLinearAdd(x, s, z, x, t, z, t, z)",
        "QLinearMul(x, s, z, x, t, z, t, z)",
        "QLinearSigmoid(x, s, z, s, z)",
        "QLinearLeakyRelu<alpha=0.2>(x, s, z, t, z)",
        "QLinearSoftmax<axis=1, opset=13>(x, s, z, fine, none)",
        "QLinearConcat<axis=2>(t, z, x, s, z, x, t, z)",
        "QLinearWhere(flags, x, s, z, x, t, z, t, z)",
        "QLinearGlobalAveragePool<channels_last=1>(x, s, z, s, z)",
        "QLinearAveragePool<kernel_shape=[2,3], strides=[2,1], pads=[0,1,0,1]>(x, s, z, t, z)",
    ]
    outputs = ", ".join(f"y{k}" for k in range(len(nodes)))
    body = " ".join(
        f"q{k} = com.microsoft.{node} y{k} = com.microsoft.DequantizeLinear(q{k}, unit, none)"
        for k, node in enumerate(nodes)
    )
    weights = {**STEPS, "none": np.uint8(0), "unit": np.float32(1), "flags": RNG.random(5) < 0.5}
    model = Model(f"(uint8[n,3,4,5] x) => ({outputs}) {{ {body} }}", [[codes(np.uint8, 2, 3, 4, 5)]], weights)
    model.check(make_model, make_data_set, tune, "--atol", "1")
