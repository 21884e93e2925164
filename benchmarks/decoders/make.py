"""Writes one decoder of the benchmark: python -m benchmarks.decoders.make OUT_DIR/MODEL

It needs the packages of REQUIREMENTS in compare.py. The folder gets what ONNX Runtime GenAI's builder makes, and the
tokens of a text. One in 4 bits also gets the same model without `accuracy_level`, and its float weights for llama.cpp.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Or ONNX Runtime reports its use to its makers.

import subprocess
import sys
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import onnx
import torch
import transformers

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
PUBLISHED = {"smollm2": SMOLLM, "whisper": "openai/whisper-base"}
TEXT = Path(__file__).resolve().parents[2] / "docs/architecture.md"


def build(source: list[str], folder: Path, precision: str) -> None:
    options = ["-o", str(folder), "-p", precision, "-e", "cpu", "-c", str(folder.parent / "downloads")]
    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
    subprocess.run([*builder, *source, *options, "--extra_options", "hf_token=false"], check=True)


def write_exact(folder: Path) -> None:
    """Its products are in float32, so it is the reference."""
    model = onnx.load(folder / "model.onnx", load_external_data=False)
    for node in model.graph.node:
        for attribute in node.attribute:
            if attribute.name == "accuracy_level":
                attribute.i = 1
    onnx.save(model, folder / "exact.onnx")


def drop_inner_shapes(path: Path) -> None:
    """The builder declares wrong ones in a float16 model for the CPU, on which ONNX Runtime fails."""
    model = onnx.load(path, load_external_data=False)
    del model.graph.value_info[:]
    onnx.save(model, path)


def write_gguf(model: Any, path: Path) -> None:
    config = model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():  # A tied head is not among them.
        weights = parameter.detach().float().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp turns neighbouring features together, and not the halves of a head.
            halves = weights.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
            weights = halves.swapaxes(1, 2).reshape(weights.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def generated_decoder(vocabulary: int) -> Any:
    """371 million random weights. Unlike SmolLM2 it has long heads, an untied head, and weights that need 32 bits."""
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=vocabulary,
        hidden_size=1024,
        intermediate_size=2816,
        num_hidden_layers=24,
        num_attention_heads=8,
        num_key_value_heads=2,
        tie_word_embeddings=False,
    )
    return transformers.LlamaForCausalLM(config)


def make(folder: Path) -> None:
    """Its name is a model's and a precision."""
    name, precision = folder.name.split("_")
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM)
    source = PUBLISHED.get(name, str(folder.parent / "downloads" / name))
    if name not in PUBLISHED:
        for part in (generated_decoder(len(tokenizer)), tokenizer):
            part.save_pretrained(source)
    build(["-m" if name in PUBLISHED else "-i", source], folder, precision)
    if precision == "fp16":
        drop_inner_shapes(folder / "model.onnx")
    if precision == "int4":
        write_exact(folder)
        write_gguf(transformers.AutoModelForCausalLM.from_pretrained(source), folder / "float32.gguf")
    np.save(folder / "tokens.npy", tokenizer(TEXT.read_text())["input_ids"])


if __name__ == "__main__":
    make(Path(sys.argv[1]))
