"""Packages that were written for ONNX Runtime give their usual outputs on Tilewright, with no change to their code."""

import functools
import os
import subprocess
import sys

import numpy as np
import pytest

pytestmark = pytest.mark.nightly

# Neither package lets its caller name a plugin, so this adds it to each session. All of the model has to move.
THROUGH_THE_PROVIDER = """
import onnxruntime, onnxruntime_ep_tilewright as plugin

onnxruntime.register_execution_provider_library("tilewright", plugin.get_library_path())

class Session(onnxruntime.InferenceSession):
    def __init__(self, model, sess_options, providers):
        sess_options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        super().__init__(model, sess_options, providers=[plugin.get_ep_name()], enable_fallback=False)

onnxruntime.InferenceSession = Session
"""

# Each way of moving a program to Tilewright: the code that runs before it, and a check afterwards that it has moved.
WAYS = {
    "import swapped": (
        "import sys, tilewright; sys.modules['onnxruntime'] = tilewright",
        "assert type(session) is tilewright.InferenceSession",
    ),
    "provider": (THROUGH_THE_PROVIDER, "assert session.get_providers()[0] == plugin.get_ep_name()"),
}

# Each program leaves a list of arrays in `results`, and the package's session in `session`.
FASTEMBED = """
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType

name = "Xenova/all-MiniLM-L6-v2"
TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), 384, "onnx/model.onnx")
embedding = TextEmbedding(name, cache_dir="fastembed_models")
texts = ["A cat sat.", "", "Qu'est-ce qu'un compilateur optimisant ?", "Tiles of a large matrix product. " * 60]
results = [*embedding.embed(texts), *embedding.embed(texts, batch_size=1), *embedding.query_embed("Who sat?")]
session = embedding.model.model
"""
PIPER = """
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
model, config = (hf_hub_download("rhasspy/piper-voices", name + ending) for ending in ("", ".json"))
voice = PiperVoice.load(model, config)
text = "Hello. The quick brown fox jumps over the lazy dog, and then it takes a well earned rest."
without_noise = SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)
results = [chunk.audio_float_array for chunk in voice.synthesize(text, without_noise)]
results.append(numpy.concatenate([chunk.audio_float_array for _ in range(4) for chunk in voice.synthesize(text)]))
session = voice.session
"""


@pytest.fixture(scope="module")
def results_of(root, tmp_path_factory):
    """Runs a program in an environment that has the packages. With no way, it runs on ONNX Runtime."""
    folder = tmp_path_factory.mktemp("packages")
    python = folder / "venv/bin/python"
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", "fastembed", "piper-tts"], check=True)

    @functools.cache
    def run(program, way=None):
        before, after = WAYS[way] if way else ("", "")
        script = "\n".join(["import numpy", before, program, after, "numpy.savez('results.npz', *results)"])
        environment = {**os.environ, "PYTHONPATH": str(root / "python")}
        subprocess.run([python, "-c", script], cwd=folder, env=environment, check=True)
        with np.load(folder / "results.npz") as saved:
            return list(saved.values())

    return run


@pytest.mark.parametrize("way", WAYS)
def test_fastembed_gives_its_usual_embeddings(results_of, way):
    actual, expected = results_of(FASTEMBED, way), results_of(FASTEMBED)
    assert np.shape(expected) == (9, 384)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("way", WAYS)
def test_piper_gives_its_usual_speech(results_of, way):
    *actual, actual_noisy = results_of(PIPER, way)
    *expected, expected_noisy = results_of(PIPER)
    assert len(expected) == 2
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-3, strict=True)
    # By default it draws random numbers, so only the length and the loudness compare.
    assert len(actual_noisy) == pytest.approx(len(expected_noisy), rel=0.1)
    assert actual_noisy.std() == pytest.approx(expected_noisy.std(), rel=0.3)
