"""Integers wrap also where they come from positions and sizes, which the simplifier otherwise takes for indices."""

import numpy as np
import pytest

FACTORS = [31, 1000003, 2654435761, 6364136223846793005, -7046029254386353131, 2**62, 1000 * 2**40]
MODULI = [7, 1000, 2**32, 2**61 - 1]


def hash_of_positions(rng, positions):
    """Nodes from `h0` to `y`, their constants, and NumPy's result."""
    nodes, constants, h = [], {}, positions
    for step in range(int(rng.integers(3, 9))):
        factor, modulus = np.int64(rng.choice(FACTORS)), np.int64(rng.choice(MODULI))
        choices = [
            ("Mul(H, K)", factor, h * factor),
            ("Mul(H, K)", factor, h * factor),
            ("Add(H, K)", factor, h + factor),
            ("Mul(H, H)", factor, h * h),
            ("Add(H, h0)", factor, h + positions),
            ("BitwiseXor(H, K)", factor, h ^ factor),
            ("Mod(H, K)", modulus, h % modulus),
            ("Div(H, K)", modulus, (h - np.fmod(h, modulus)) // modulus),
            ("Abs(H)", factor, abs(h)),
            ("Max(H, h0)", factor, np.maximum(h, positions)),
        ]
        node, constants[f"k{step}"], h = choices[rng.integers(len(choices))]
        nodes.append(f"h{step + 1} = " + node.replace("H", f"h{step}").replace("K", f"k{step}"))
    nodes.append(f"y = Identity(h{step + 1}) is_less = Less(y, h0)")
    return "\n".join(nodes), {name: np.array(k) for name, k in constants.items()}, h


@pytest.mark.parametrize("seed", range(40))
def test_a_hash_of_positions(seed, tune, make_model):
    count = 70_001  # Too many to be folded into a constant.
    nodes, constants, expected = hash_of_positions(np.random.default_rng(seed), np.arange(count))
    graph = f"""g (float[{"n" if seed % 4 else count}] x) => (int64[?] y, bool[?] is_less) {{
        count = Size(x) h0 = Range(zero, count, one)
        {nodes}
    }}"""
    model = make_model(graph, {"zero": np.array(0), "one": np.array(1), **constants}, opset=18)
    np.savez(tune.folder / "in.npz", x=np.zeros(count, np.float32))
    tune("run", model, "--inputs", "in.npz", "--outputs", "out.npz")
    outputs = np.load(tune.folder / "out.npz")
    np.testing.assert_array_equal(outputs["y"], expected, nodes)
    np.testing.assert_array_equal(outputs["is_less"], expected < np.arange(count), nodes)


@pytest.mark.parametrize(
    "nodes",
    [
        "m = Mul(n, big) a = Abs(m) y = Mod(a, prime)",
        "m = Mul(n, big) narrow = Cast<to=6>(m) y = Cast<to=7>(narrow)",
        "narrow = Cast<to=6>(n) k = Cast<to=6>(prime) m = Mul(narrow, k) y = Cast<to=7>(m)",
        "a = Mul(n, n) b = Mul(a, a) c = Mul(b, b) y = Max(c, n)",
    ],
)
def test_a_hash_of_a_size(nodes, tune, make_model, make_data_set):
    graph = f"g (float[count] x) => (int64 y) {{ n = Size(x) {nodes} }}"
    model = make_model(graph, {"big": np.array(6364136223846793005), "prime": np.array(1000003)})
    for index, count in enumerate((3001, 3002, 5003)):
        make_data_set(model, {"x": np.zeros(count, np.float32)}, index=index)
    tune("verify", model, "--test-data", model.parent)
