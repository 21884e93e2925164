"""The operators of ONNX Runtime that language models are published with, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from oracle_models import RNG, Model, codes, integers

TABLES = {"cos": (12, 8), "sin": (12, 8)}
CACHE = "float[b,2,p,32] pk, float[b,2,p,32] pv, int32[b] last, int32 total"
SEPARATE = f"float[b,n,128] q, float[b,n,64] k, float[b,n,64] v, {CACHE}"


def call(fresh, stored, lengths, widths=(128, 64, 64)):
    """The inputs of one call, after which the sequences have these lengths."""
    cache = (len(lengths), 2, stored, 32)
    return [*((len(lengths), fresh, w) for w in widths), cache, cache, np.int32(lengths) - 1, np.int32(max(lengths))]


def attention(attributes, arguments, runs, inputs=SEPARATE, weights=None):
    node = f"com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2, {attributes}>({arguments})"
    return Model(f"({inputs}) => (y, nk, nv) {{ y, nk, nv = {node} }}", runs, weights or {})


def four_bits(element, *shape):
    return RNG.integers(0, 8, shape).astype(helper.tensor_dtype_to_np_dtype(element))


# A prompt, a step of sequences with different lengths, a step in a cache with room to spare, and a second prompt.
CALLS = [(5, 0, [5, 5]), (1, 6, [7, 4]), (1, 9, [3]), (3, 4, [7])]

MODELS = {
    "grouped_attention": attention("scale=0.3", "q, k, v, pk, pv, last, total", [call(*c) for c in CALLS]),
    "packed_and_rotary": attention(
        "do_rotary=1", "q, , , pk, pv, last, total, cos, sin", [call(*c, [256]) for c in CALLS],
        f"float[b,n,256] q, {CACHE}", TABLES,
    ),
    "window_cap_and_sinks": attention(
        "local_window_size=3, softcap=1.5, do_rotary=1, rotary_interleaved=1",
        "q, k, v, pk, pv, last, total, cos, sin, , , sinks", [call(*c) for c in CALLS],
        weights={**TABLES, "sinks": (4,)},
    ),
    "given_positions_and_bias": attention(
        "do_rotary=1, smooth_softmax=1", "q, k, v, pk, pv, last, total, cos, sin, places, bias",
        [[*call(2, 3, [5]), integers([9, 2]), (1, 1, 2, 5)]],
        f"{SEPARATE}, int64[b,n] places, float[b,1,n,t] bias", TABLES,
    ),
    "rotary_embeddings": Model(
        """(float[b,n,48] x, float[b,3,n,16] heads, int64[b,n] places, int64[1] first) => (y, z, w) {
            y = com.microsoft.RotaryEmbedding(x, places, cos, sin)
            z = com.microsoft.RotaryEmbedding<interleaved=1>(heads, first, cos, sin)
            w = com.microsoft.RotaryEmbedding<num_heads=2, rotary_embedding_dim=16>(x, places, cos, sin) }""",
        [[(2, 3, 48), (2, 3, 3, 16), integers([0, 1, 2], [11, 5, 5]), integers(4)]], TABLES,
    ),
    "shown_scores": Model(
        f"""({SEPARATE}, float[b,1,n,t] bias) => (y, float[b,4,n,t] before, z, float[b,4,n,t] after) {{
            y, k1, v1, before = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2, qk_output=1, softcap=2.0,
                local_window_size=3>(q, k, v, pk, pv, last, total, , , , bias)
            z, k2, v2, after = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2, qk_output=2>(
                q, k, v, pk, pv, last, total) }}""",
        [[*call(3, 4, [7]), (1, 1, 3, 7)], [*call(1, 9, [7, 7]), (2, 1, 1, 7)]],
    ),
    "wide_and_scaled_tables": Model(
        """(float[b,n,32] x, int64[b,n] places) => (y) {
            y = com.microsoft.RotaryEmbedding<num_heads=2, rotary_embedding_dim=6, scale=2.0>(x, places, cos, sin) }""",
        [[(1, 3, 32), integers([0, 11, 5])]], TABLES,
    ),
    "quantised_tables": Model(
        """(int64[b,n] ids) => (a, c, d, e, f) {
            a = com.microsoft.GatherBlockQuantized<block_size=16>(signed, ids, scales)
            c = com.microsoft.GatherBlockQuantized<block_size=16, gather_axis=1>(unsigned, ids, scales, points)
            d = com.microsoft.GatherBlockQuantized<block_size=16>(bytes, ids, scales)
            e = com.microsoft.GatherBlockQuantized<block_size=16>(bytes, ids, scales, packed_points)
            f = com.microsoft.GatherBlockQuantized<block_size=16, bits=8>(wide, ids, scales) }""",
        [[integers([0, 4, -1], [2, 2, 3])]],
        {"signed": four_bits(TensorProto.INT4, 5, 96), "unsigned": four_bits(TensorProto.UINT4, 5, 96),
         "points": four_bits(TensorProto.UINT4, 5, 6), "bytes": codes(np.uint8, 5, 48), "scales": (5, 6),
         "packed_points": codes(np.uint8, 5, 3), "wide": codes(np.uint8, 5, 96)},
        opset=21,
    ),
    "sparse_mixer": Model(
        """(float[n,8] x, float[n,4] r) => (y) { y = com.microsoft.MoE<k=2, use_sparse_mixer=1,
            normalize_routing_weights=1, activation_type="swiglu", swiglu_fusion=1>(x, r, w1, , w2) }""",
        [[(5, 8), (5, 4)]], {"w1": (4, 12, 8), "w2": (4, 8, 6)},
    ),
    "bitsandbytes": Model(
        """(float[b,n,21] x) => (y, z) {
            y = com.microsoft.MatMulBnb4<K=21, N=7, block_size=16, quant_type=0>(x, w, scales)
            z = com.microsoft.MatMulBnb4<K=21, N=7, block_size=16, quant_type=1>(x, w, scales) }""",
        [[(2, 3, 21)]], {"w": codes(np.uint8, 74), "scales": (10,)},
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", MODELS)
def test_operators_of_language_models_agree_with_onnx_runtime(name, make_model, make_data_set, tune):
    MODELS[name].check(make_model, make_data_set, tune)


def test_a_past_longer_than_its_cache_is_an_error(make_model, tune):
    message = attention("scale=0.3", "q, k, v, pk, pv, last, total", [call(1, 2, [9])]).refusal(make_model, tune)
    assert "(GroupQueryAttention)" in message
    assert "out of range" in message
