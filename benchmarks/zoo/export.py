"""Exports architectures that are not in the zoo, in the zoo's layout.

    python -m benchmarks.zoo.export OUT_DIR [NAME...]

Needs torch, torchvision, timm, transformers, onnx and onnxruntime. The weights are seeded, except that kokoro is
downloaded.
"""

import argparse
import functools
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Or ONNX Runtime reports its use to its makers.

import numpy as np
import timm
import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download

from benchmarks.zoo.make import Tensors, add_seeded_samples, open_session, write_data_set

Example = tuple[Any, Any]  # A network and its input.


def from_torchvision(name: str, side: int = 224, **options: Any) -> Callable[[], Example]:
    return lambda: (torchvision.models.get_model(name, **options), torch.randn(1, 3, side, side))


def from_timm(name: str, side: int = 224) -> Callable[[], Example]:
    return lambda: (timm.create_model(name), torch.randn(1, 3, side, side))


class HiddenStates(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, network: Any, **options: Any) -> None:
        super().__init__()
        self.network = network
        self.options = options

    def forward(self, example: Any) -> Any:
        return self.network(example, **self.options)[0]


def whisper_encoder() -> Example:
    config = transformers.WhisperConfig(attn_implementation="eager")
    return HiddenStates(transformers.WhisperModel(config).encoder), torch.randn(1, 80, 3000)


def llama() -> Example:
    sizes = {"hidden_size": 576, "intermediate_size": 1536, "num_attention_heads": 9, "num_key_value_heads": 3}
    config = transformers.LlamaConfig(
        vocab_size=4096, num_hidden_layers=6, use_cache=False, attn_implementation="eager", **sizes
    )
    # A ready mask, because the code that would make one cannot be traced.
    causal = torch.full((1, 1, 128, 128), -torch.inf).triu(1)
    return HiddenStates(transformers.LlamaModel(config), attention_mask=causal), torch.randint(4096, (1, 128))


def t5_encoder() -> Example:
    config = transformers.T5Config(vocab_size=4096)
    return HiddenStates(transformers.T5EncoderModel(config)), torch.randint(4096, (1, 128))


def wav2vec2() -> Example:
    config = transformers.Wav2Vec2Config(num_hidden_layers=4, attn_implementation="eager")
    return HiddenStates(transformers.Wav2Vec2Model(config)), torch.randn(1, 32000)


# The compiler's authors profiled these.
STUDIED = {
    "regnet_y": from_torchvision("regnet_y_800mf"),
    "convnext_tiny": from_timm("convnext_tiny"),
    "swin_tiny": from_timm("swin_tiny_patch4_window7_224"),
    "densenet121": from_torchvision("densenet121"),
    "whisper_encoder": whisper_encoder,
    "llama": llama,
    "wav2vec2": wav2vec2,
    "shufflenet_v2": from_torchvision("shufflenet_v2_x1_0"),
    "resnext50": from_torchvision("resnext50_32x4d"),
    "inception_v3": from_torchvision("inception_v3", 299, aux_logits=False, init_weights=False),
}
# These show what a user's network gets, so long as nobody tunes the compiler on them.
UNSEEN = {
    "ghostnet": from_timm("ghostnet_100"),
    "mobilenet_v3": from_torchvision("mobilenet_v3_large"),
    "mobilevit_s": from_timm("mobilevit_s", 256),
    "poolformer_s12": from_timm("poolformer_s12"),
    "squeezenet": from_torchvision("squeezenet1_1"),
    "t5_encoder": t5_encoder,
}


