"""Channel shuffles of concatenations, against ONNX Runtime."""

import itertools

import numpy as np
import pytest


def integers(*values):
    return np.array(values, np.int64)


def shuffle_model(make_model, widths, groups, *, side, window, splits):
    """Two units, so that the second shuffles what the first has shuffled."""
    channels = sum(widths)
    read = channels - channels // 2 if splits else channels
    pads = [window // 2] * 4
    lines = [f"p{k} = Conv(x, w{k})" for k in range(len(widths))]
    weights = {f"w{k}": (width, 3, 1, 1) for k, width in enumerate(widths)}
    pieces = ", ".join(f"p{k}" for k in range(len(widths)))
    for unit in "ab":
        lines += [
            f"joined_{unit} = Concat<axis=1>({pieces})",
            f"grouped_{unit} = Reshape(joined_{unit}, apart)",
            f"turned_{unit} = Transpose<perm=[0,2,1,3,4]>(grouped_{unit})",
            f"shuffled_{unit} = Reshape(turned_{unit}, together)",
            f"kept_{unit}, rest_{unit} = Split<axis=1>(shuffled_{unit}, halves)",
            f"new_{unit} = Conv<pads={pads}>({'rest' if splits else 'shuffled'}_{unit}, v{unit})",
        ]
        weights[f"v{unit}"] = (channels - channels // 2, read, window, window)
        pieces = f"kept_{unit}, new_{unit}"
    weights |= {
        "apart": integers(1, groups, channels // groups, -1, 5),
        "together": integers(1, channels, -1, 5),
        "halves": integers(channels // 2, channels - channels // 2),
    }
    body = "\n".join([*lines, f"y = Concat<axis=1>({pieces})"])
    return make_model(f"g (float[1,3,{side},5] x) => (float[1,{channels},{side},5] y) {{ {body} }}", weights)


# The last four have pieces that the groups do not match, or halves that cut a group.
SHUFFLES = [((20, 20), 2), ((58, 58), 2), ((12, 12, 12), 3), ((7, 7), 2), ((10, 30), 2), ((24, 24), 4), ((9, 9), 3)]
VARIANTS = itertools.cycle(itertools.product((6, "height"), (1, 3), (True, False)))


@pytest.mark.parametrize(("shuffle", "variant"), list(zip(SHUFFLES * 2, VARIANTS, strict=False)))
def test_shuffles_keep_their_values(tune, make_model, make_data_set, shuffle, variant):
    side, window, splits = variant
    model = shuffle_model(make_model, *shuffle, side=side, window=window, splits=splits)
    make_data_set(model, {"x": np.random.default_rng(0).standard_normal((1, 3, 6, 5), np.float32)})
    tune("verify", model, "--test-data", tune.folder)


@pytest.mark.parametrize("side", [6, "height"])
def test_only_the_half_that_no_layer_reads_is_copied(tune, make_model, side):
    model = shuffle_model(make_model, (20, 20), 2, side=side, window=1, splits=True)
    labels = [task["label"] for task in tune.json("inspect", model)["tasks"]]
    copies = [label.split()[1].split("x")[1] for label in labels if not label.startswith("Conv")]
    assert set(copies[:-1]) == {"20"}  # The last is the output.
