"""Whole decoders: their tokens, their caches, their libraries' sizes, and tuning them with no options."""

import ctypes
import itertools
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from decoders import POSITIONS, SIZE, WIDTH, Decoder

import tilewright
from tilewright._library import Input, Output
from tilewright._tensors import set_input

KINDS = ["grouped", "concatenated", "scattered", "written out"]
STEPS = list(itertools.pairwise([0, 70, 71, 72, 73]))


def error(actual, expected):
    return np.linalg.norm(actual.astype("f") - expected) / np.linalg.norm(expected.astype("f"))


def expected_logits(decoder, folder, run_onnxruntime, batch=1):
    """A causal model gives a text the same logits in one call as in many."""
    plain = Decoder("concatenated" if decoder.attention == "scattered" else decoder.attention, decoder.weights)
    inputs = plain.step(0, STEPS[-1][1], batch) | plain.empty_caches(0, batch)
    return run_onnxruntime(plain.save(folder / "plain.onnx"), inputs)["logits"]


def bound(session, caches):
    binding = session.io_binding()
    binding.bind_output("logits")
    for past, present in Decoder.caches().items():
        value = tilewright.OrtValue.ortvalue_from_numpy(caches[past])
        binding.bind_ortvalue_input(past, value)
        binding.bind_ortvalue_output(present, value)
    return binding


def run_bound(session, binding, inputs):
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    session.run_with_iobinding(binding)
    return binding.get_outputs()[0].numpy()


def generate(decoder, session, batch=1):
    caches, logits = decoder.empty_caches(80, batch), []
    for begin, end in STEPS:
        rows, *presents = session.run(None, decoder.step(begin, end, batch) | caches)
        caches = dict(zip(caches, presents, strict=True))
        logits.append(rows)
    return np.concatenate(logits, axis=1)


@pytest.mark.parametrize("weights", ["float32", "float16", "int4"])
@pytest.mark.parametrize("attention", KINDS)
def test_a_decoder_generates_what_onnx_runtime_does(tune, tmp_path, run_onnxruntime, attention, weights):
    decoder = Decoder(attention, weights)
    model = decoder.save(tmp_path / "model.onnx")
    actual = generate(decoder, tilewright.InferenceSession(model), batch=2)
    limit = 5e-3 if weights == "float16" else 1e-5
    assert error(actual, expected_logits(decoder, tmp_path, run_onnxruntime, batch=2)) < limit

    # A layer is four products, two updates of a cache, and attention.
    tasks = tune.json("inspect", model, "--opt-dim", "n=1")["tasks"]
    forms = [task["schedule"].split()[0] for task in tasks for _ in range(task["count"])]
    assert [forms.count(form) for form in ("lookup", "panels", "update", "flash")] == [1, 9, 4, 2]
    assert not any("MatMul" in task["label"] for task in tasks if task["schedule"].startswith("direct"))


def test_accuracy_level_4_is_as_close_as_onnx_runtime_and_exact_overrules_it(tune, tmp_path, run_onnxruntime):
    decoder = Decoder(weights="int4", accuracy_level=4)
    model = decoder.save(tmp_path / "model.onnx")
    expected = expected_logits(decoder, tmp_path, run_onnxruntime)
    theirs = error(run_onnxruntime(model, decoder.step(0, 73) | decoder.empty_caches(0))["logits"], expected)
    assert error(generate(decoder, tilewright.InferenceSession(model)), expected) < 1.2 * theirs
    assert error(generate(decoder, tilewright.InferenceSession(model, exact=True)), expected) < 1e-5
    assert "accuracy_level allows products of bytes" in tune("verify", model).stderr


@pytest.mark.parametrize("weights", ["float32", "float16"])
@pytest.mark.parametrize("attention", ["grouped", "scattered"])
def test_a_cache_in_place_gets_only_its_new_rows(tmp_path, attention, weights):
    decoder = Decoder(attention, weights)
    session = tilewright.InferenceSession(decoder.save(tmp_path / "model.onnx"))
    caches = {name: np.full_like(cache, np.nan) for name, cache in decoder.empty_caches(80).items()}
    binding = bound(session, caches)
    logits = [run_bound(session, binding, decoder.step(begin, end)) for begin, end in STEPS]
    np.testing.assert_array_equal(np.concatenate(logits, axis=1), generate(decoder, session))
    for cache in caches.values():
        assert np.isfinite(cache[:, :, :73]).all()
        assert np.isnan(cache[:, :, 73:]).all()


