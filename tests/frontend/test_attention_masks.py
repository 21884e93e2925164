"""What each query of the attention operators sees.

The pinned ONNX Runtime predates some corrections, so those cases are checked against a plain loop over the rows.
"""

import numpy as np
import pytest
from oracle_models import RNG, Model, integers


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def attend(q, k, v, is_visible):
    """On [batch, head, position, feature], where `is_visible` takes the sequence, the query and the key."""
    y = np.zeros(q.shape, np.float32)
    for b, h, s in np.ndindex(q.shape[:3]):
        keys = [j for j in range(k.shape[2]) if is_visible(b, s, j)]
        if keys:
            shared = h * k.shape[1] // q.shape[1]
            powers = np.exp(k[b, shared, keys].astype(np.float64) @ q[b, h, s] / np.sqrt(q.shape[3]))
            y[b, h, s] = powers @ v[b, shared, keys] / powers.sum()
    return y


QKV = "float[b,4,s,8] q, float[b,2,t,8] k, float[b,2,t,8] v"


@pytest.mark.parametrize("kind", ["bool", "float"])
@pytest.mark.parametrize("is_causal", [0, 1])
def test_a_query_that_sees_no_key_gives_zeros(kind, is_causal, make_model, make_data_set, tune):
    graph = f"g ({QKV}, {kind}[b,1,s,t] mask) => (y) {{ y = Attention<is_causal={is_causal}>(q, k, v, mask) }}"
    model = make_model(graph, opset=23)
    q, k, v = normal(2, 4, 5, 8), normal(2, 2, 21, 8), normal(2, 2, 21, 8)
    mask = RNG.random((2, 1, 5, 21)) < 0.7
    mask[0, 0, :, :2] = mask[1, 0, 3] = False
    q[1, :, 3] = np.nan
    y = attend(q, k, v, lambda b, s, j: mask[b, 0, s, j] and (j <= s or not is_causal))
    given = mask if kind == "bool" else np.where(mask, 0, -np.inf).astype(np.float32)
    make_data_set(model, {"q": q, "k": k, "v": v, "mask": given}, {"y": y})
    tune("verify", model, "--test-data", model.parent, "--atol", "1e-5")
    assert len(tune.json("db", "explain", model)["tasks"]) == 1


def test_the_weights_of_a_hidden_row_are_exactly_zero(make_model, tune, tmp_path):
    graph = f"""g ({QKV}, bool[s,t] mask) => (y, weights) {{
        y, "", "", weights = Attention<qk_matmul_output_mode=3>(q, k, v, mask) }}"""
    mask = np.array([[False] * 3, [True] * 3])
    np.savez(tmp_path / "in.npz", q=normal(1, 4, 2, 8), k=normal(1, 2, 3, 8), v=normal(1, 2, 3, 8), mask=mask)
    tune("run", make_model(graph, opset=23), "--inputs", "in.npz", "--outputs", "out.npz")
    out = np.load(tmp_path / "out.npz")
    assert not out["y"][:, :, 0].any()
    np.testing.assert_array_equal(out["weights"][:, :, 0], 0)
    np.testing.assert_allclose(out["weights"][:, :, 1].sum(-1), 1, rtol=1e-5)


def test_a_causal_mask_ends_at_the_last_key_that_is_no_padding(make_model, make_data_set, tune):
    model = make_model(f"g ({QKV}, int64[b] n) => (y) {{ y = Attention<is_causal=1>(q, k, v, , , , n) }}", opset=24)
    q, k, v, n = normal(4, 4, 3, 8), normal(4, 2, 7, 8), normal(4, 2, 7, 8), integers(7, 3, 2, 0)
    y = attend(q, k, v, lambda b, s, j: j <= s + n[b] - 3)
    make_data_set(model, {"q": q, "k": k, "v": v, "n": n}, {"y": y})
    tune("verify", model, "--test-data", model.parent)


CROSS = "float[b,s,8] q, float[b,t,8] k, float[b,t,8] v"
SELF = "float[b,s,8] q, float[b,s,8] k, float[b,s,8] v"
LEFT_PADDED = np.int32([[0, 0, 1, 1], [1, 1, 1, 1]])
CAUSAL = "com.microsoft.MultiHeadAttention<num_heads=2, unidirectional=1"
CACHE = "float[b,2,p,16] pk, float[b,2,p,16] pv, int32[b] last, int32 total"
GROUPED = f"float[b,s,64] q, float[b,s,32] k, float[b,s,32] v, {CACHE}"
GROUPED_NODE = "com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2"

