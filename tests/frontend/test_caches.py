"""The KV caches of ONNX Runtime's attention that are windowed, quantised or shared between beams.

Older releases of ONNX Runtime lack them, so the oracle is its attention over an ordinary cache with the same contents.
"""

import numpy as np
import pytest
from oracle_models import Model

HEADS, SIZE = 2, 16


def noise(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def grouped(attributes, arguments="", inputs="", cache="float", width=SIZE, weights=None):
    past = f"{cache}[b,{HEADS},p,{width}]"
    graph = f"""(float[b,n,64] q, float[b,n,32] k, float[b,n,32] v, {past} pk, {past} pv, int32[b] last, int32 total
        {inputs}) => (y, nk, nv) {{ y, nk, nv = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads={HEADS},
        {attributes}>(q, k, v, pk, pv, last, total{arguments}) }}"""
    return Model(graph, [], weights or {})


def step(rng, fresh, lengths):
    """The inputs, but for the caches, of a step after which the sequences have these lengths."""
    rows = {name: noise(rng, len(lengths), fresh, width) for name, width in (("q", 64), ("k", 32), ("v", 32))}
    return rows | {"pk": None, "pv": None, "last": np.int32(lengths) - 1, "total": np.array(max(lengths), np.int32)}


def resident_rows(cache, lengths, window, room):
    """What a windowed cache holds of each sequence, if it is filled one row at a time."""
    result = np.zeros_like(cache, shape=(len(cache), HEADS, room, SIZE))
    for sequence, length in enumerate(lengths):
        first = 0
        for end in range(1, length + 1):
            first = end - window if end - first > room else first
        result[sequence, :, : length - first] = cache[sequence, :, first:length]
    return result


def test_a_windowed_cache_holds_the_latest_rows(make_model, make_data_set, run_onnxruntime, tune):
    rng, window = np.random.default_rng(0), 3
    rest = (", cos, sin, , bias", ", float[b,1,n,t] bias")
    options = {"weights": {"cos": (20, 8), "sin": (20, 8)}}
    attributes = f"do_rotary=1, local_window_size={window}"
    plain = grouped(attributes, *rest, **options).save(make_model).rename(tune.folder / "plain.onnx")
    model = grouped(f"{attributes}, sliding_window_cache=1", *rest, **options).save(make_model)
    steps = [(2, [2, 2], 3), (9, [9], 3), (1, [4, 3, 17], 3), (1, [5, 6, 7, 9], 5), (7, [16], 5), (2, [6], 5)]
    for index, (fresh, lengths, room) in enumerate(steps):
        inputs = step(rng, fresh, lengths) | {"bias": noise(rng, len(lengths), 1, fresh, max(lengths))}
        inputs |= {name: noise(rng, len(lengths), HEADS, max(lengths), SIZE) for name in ("pk", "pv")}
        outputs = run_onnxruntime(plain, inputs)
        inputs |= {
            name: resident_rows(inputs[name], np.subtract(lengths, fresh), window, room) for name in ("pk", "pv")
        }
        outputs |= {name: resident_rows(outputs[name], lengths, window, room) for name in ("nk", "nv")}
        make_data_set(model, inputs, outputs, index=index)
    tune("verify", model, "--test-data", model.parent)


@pytest.mark.parametrize(("bits", "kind"), [(8, "PER_TENSOR"), (8, "PER_CHANNEL"), (4, "PER_CHANNEL")])
def test_a_quantised_cache_rounds_its_new_rows(bits, kind, make_model, make_data_set, run_onnxruntime, tune):
    rng, half = np.random.default_rng(bits), 1 << (bits - 1)
    shape = (1, 1, 1, 1) if kind == "PER_TENSOR" else (1, HEADS, 1, SIZE)
    scales = {name: (rng.uniform(1, 3, shape) / half).astype(np.float32) for name in "kv"}
    plain = grouped("scale=0.2").save(make_model).rename(tune.folder / "plain.onnx")
    model = grouped(
        f'scale=0.2, k_quant_type="{kind}", v_quant_type="{kind}", kv_cache_bit_width={bits}', ", , , , , , ks, vs",
        cache="int8" if bits == 8 else "uint8", width=SIZE * bits // 8, weights={"ks": scales["k"], "vs": scales["v"]},
    ).save(make_model)  # fmt: skip

    def steps_of(x, scale):
        return np.clip(np.rint(x / scale), -half, half - 1)

    def stored(steps, lengths):
        codes = steps if bits == 8 else (steps[..., ::2] + 8) + (steps[..., 1::2] + 8) * 16
        is_filled = np.arange(steps.shape[2])[:, None] < np.reshape(lengths, (-1, 1, 1, 1))
        return (codes * is_filled).astype(np.int8 if bits == 8 else np.uint8)

    for index, (fresh, room, lengths) in enumerate([(5, 0, [5, 5]), (1, 9, [7, 4]), (3, 4, [7])]):
        inputs = step(rng, fresh, lengths)
        rounded = dict(inputs)
        for name, scale in scales.items():
            past = steps_of(noise(rng, len(lengths), HEADS, room, SIZE), scale)
            inputs[f"p{name}"], rounded[f"p{name}"] = stored(past, np.subtract(lengths, fresh)), past * scale
            rounded[name] = steps_of(inputs[name], scale.ravel()) * scale.ravel()
        outputs = run_onnxruntime(plain, rounded)
        outputs |= {f"n{name}": stored(steps_of(outputs[f"n{name}"], scale), lengths) for name, scale in scales.items()}
        make_data_set(model, inputs, outputs, index=index)
    tune("verify", model, "--test-data", model.parent)


def multi_head(inputs="", arguments=""):
    past = f"float[b,{HEADS},p,{SIZE}]"
    graph = f"""(float[b,n,32] q, float[b,n,32] k, float[b,n,32] v, {past} pk, {past} pv {inputs}) => (y, nk, nv) {{
        y, nk, nv = com.microsoft.MultiHeadAttention<num_heads={HEADS}, unidirectional=1>(
            q, k, v, , , , pk, pv{arguments}) }}"""
    return Model(graph, [])


@pytest.mark.parametrize("has_beams", [False, True])
def test_a_cache_with_room_is_filled_on(has_beams, make_model, make_data_set, run_onnxruntime, tune):
    rng, room, width = np.random.default_rng(1), 8, 3
    plain = multi_head().save(make_model).rename(tune.folder / "plain.onnx")
    beam_input = (", int32[g,w,p] beams", ", beams") if has_beams else ("", "")
    model = multi_head(f", int32[1] filled{beam_input[0]}", f", filled{beam_input[1]}").save(make_model)
    for index, (fresh, filled) in enumerate([(4, 0), (1, 4), (1, 7), (2, 3)]):
        inputs = {name: noise(rng, 2 * width, fresh, 32) for name in "qkv"}
        caches = {name: noise(rng, 2 * width, HEADS, room, SIZE) for name in ("pk", "pv")}
        beams = rng.integers(0, width, (2, width, room), np.int32)
        owners = (beams + width * np.arange(2)[:, None, None]).reshape(-1, 1, room, 1)
        follows = has_beams and fresh == 1
        pasts = {name: np.take_along_axis(x, owners, 0) if follows else x for name, x in caches.items()}
        outputs = run_onnxruntime(plain, inputs | {name: x[:, :, :filled] for name, x in pasts.items()})
        for name in "kv":
            rows, outputs[f"n{name}"] = outputs[f"n{name}"][:, :, filled:], caches[f"p{name}"].copy()
            outputs[f"n{name}"][:, :, filled : filled + fresh] = rows
        inputs |= caches | {"filled": np.int32([filled])} | ({"beams": beams} if has_beams else {})
        make_data_set(model, inputs, outputs, index=index)
    tune("verify", model, "--test-data", model.parent)


def test_a_step_that_does_not_fit_its_cache_is_an_error(make_model, tune):
    full = multi_head(", int32[1] filled", ", filled")
    full.runs = [[*[(1, 2, 32)] * 3, *[(1, HEADS, 4, SIZE)] * 2, np.int32([3])]]
    assert "has no room for" in full.refusal(make_model, tune)
    narrow = grouped("sliding_window_cache=1, local_window_size=5")
    narrow.runs = [[(1, 1, 64), *[(1, 1, 32)] * 2, *[(1, HEADS, 4, SIZE)] * 2, np.int32([2]), np.int32(3)]]
    assert "room for that many rows" in narrow.refusal(make_model, tune)
