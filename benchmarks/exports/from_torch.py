"""Exports through both of PyTorch's exporters. Needs torch, torchvision, transformers and onnxscript."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import torchvision
import transformers
from torch import nn

from benchmarks.exports.case import Export, Feed, main

SMALL_T5 = {"d_model": 64, "d_ff": 128, "d_kv": 16, "num_heads": 4, "num_layers": 2, "use_cache": False}
SMALL_DEBERTA = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4, "num_hidden_layers": 2}


class Calling(nn.Module):  # type: ignore[misc]
    """Gives `call` the parts, and then the inputs."""

    def __init__(self, call: Callable[..., Any], *parts: Any) -> None:
        super().__init__()
        self.call = call
        self.parts = nn.ModuleList(parts)

    def forward(self, *inputs: Any) -> Any:
        return self.call(*self.parts, *inputs)


def exported(make: Callable[[], Any], draw: Callable[[int, int], Sequence[Any]], *, is_new: bool) -> Export:
    """The axes that differ between two runs are open. The old exporter names them by position, as users do."""

    def export(path: Path) -> list[Feed]:
        torch.manual_seed(0)
        network, runs = make().eval(), [tuple(draw(2, 3)), tuple(draw(3, 5)), tuple(draw(1, 2))]
        names = [f"input{k}" for k in range(len(runs[0]))]
        axes = [
            [axis for axis in range(a.dim()) if a.shape[axis] != b.shape[axis]] for a, b in zip(*runs[:2], strict=True)
        ]
        options: dict[str, Any]
        if is_new:
            options = {"dynamic_shapes": (tuple(dict.fromkeys(own, torch.export.Dim.AUTO) for own in axes),)}
        else:
            options = {"dynamic_axes": {n: {a: f"axis{a}" for a in own} for n, own in zip(names, axes, strict=True)}}
        torch.onnx.export(network, runs[0], path, input_names=names, dynamo=is_new, external_data=False, **options)
        return [{name: x.numpy() for name, x in zip(names, run, strict=True)} for run in runs]

    return export


def new(call: Callable[..., Any], parts: Callable[[], Sequence[Any]], draw: Callable[[int, int], Any]) -> Export:
    return exported(lambda: Calling(call, *parts()), draw, is_new=True)


def old(call: Callable[..., Any], parts: Callable[[], Sequence[Any]], draw: Callable[[int, int], Any]) -> Export:
    return exported(lambda: Calling(call, *parts()), draw, is_new=False)


def apply(network: Any, *inputs: Any) -> Any:
    return network(*inputs)


def images(batch: int, size: int) -> list[Any]:
    return [torch.randn(batch, 3, 32 * size, 32 * size + 32)]


def bags(batch: int, size: int) -> list[Any]:
    return [torch.randint(50, (4 * size,)), torch.arange(batch) * 2, torch.rand(4 * size)]


def tokens(batch: int, size: int) -> list[Any]:
    return [
        torch.randint(500, (batch, 3 * size)),
        torch.ones(batch, 3 * size).long(),
        torch.randint(500, (batch, size)),
    ]


def boxes(batch: int, size: int) -> list[Any]:
    corners = torch.rand(4 * size, 2) * 8
    return [torch.randn(batch, 4, 16, 16), torch.cat([corners, corners + 5], 1), torch.rand(4 * size)]


def pool_best_boxes(features: Any, corners: Any, scores: Any) -> Any:
    kept = corners[torchvision.ops.nms(corners, scores, 0.4)]
    return torchvision.ops.roi_align(features, nn.functional.pad(kept, (1, 0)), 3).mean((2, 3)).squeeze()


def spectrum(wave: Any) -> Any:
    return torch.stft(wave, 64, 16, window=torch.hann_window(64), return_complex=True).abs().log1p()


def pass_messages(layer: Any, nodes: Any, edges: Any) -> Any:
    targets = edges[1, :, None].expand(-1, 8)
    strongest = nodes.scatter_reduce(0, targets, layer(nodes[edges[0]]), "amax")
    return strongest[strongest[:, 0] > 0].cumsum(0), torch.logcumsumexp(nodes, 0)


EXPORTS = {
    "dynamo_convnext": new(
        apply, lambda: [torchvision.models.convnext_tiny(num_classes=10)], lambda b, _: images(b, 2)
    ),
    "dynamo_lraspp": new(
        lambda network, x: network(x)["out"],
        lambda: [torchvision.models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None)],
        images,
    ),
    "dynamo_weighted_bags": new(apply, lambda: [nn.EmbeddingBag(50, 8, mode="sum")], bags),
    "dynamo_max_bags": new(apply, lambda: [nn.EmbeddingBag(50, 8, mode="max")], lambda b, s: bags(b, s)[:2]),
    "dynamo_deberta": new(
        lambda network, ids, mask: network(ids, mask)[0],
        lambda: [
            transformers.DebertaV2Model(
                transformers.DebertaV2Config(vocab_size=500, **SMALL_DEBERTA, relative_attention=True)
            )
        ],
        lambda b, s: tokens(b, s)[:2],
    ),
    "dynamo_spectrum": new(spectrum, list, lambda b, s: [torch.randn(b, 100 * s)]),
    "dynamo_graph_network": new(
        pass_messages, lambda: [nn.Linear(8, 8)], lambda b, s: [torch.randn(3 * s, 8), torch.randint(3 * s, (2, 7 * b))]
    ),
    "dynamo_patches": new(
        lambda x: (
            nn.functional.pixel_shuffle(nn.functional.unfold(x, 2, stride=2).unflatten(2, (x.shape[2] // 2, -1)), 2)
            .roll(1, 3)
            .unfold(2, 4, 2)
        ),
        list,
        images,
    ),
    "torchscript_transformer": old(
        apply,
        lambda: [nn.Transformer(32, 4, 1, 1, 64, batch_first=True).decoder],
        lambda b, s: [torch.randn(b, 4, 32), torch.randn(b, 9, 32)],
    ),
    "torchscript_bags": old(apply, lambda: [nn.EmbeddingBag(50, 8)], lambda b, s: bags(b, s)[:2]),
    "torchscript_two_towers": old(
        lambda words, gru, tags, a, b: (gru(words(a))[1][0] * tags(b).mean(1)).sum(1).squeeze(),
        lambda: [nn.Embedding(500, 24), nn.GRU(24, 16, batch_first=True), nn.Embedding(500, 16)],
        lambda b, s: tokens(b, s)[::2],
    ),
    "torchscript_boxes": old(pool_best_boxes, list, boxes),
    "torchscript_squeezed_batch": old(
        lambda network, x: network(x).squeeze(0).softmax(0),
        lambda: [torchvision.models.shufflenet_v2_x0_5(num_classes=10)],
        images,
    ),
    "torchscript_t5": old(
        lambda network, ids, mask, targets: network(ids, mask, targets).logits,
        lambda: [transformers.T5ForConditionalGeneration(transformers.T5Config(vocab_size=500, **SMALL_T5))],
        tokens,
    ),
}

if __name__ == "__main__":
    main(EXPORTS, __doc__)