class Segmentation(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.network = torchvision.models.get_model("deeplabv3_resnet50", weights_backbone=None)

    def forward(self, image: Any) -> Any:
        return self.network(image)["out"]


def detr() -> Example:
    config = transformers.DetrConfig(use_pretrained_backbone=False, attn_implementation="eager")
    return HiddenStates(transformers.DetrForObjectDetection(config)), torch.randn(1, 3, 320, 480)


def swin() -> Example:
    # The tracer records a padding only if the example needs it, which this one does at every stage.
    config = transformers.SwinConfig(image_size=448)
    return HiddenStates(transformers.SwinModel(config)), torch.randn(1, 3, 258, 258)


def images(*sides: tuple[int, int]) -> list[tuple[int, ...]]:
    return [(1, 3, *pair) for pair in sides]


IMAGE_AXES = {0: "batch", 2: "height", 3: "width"}
# These keep some axes open, and get a data set for each of three shapes.
OPEN: dict[str, tuple[Callable[[], Example], dict[int, str], list[tuple[int, ...]]]] = {
    "deeplab_open": (
        lambda: (Segmentation(), torch.randn(1, 3, 224, 224)),
        IMAGE_AXES,
        images((129, 161), (224, 224), (520, 520)),
    ),
    "detr_open": (detr, IMAGE_AXES, images((320, 480), (600, 800), (800, 1333))),
    "swin_open": (swin, IMAGE_AXES, images((256, 256), (384, 512), (600, 800))),
    "whisper_open": (whisper_encoder, {0: "batch"}, [(1, 80, 3000), (2, 80, 3000), (4, 80, 3000)]),
}


def download_kokoro(folder: Path) -> None:
    """It takes the phases of empty frequencies, so rounding changes its waveform, even within ONNX Runtime."""
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"), folder / "model.onnx")
    session, rng = open_session(folder / "model.onnx"), np.random.default_rng(0)
    for index, phonemes in enumerate((12, 40, 120)):
        inputs: Tensors = {
            "input_ids": np.pad(rng.integers(43, 70, (1, phonemes)), [(0, 0), (1, 1)]),
            "style": 0.1 * rng.standard_normal((1, 256), dtype=np.float32),
            "speed": np.ones(1, np.float32),
        }
        write_data_set(session, inputs, folder / f"test_data_set_{index}")


def settle(network: Any, example: Any) -> None:
    """Moves biases and gains off their initial constants, and gives batch normalisation real statistics."""
    for parameter in network.parameters():
        if parameter.ndim == 1:
            parameter += 0.1 * torch.randn_like(parameter)
    network.eval()
    norms = [module for module in network.modules() if isinstance(module, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.train().momentum = 1.0
    if norms:
        network(torch.cat([example, torch.randn_like(example)]))
    network.eval()


def another_input(example: Any, seed: int) -> Tensors:
    rng = np.random.default_rng(seed)
    if example.is_floating_point():
        return {"input": rng.standard_normal(example.shape, dtype=np.float32)}
    return {"input": rng.integers(int(example.max()) + 1, size=example.shape)}


def write_model(build: Callable[[], Example], folder: Path, **options: Any) -> Any:
    """Returns the example input."""
    torch.manual_seed(0)
    network, example = build()
    folder.mkdir(parents=True, exist_ok=True)
    with torch.no_grad():
        settle(network, example)
        names = {"input_names": ["input"], "output_names": ["output"]}
        torch.onnx.export(
            network, (example,), folder / "model.onnx", opset_version=17, dynamo=False, **names, **options
        )
    return example


def export_open(
    build: Callable[[], Example], axes: dict[int, str], shapes: list[tuple[int, ...]], folder: Path
) -> None:
    write_model(build, folder, dynamic_axes={"input": axes})
    session = open_session(folder / "model.onnx")
    for index, shape in enumerate(shapes):
        write_data_set(session, {"input": torch.randn(shape).numpy()}, folder / f"test_data_set_{index}")


def export(build: Callable[[], Example], folder: Path) -> None:
    example = write_model(build, folder)
    write_data_set(open_session(folder / "model.onnx"), {"input": example.numpy()}, folder / "test_data_set_0")
    add_seeded_samples(folder, lambda seed: another_input(example, seed))
    (folder / "shapes.txt").write_text(f"input:{'x'.join(map(str, example.shape))}\n")


def main() -> None:
    makers: dict[str, Callable[[Path], None]] = {
        **{name: functools.partial(export, build) for name, build in (STUDIED | UNSEEN).items()},
        **{name: functools.partial(export_open, *recipe) for name, recipe in OPEN.items()},
        "kokoro": download_kokoro,
    }
    parser = argparse.ArgumentParser(description="Export architectures that are not in the zoo.")
    parser.add_argument("out_dir", type=Path)
    parser.add_argument("names", nargs="*", default=list(UNSEEN), help=f"of {', '.join(makers)}")
    options = parser.parse_args()
    if unknown := set(options.names) - set(makers):
        parser.error(f"unknown model {', '.join(sorted(unknown))}")
    for name in options.names:
        makers[name](options.out_dir / name)
        print(f"{name}: made", flush=True)


if __name__ == "__main__":
    main()
