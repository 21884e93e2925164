"""Downloads two trained models from Hugging Face, and gives them real inputs in the zoo's layout.

    python -m benchmarks.zoo.download OUT_DIR

benchmarks/trained.py runs it, in an environment with the packages that it needs.
"""

import argparse
import re
import shutil
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from benchmarks.zoo.make import Tensors, open_session, write_data_set, write_samples
from benchmarks.zoo.photographs import CALIBRATION_PHOTOGRAPHS, SIDE, UNSEEN_PHOTOGRAPHS, crops

CALIBRATION_COUNT, UNSEEN_COUNT = 32, 300
TOKENS = 64

Samples = tuple[list[Tensors], list[Tensors]]  # For calibration, and unseen.


def resnet_of(weights: Tensors) -> onnx.ModelProto:
    """timm's ResNet of bottleneck blocks. Writing it out spares an install of PyTorch."""
    nodes: list[onnx.NodeProto] = []

    def node(operator: str, *inputs: str, **attributes: int | list[int]) -> str:
        name = f"{operator}_{len(nodes)}"
        nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))  # type: ignore[arg-type]
        return name

    def layer(x: str, conv: str, norm: str, stride: int = 1) -> str:
        pad = weights[f"{conv}.weight"].shape[-1] // 2
        x = node("Conv", x, f"{conv}.weight", strides=[stride] * 2, pads=[pad] * 4)
        parameters = (f"{norm}.{name}" for name in ("weight", "bias", "running_mean", "running_var"))
        return node("BatchNormalization", x, *parameters)

    x = node("Relu", layer("image", "conv1", "bn1", stride=2))
    x = node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in sorted(name.removesuffix(".conv3.weight") for name in weights if name.endswith(".conv3.weight")):
        is_first = block.endswith(".0")
        stride = 2 if is_first and block != "layer1.0" else 1
        y = node("Relu", layer(x, f"{block}.conv1", f"{block}.bn1"))
        y = node("Relu", layer(y, f"{block}.conv2", f"{block}.bn2", stride))
        y = layer(y, f"{block}.conv3", f"{block}.bn3")
        shortcut = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", stride) if is_first else x
        x = node("Relu", node("Add", y, shortcut))
    logits = node("Gemm", node("Flatten", node("GlobalAveragePool", x)), "fc.weight", "fc.bias", transB=1)

    graph = helper.make_graph(
        nodes,
        "resnet",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, SIDE, SIDE])],
        [helper.make_tensor_value_info(logits, TensorProto.FLOAT, [1, len(weights["fc.bias"])])],
        [numpy_helper.from_array(array, name) for name, array in sorted(weights.items()) if array.dtype == np.float32],
    )
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])


def resnet50(model: Path) -> Samples:
    onnx.save(resnet_of(load_file(hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors"))), model)
    calibration = crops(CALIBRATION_PHOTOGRAPHS, CALIBRATION_COUNT, seed=1)
    unseen = crops(UNSEEN_PHOTOGRAPHS, UNSEEN_COUNT, seed=2)
    return [{"image": image} for image in calibration], [{"image": image} for image in unseen]


def sentences() -> list[str]:
    """The prose of Python's language reference, each sentence once, shuffled."""
    text = " ".join(" ".join(topics.values()).split())
    prose = sorted({part for part in re.split(r"(?<=\.) ", text) if re.fullmatch(r"[A-Z][^=*>|]{40,}\.", part)})
    return [prose[index] for index in np.random.default_rng(1).permutation(len(prose))]


def minilm(model: Path) -> Samples:
    repository = "Xenova/all-MiniLM-L6-v2"
    shutil.copyfile(hf_hub_download(repository, "onnx/model.onnx"), model)
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.enable_truncation(TOKENS)
    tokenizer.enable_padding(length=TOKENS)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    samples = [
        {name: np.array([getattr(encoding, field)], np.int64) for name, field in fields.items()}
        for encoding in tokenizer.encode_batch(sentences()[: CALIBRATION_COUNT + UNSEEN_COUNT])
    ]
    return samples[:CALIBRATION_COUNT], samples[CALIBRATION_COUNT:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out_dir", type=Path)
    out_dir = parser.parse_args().out_dir
    for name, fetch in {"resnet50.a1_in1k": resnet50, "all-MiniLM-L6-v2": minilm}.items():
        folder = out_dir / name
        if not (folder / "unseen").exists():
            folder.mkdir(parents=True, exist_ok=True)
            calibration, unseen = fetch(folder / "model.onnx")
            write_data_set(open_session(folder / "model.onnx"), calibration[0], folder / "test_data_set_0")
            write_samples(folder, calibration, unseen)


if __name__ == "__main__":
    main()