def test_a_concatenated_cache_grows_in_one_buffer_through_the_c_api(tmp_path):
    decoder = Decoder("concatenated")
    session = tilewright.InferenceSession(decoder.save(tmp_path / "model.onnx"))
    _, *pasts = session.run(None, decoder.step(0, 5) | decoder.empty_caches(0))
    step = decoder.step(5, 7)
    _, *expected = session.run(None, step | dict(zip(decoder.caches(), pasts, strict=True)))

    def run_in(buffers):
        views = {
            name: buffer[: past.size].reshape(past.shape)
            for name, buffer, past in zip(decoder.caches(), buffers, pasts, strict=True)
        }
        keep, library = [], session._library
        inputs = (Input * 5)()
        for slot, (name, array) in enumerate((step | views).items()):
            set_input(inputs, slot, name, session._description.input_types, array, keep)
        outputs = (Output * 5)(Output(), *(Output(None, buffer.ctypes.data, buffer.nbytes) for buffer in buffers))
        library.check(library.run(session._session, inputs, 5, outputs, ctypes.c_size_t(5)))
        library.release(outputs, 5)

    buffers = [np.resize(past, present.size) for past, present in zip(pasts, expected, strict=True)]
    with pytest.raises(tilewright.InputError, match=r"'past\.1\.v' is too short: this step needs 7 .* room for 6"):
        run_in([*buffers[:-1], buffers[-1][:-1]])
    run_in(buffers)
    for buffer, present in zip(buffers, expected, strict=True):
        np.testing.assert_array_equal(buffer, present.ravel())


def shifted_present(binding, caches):
    cache = caches["past.1.v"]
    binding.bind_output("present.1.v", "cpu", 0, np.float32, [1, 1, 1, SIZE], cache.ctypes.data + 4)


def swapped_presents(binding, caches):
    binding.bind_ortvalue_output("present.1.v", tilewright.OrtValue(caches["past.1.k"]))


def shared_presents(binding, caches):
    buffer = tilewright.OrtValue(np.zeros_like(caches["past.1.k"]))
    for name in ("present.1.k", "present.1.v"):
        binding.bind_ortvalue_output(name, buffer)


def small_logits(binding, caches):
    binding.bind_ortvalue_output("logits", tilewright.OrtValue.ortvalue_from_shape_and_type([1, 1, 3], np.float32))


@pytest.mark.parametrize("attention", ["grouped", "scattered"])
@pytest.mark.parametrize(
    ("end", "spoil", "message"),
    [
        (9, None, "too short"),
        (8, shifted_present, "'present.1.v' overlaps input 'past.1.v'; .* one address"),
        (8, swapped_presents, "'present.1.v' overlaps input 'past.1.k'"),
        (8, shared_presents, "'present.1.v' overlaps that of 'present.1.k'"),
        (8, small_logits, "output 'logits' .* needs"),
    ],
)
def test_a_refused_step_leaves_every_cache_as_it_was(tmp_path, attention, end, spoil, message):
    decoder = Decoder(attention)
    session = tilewright.InferenceSession(decoder.save(tmp_path / "model.onnx"))
    caches = decoder.empty_caches(8)
    binding = bound(session, caches)
    run_bound(session, binding, decoder.step(0, 6))
    before = {name: cache.copy() for name, cache in caches.items()}
    if spoil:
        spoil(binding, caches)
    with pytest.raises(tilewright.InputError, match=message):
        run_bound(session, binding, decoder.step(6, end))
    np.testing.assert_equal(caches, before)
    assert np.isfinite(run_bound(session, bound(session, caches), decoder.step(6, 8))).all()


@pytest.mark.parametrize(("weights", "bits"), [("float32", 32), ("float16", 16), ("int4", 5)])
def test_one_copy_of_the_weights_serves_every_shape_and_the_embedding(tune, tmp_path, weights, bits):
    def library_bytes(words):
        model = Decoder(weights=weights, words=words).save(tmp_path / "model.onnx")
        shapes = ["--opt-shapes", "ids:1x1", "--opt-shapes", "ids:1x9", "--opt-shapes", "ids:1x90"]
        return tune.json("build", model, "-o", "m.so", *shapes)["library_bytes"]

    assert library_bytes(40_000) - library_bytes(8_000) == pytest.approx(32_000 * WIDTH * bits / 8, rel=0.03)