MODELS = {
    "the_last_query_sees_every_key": Model(
        f"({CROSS}) => (y) {{ y = {CAUSAL}>(q, k, v) }}",
        [[(2, s, 8), (2, t, 8), (2, t, 8)] for s, t in [(1, 5), (3, 5), (4, 4), (4, 2)]],
    ),
    "padding_as_low_as_the_future": Model(
        f"""({SELF}, int32[b,s] mask) => (y, z) {{
            y = {CAUSAL}, mask_filter_value=-3.4028235e38>(q, k, v, , mask) z = {CAUSAL}>(q, k, v, , mask) }}""",
        [[(2, 4, 8), (2, 4, 8), (2, 4, 8), LEFT_PADDED]],
    ),
    "a_bias_that_hides_the_past": Model(
        f"({SELF}, float[b,1,s,s] bias) => (y) {{ y = {CAUSAL}>(q, k, v, , , bias) }}",
        [[(2, 4, 8), (2, 4, 8), (2, 4, 8), np.float32([-np.inf, 0])[LEFT_PADDED[:, None, None].repeat(4, 2)]]],
    ),
    "a_first_prompt_counts_on_from_its_first_position": Model(
        f"""({GROUPED}, int64[b,s] places) => (y, nk, nv) {{
            y, nk, nv = {GROUPED_NODE}, do_rotary=1>(q, k, v, pk, pv, last, total, cos, sin, places) }}""",
        [[(2, 3, 64), (2, 3, 32), (2, 3, 32), (2, 2, 0, 16), (2, 2, 0, 16), np.int32([2, 2]), np.int32(3),
          integers([4, 1, 1], [7, 2, 9])]],
        {"cos": (12, 8), "sin": (12, 8)},
    ),
    "inputs_without_a_use": Model(
        f"""({GROUPED}) => (y, nk, nv) {{
            y, nk, nv = {GROUPED_NODE}>(q, k, v, pk, pv, last, total, cos, sin) }}""",
        [[(1, 1, 64), (1, 1, 32), (1, 1, 32), (1, 2, 2, 16), (1, 2, 2, 16), np.int32([2]), np.int32(3)]],
        {"cos": (12, 8), "sin": (12, 8)},
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", MODELS)
def test_masks_and_positions_agree_with_onnx_runtime(name, make_model, make_data_set, tune):
    MODELS[name].check(make_model, make_data_set, tune)


def by_head(x):
    return x.reshape(*x.shape[:2], -1, 16).transpose(0, 2, 1, 3)


@pytest.mark.parametrize(
    ("stored", "lengths", "query_lengths"), [(0, [4, 1, 3], None), (9, [7, 2, 5], [4, 2, 0]), (4, [4, 1, 4], [1, 1, 4])]
)
def test_grouped_attention_ignores_padded_queries(stored, lengths, query_lengths, make_model, tune, tmp_path):
    more_inputs, more_arguments = (", int32[b] n", ", " * 10 + "n") if query_lengths else ("", "")
    graph = f"""({GROUPED}{more_inputs}) => (y) {{
        y = {GROUPED_NODE}, local_window_size=3>(q, k, v, pk, pv, last, total{more_arguments}) }}"""
    inputs = {"q": normal(3, 4, 64), "k": normal(3, 4, 32), "v": normal(3, 4, 32)}
    inputs |= {"pk": normal(3, 2, stored, 16), "pv": normal(3, 2, stored, 16)}
    inputs |= {"last": np.int32(lengths) - 1, "total": np.int32(max(stored, 4))}
    np.savez(tmp_path / "in.npz", **inputs, **({"n": np.int32(query_lengths)} if query_lengths else {}))
    tune("run", Model(graph, []).save(make_model), "--inputs", "in.npz", "--outputs", "y.npy")

    y = by_head(np.load(tmp_path / "y.npy"))
    for b, (length, fresh) in enumerate(zip(lengths, query_lengths or lengths, strict=True)):
        past = length - fresh
        k, v = (
            np.concatenate([inputs[f"p{name}"][[b], :, :past], by_head(inputs[name])[[b], :, :fresh]], axis=2)
            for name in "kv"
        )
        expected = attend(by_head(inputs["q"])[[b]], k, v, lambda _, s, j, past=past: 0 <= past + s - j < 3)
        rows = fresh if query_lengths else 4  # With query lengths, the rest is unspecified.
        np.testing.assert_allclose(y[[b], :, :rows], expected[:, :, :rows], atol=1e-5)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (
            f"{GROUPED_NODE}>(q, k, v, pk, pv, last, total, , , , , , , , , , , norm)",
            "its input 17 ('norm') is not supported",
        ),
        ("com.microsoft.QuickGelu(q, norm)", "its input 1 ('norm') is not supported"),
    ],
)
def test_an_input_that_nothing_reads_stops_the_import(node, message, make_model, tune):
    model = Model(f"({GROUPED}) => (y) {{ y = {node} }}", [], {"norm": (16,)}).save(make_model)
    assert message in tune.refuses("build", model, "-o", "model.so")