@pytest.mark.parametrize("attention", KINDS)
def test_a_decoder_is_tuned_and_timed_with_no_options(tune, tmp_path, run_onnxruntime, attention):
    decoder = Decoder(attention, "int4")
    model = decoder.save(tmp_path / "model.onnx")
    result = tune(model, "--trials", 60, "-o", "m.so")
    assert "guessed" not in result.stderr
    assert "warning" not in result.stderr.replace("warning: the tuned layouts and fusions lost", "")
    token, prompt = (line for line in result.stderr.splitlines() if "this decoder gets kernels" in line)
    assert "n=1," in token
    # The usual prompt is longer than the table of rotary positions.
    assert f"n={64 if attention == 'grouped' else 256}," in prompt
    session = tilewright.InferenceSession(tmp_path / "m.so")
    assert session.get_inputs()[-1].shape == ["b", 2, "p", SIZE]
    assert error(generate(decoder, session), expected_logits(decoder, tmp_path, run_onnxruntime)) < 1e-5

    timed = tune.json("bench", "m.so", "--prompt", 40, "--generate", 7)
    assert (timed["prompt_tokens"], timed["generated_tokens"]) == (40, 7)
    assert timed["first_token_ms"] > 0
    assert timed["tokens_per_second"] > 0


def test_a_decoder_that_slices_its_positions_is_tuned_and_timed_within_them(tune, tmp_path):
    model = Decoder("concatenated", slices_positions=True).save(tmp_path / "model.onnx")
    notes = tune("build", model, "-o", "m.so").stderr
    assert re.findall(r"gets kernels for .*(n=\d+, p=\d+)", notes) == ["n=1, p=63", "n=64, p=0"]
    assert tune.json("bench", "m.so", "--prompt", POSITIONS - 2, "--generate", 2)["generated_tokens"] == 2
    assert f"fewer than {POSITIONS + 1} tokens" in tune.refuses("bench", "m.so", "--prompt", POSITIONS, "--generate", 1)


def test_a_decoder_with_a_past_of_fixed_length_is_timed_beyond_it(tune, tmp_path):
    model = Decoder("concatenated").save(tmp_path / "model.onnx")
    assert tune.json("bench", model, "--dim", "p=3", "--prompt", 9, "--generate", 2)["generated_tokens"] == 2


def test_sizes_and_lengths_that_do_not_fit_are_refused(tune, tmp_path, small_model):
    model = Decoder().save(tmp_path / "decoder.onnx")
    assert "--opt-dim: no input has an open dimension named 'd'" in tune.refuses("inspect", model, "--opt-dim", "d=3")
    assert "write NAME=SIZE, for example --opt-dim" in tune.refuses("inspect", model, "--opt-dim", "n")
    assert "out of range" in tune.refuses("bench", model, "--prompt", POSITIONS, "--generate", 1)
    assert "this is no decoder" in tune.refuses("bench", small_model, "--prompt", 4)
    assert " 6x5x9x9" in tune("inspect", small_model, "--opt-dim", "batch=6").stdout


@pytest.mark.parametrize("arithmetic", ["weights16", "weights8", "weights4", "int8-blocks", "int4-blocks"])
def test_a_budget_narrows_a_float_decoder(tune, tmp_path, model, add_trade, run_onnxruntime, arithmetic):
    add_trade(arithmetic)
    tune("build", model, "--max-error", 1e-2, "-o", "m.so")
    actual = generate(Decoder(), tilewright.InferenceSession(tmp_path / "m.so"))
    typical = 5e-4 if "16" in arithmetic else 1.2e-2 if "8" in arithmetic else 0.2
    assert typical / 3 < error(actual, expected_logits(Decoder(), tmp_path, run_onnxruntime)) < 3 * typical


@pytest.fixture
def model(tmp_path):
    return Decoder().save(tmp_path / "model.onnx")


PEAK_GROWTH = """
import resource, sys, numpy as np, tilewright
session = tilewright.InferenceSession(sys.argv[1], threads=1)
x = np.ones((1, 1, 6000, 16), "f")
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
(y,) = session.run(None, {"x": x})
np.testing.assert_allclose(y, x, rtol=1e-4)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
"""


@pytest.mark.parametrize("is_causal", [0, 1])
def test_long_attention_needs_no_room_for_its_scores(tune, make_model, root, is_causal):
    graph = f"g (float[1,1,length,16] x) => (y) {{ y = Attention<is_causal={is_causal}>(x, x, x) }}"
    tune("build", make_model(graph, opset=23), "-o", "m.so")
    command = [sys.executable, "-c", PEAK_GROWTH, tune.folder / "m.so"]
    kilobytes = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(root / "python")})
    assert int(kilobytes) < 12_000  # The scores are 144 MB.
