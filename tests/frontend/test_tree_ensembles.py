"""Seeded random tree ensembles against ONNX Runtime, and the refusal of malformed ones."""

from dataclasses import dataclass

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
MEMBER = len(MODES)
AGGREGATES = ["AVERAGE", "SUM", "MIN", "MAX"]
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC"]
# Few, so that features often equal thresholds.
VALUES = [-np.inf, -3, -1, -0.5, -0.0, 0, 0.5, 1, 2, 3, 4, 40, np.inf]
CATEGORIES = [0.0, 1.0, 2.0, 3.0, 4.0, 40.0]
BATCHES = [1, 3, 37, 300]
WIDTH = 70


@dataclass
class Branch:
    mode: int
    feature: int
    operands: list
    tracks_missing: bool
    if_true: object  # A Branch, or a leaf's weights by target.
    if_false: object


class Grower:
    """Weights are multiples of 1/16, so that sums are exact in any order, and ties are true ties."""

    def __init__(self, rng, modes):
        self.rng = rng
        self.modes = modes if rng.random() < 0.6 else [rng.choice(modes)]
        self.features = rng.choice(WIDTH, rng.choice([2, 9, WIDTH]), replace=False)
        self.missing_share = rng.choice([0, 0.5])

    def weight(self, least=-16):
        return self.rng.integers(least, 17) / 16

    def tree(self, depth, leaf, *, is_root=True):
        rng = self.rng
        if depth == 0 or (not is_root and rng.random() < 0.3):
            return leaf()
        mode = int(rng.choice(self.modes))
        operands = list(rng.choice(CATEGORIES, rng.integers(1, 6)) if mode == MEMBER else rng.choice(VALUES, 1))
        children = [self.tree(depth - 1, leaf, is_root=False) for _ in range(2)]
        tracks_missing = rng.random() < self.missing_share
        return Branch(mode, int(rng.choice(self.features)), operands, tracks_missing, *children)

    def forest(self, leaf_of_tree, least_depth=0):
        deepest = self.rng.choice([2, 5, 11])
        count = self.rng.choice([1, 2, 9, 40] if deepest < 11 else [1, 3])
        depths = self.rng.integers(least_depth, deepest + 1, count)
        return [self.tree(depth, lambda k=k: leaf_of_tree(k)) for k, depth in enumerate(depths)]


def attributes_with_ids(trees, prefix, rng):
    """A set becomes a chain of tests that each have a copy of the subtree, as in LightGBM's models."""
    nodes, votes = [], []

    def add(number, node, ids):
        row = [number, next(ids), "LEAF", 0, 0.0, 0, 0, 0]
        nodes.append(row)
        if isinstance(node, dict):
            votes.extend((number, row[1], target, weight) for target, weight in node.items())
            return row[1]
        first, *rest = node.operands
        otherwise = Branch(**vars(node) | {"operands": rest}) if rest else node.if_false
        row[2:6] = "BRANCH_EQ" if node.mode == MEMBER else MODES[node.mode], node.feature, first, node.tracks_missing
        row[6:] = add(number, node.if_true, ids), add(number, otherwise, ids)
        return row[1]

    for number, tree in enumerate(trees):
        add(3 * number, tree, iter(range(1 << 30)))
    votes = [votes[k] for k in rng.permutation(len(votes))]
    names = [
        "treeids",
        "nodeids",
        "modes",
        "featureids",
        "values",
        "missing_value_tracks_true",
        "truenodeids",
        "falsenodeids",
    ]
    lists = {f"nodes_{name}": list(column) for name, column in zip(names, zip(*nodes, strict=True), strict=True)}
    lists["nodes_missing_value_tracks_true"] = list(map(int, lists["nodes_missing_value_tracks_true"]))
    names = ["treeids", "nodeids", "ids", "weights"]
    return lists | {
        f"{prefix}_{name}": list(column) for name, column in zip(names, zip(*votes, strict=True), strict=True)
    }


def attributes_with_positions(trees, dtype):
    branches, leaves = [], []

    def add(node):
        if isinstance(node, dict):
            leaves.append(next(iter(node.items())))
            return len(leaves) - 1, 1
        branches.append(entry := [node])
        position = len(branches) - 1
        entry += [*add(node.if_true), *add(node.if_false)]
        return position, 0

    roots = [add(tree)[0] for tree in trees]
    nodes, *links = zip(*branches, strict=True)
    members = [value for node in nodes if node.mode == MEMBER for value in (*node.operands, np.nan)]
    tensors = {
        "nodes_modes": np.array([node.mode for node in nodes], np.uint8),
        "nodes_splits": np.array([node.operands[0] for node in nodes], dtype),
        "leaf_weights": np.array([weight for _, weight in leaves], dtype),
    } | ({"membership_values": np.array(members, dtype)} if members else {})
    names = ["nodes_truenodeids", "nodes_trueleafs", "nodes_falsenodeids", "nodes_falseleafs"]
    return {
        "tree_roots": roots,
        "nodes_featureids": [node.feature for node in nodes],
        "nodes_missing_value_tracks_true": [int(node.tracks_missing) for node in nodes],
        "leaf_targetids": [target for target, _ in leaves],
        **dict(zip(names, links, strict=True)),
        **{name: numpy_helper.from_array(array) for name, array in tensors.items()},
    }


def in_doubles(attributes):
    """Thresholds move to where float32 cannot tell them from the features."""
    for name in {"nodes_values", "target_weights", "class_weights", "base_values"} & set(attributes):
        values = np.array(attributes.pop(name), np.float64) * (1 - 1e-12 * (name == "nodes_values"))
        attributes[f"{name}_as_tensor"] = numpy_helper.from_array(values)
    return attributes


def voters(grower, targets, least=-16):
    """How a tree's leaves vote: for the tree's own target, for all, or for some."""
    rng = grower.rng
    choices = [
        lambda tree: [tree % targets],
        lambda _: range(targets),
        lambda _: rng.choice(targets, rng.integers(1, min(targets, 3) + 1), replace=False),
    ]
    choose = choices[rng.integers(len(choices))]
    return lambda tree: {int(target): grower.weight(least) for target in choose(tree)}


def regressor(rng, dtype):
    grower = Grower(rng, range(MEMBER + 1))
    targets = int(rng.choice([1, 1, 2, 5, 21]))
    trees = grower.forest(voters(grower, targets))
    attributes = attributes_with_ids(trees, "target", rng)
    attributes |= {"n_targets": targets, "aggregate_function": rng.choice(AGGREGATES)}
    attributes |= {"post_transform": rng.choice(TRANSFORMS)}
    if rng.random() < 0.5:
        attributes["base_values"] = [grower.weight() for _ in range(targets)]
    return "TreeEnsembleRegressor", 1, in_doubles(attributes) if dtype == np.float64 else attributes


def classifier(rng, dtype):
    grower = Grower(rng, range(MEMBER + 1))
    classes = int(rng.choice([2, 2, 2, 3, 18]))
    least = rng.choice([-16, 1])
    if classes > 2:
        leaf_of_tree = voters(grower, classes, least)
    else:
        # The last tree has negative votes, since versions of ONNX Runtime differ on a single class without any.
        voted_for = [[0], [0], [1], [0, 1]][rng.integers(4)]
        leaf_of_tree = lambda _: {target: grower.weight() for target in voted_for}  # noqa: E731
    trees = grower.forest(leaf_of_tree)
    if classes == 2:
        trees.append(dict.fromkeys(voted_for, -0.0625))
    attributes = attributes_with_ids(trees, "class", rng) | {"post_transform": rng.choice(TRANSFORMS)}
    labels = [int(label) for label in rng.permutation(classes) + 5]
    attributes |= (
        {"classlabels_int64s": labels} if rng.random() < 0.6 else {"classlabels_strings": list(map(str, labels))}
    )
    if count := rng.choice([0, classes, 1 if classes == 2 else 0]):
        attributes["base_values"] = [grower.weight() for _ in range(count)]
    return "TreeEnsembleClassifier", 2, in_doubles(attributes) if dtype == np.float64 else attributes


def trees_of_single_votes(rng, modes, targets):
    grower = Grower(rng, modes)
    is_mixed = rng.random() < 0.5
    return grower.forest(lambda k: {int(rng.integers(targets) if is_mixed else k % targets): grower.weight()}, 1)


def tree_ensemble(rng, dtype):
    """Without sets and transforms, where ONNX Runtime departs from the specification."""
    targets = int(rng.choice([1, 2, 7]))
    attributes = attributes_with_positions(trees_of_single_votes(rng, [0, 1, 2, 3, 5], targets), dtype)
    return "TreeEnsemble", 1, attributes | {"n_targets": targets, "aggregate_function": int(rng.integers(4))}


def save(path, ensembles, dtype=np.float32, shape=("rows", WIDTH)):
    nodes = [
        helper.make_node(
            op_type, ["x"], [f"y{k}_{n}" for n in range(outputs)], f"trees{k}", domain="ai.onnx.ml", **attributes
        )
        for k, (op_type, outputs, attributes) in enumerate(ensembles)
    ]
    x = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
    outputs = [helper.make_empty_tensor_value_info(name) for node in nodes for name in node.output]
    opsets = [("", 20), ("ai.onnx.ml", 5 if nodes[0].op_type == "TreeEnsemble" else 3)]
    graph = helper.make_graph(nodes, "g", [x], outputs)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid(*each) for each in opsets], ir_version=10), path
    )
    return path


def examples(rng, rows, dtype):
    values = [*VALUES, np.nan, np.nan, 0.25, 2.5] if np.dtype(dtype).kind == "f" else range(-4, 6)
    return rng.choice(values, (rows, WIDTH)).astype(dtype)


CASES = [
    *((make, dtype) for make in (regressor, classifier, tree_ensemble) for dtype in (np.float32, np.float64)),
    (classifier, np.int64),
    (classifier, np.float32),
]


@pytest.mark.parametrize("seed", range(len(CASES)))
def test_random_ensembles_agree_with_onnxruntime(seed, tmp_path, tune, make_data_set):
    rng = np.random.default_rng(seed)
    make, dtype = CASES[seed % len(CASES)]
    model = save(tmp_path / "model.onnx", [make(rng, dtype) for _ in range(8)], dtype)
    for index, rows in enumerate(BATCHES):
        make_data_set(model, {"x": examples(rng, rows, dtype)}, index=index)
    tune("verify", model, "--test-data", tmp_path)


def leaf_reached(node, row):
    while isinstance(node, Branch):
        x, first = row[node.feature], node.operands[0]
        holds = [x <= first, x < first, x >= first, x > first, x == first, x != first, x in node.operands][node.mode]
        node = node.if_true if holds or (node.tracks_missing and np.isnan(x)) else node.if_false
    return node


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_sets_and_transforms_follow_the_specification(dtype, tmp_path, tune, make_data_set):
    rng = np.random.default_rng(np.dtype(dtype).itemsize)
    x = examples(rng, 150, dtype)
    ensembles, outputs = [], {}
    for k, targets in enumerate([1, 1, 1, 2, 3, 7]):
        trees = trees_of_single_votes(rng, [*range(MEMBER), *[MEMBER] * 6], targets)
        options = {"n_targets": targets, "post_transform": k % 3}
        ensembles.append(("TreeEnsemble", 1, attributes_with_positions(trees, dtype) | options))
        y = np.array(
            [[sum(leaf_reached(tree, row).get(t, 0.0) for tree in trees) for t in range(targets)] for row in x]
        )
        outputs[f"y{k}_0"] = [y, np.exp(y) / np.exp(y).sum(1, keepdims=True), 1 / (1 + np.exp(-y))][k % 3].astype(dtype)
    model = save(tmp_path / "model.onnx", ensembles, dtype)
    make_data_set(model, {"x": x}, outputs)
    tune("verify", model, "--test-data", tmp_path)


def stump(op_type="TreeEnsembleRegressor", **changes):
    """Feature 1 is compared with 0.5."""
    prefix = "target" if op_type == "TreeEnsembleRegressor" else "class"
    tree = Branch(0, 1, [0.5], False, {0: 0.25}, {0: 0.75})
    if op_type == "TreeEnsemble":
        return op_type, 1, attributes_with_positions([tree], np.float32) | {"n_targets": 1} | changes
    attributes = attributes_with_ids([tree], prefix, np.random.default_rng(0))
    attributes |= {"n_targets": 1} if prefix == "target" else {"classlabels_int64s": [4, 9]}
    return op_type, 1 if prefix == "target" else 2, attributes | changes


def test_votes_that_are_never_negative_are_a_probability(tmp_path, tune, make_data_set):
    """As scikit-learn and ONNX Runtime 1.32 have it. ONNX Runtime 1.26 takes them for a margin."""
    model = save(tmp_path / "model.onnx", [stump("TreeEnsembleClassifier")], shape=("rows", 2))
    outputs = {"y0_0": np.array([4, 9]), "y0_1": np.float32([[0.75, 0.25], [0.25, 0.75]])}
    make_data_set(model, {"x": np.float32([[0, 0], [0, 1]])}, outputs)
    make_data_set(model, {"x": np.zeros((0, 2), np.float32)}, {name: y[:0] for name, y in outputs.items()}, index=1)
    tune("verify", model, "--test-data", tmp_path)


def test_a_tied_vote_goes_to_the_first_class_at_every_batch(tmp_path, tune, make_data_set):
    rng = np.random.default_rng(0)
    trees = [{target: (target == vote) / 498 for target in range(3)} for vote in rng.permutation(498) % 3]
    attributes = attributes_with_ids(trees, "class", rng) | {"classlabels_int64s": [4, 5, 6]}
    model = save(tmp_path / "model.onnx", [("TreeEnsembleClassifier", 2, attributes)])
    for index, rows in enumerate(BATCHES):
        outputs = {"y0_0": np.full(rows, 4), "y0_1": np.full((rows, 3), 1 / 3, np.float32)}
        make_data_set(model, {"x": examples(rng, rows, np.float32)}, outputs, index=index)
    tune("verify", model, "--test-data", tmp_path)


def chain(length, skip):
    """Node k leads to nodes k + 1 and k + `skip`, or to the leaves past the last."""
    nodes = range(length + skip)
    return stump(
        nodes_treeids=[0] * len(nodes),
        nodes_nodeids=nodes,
        nodes_modes=["BRANCH_LEQ"] * length + ["LEAF"] * skip,
        nodes_featureids=[k % WIDTH for k in nodes],
        nodes_values=[0.0] * len(nodes),
        nodes_missing_value_tracks_true=[0] * len(nodes),
        nodes_truenodeids=[k + 1 for k in nodes],
        nodes_falsenodeids=[min(k + skip, nodes[-1]) for k in nodes],
        target_treeids=[0] * skip,
        target_nodeids=nodes[length:],
        target_ids=[0] * skip,
        target_weights=[float(k) for k in range(skip)],
    )


def test_shared_children_are_not_copied_for_each_path(tmp_path, tune, make_data_set):
    model = save(tmp_path / "model.onnx", [chain(300, 3)])
    x = np.random.default_rng(0).standard_normal((50, WIDTH), np.float32)
    expected = []
    for row in x:
        node = 0
        while node < 300:
            node += 1 if row[node % WIDTH] <= 0 else 3
        expected.append([node - 300])
    make_data_set(model, {"x": x}, {"y0_0": np.float32(expected)})
    tune("verify", model, "--test-data", tmp_path)


def test_more_features_than_16_bits_can_count(tmp_path, tune, make_data_set):
    rng = np.random.default_rng(0)
    width = 70_000
    trees = [Branch(0, feature, [0.0], False, {0: 0.0}, {0: float(feature % 5)}) for feature in range(0, width, 7)]
    ensemble = "TreeEnsembleRegressor", 1, attributes_with_ids(trees, "target", rng) | {"n_targets": 1}
    model = save(tmp_path / "model.onnx", [ensemble], shape=("rows", width))
    make_data_set(model, {"x": rng.standard_normal((9, width), np.float32)})
    tune("verify", model, "--test-data", tmp_path)


def test_tuned_ensembles_agree_with_onnxruntime(tmp_path, tune, make_data_set):
    rng = np.random.default_rng(1)
    grower = Grower(rng, [0])
    trees = [grower.tree(6, lambda: {0: grower.weight()}) for _ in range(60)]
    attributes = attributes_with_ids(trees, "target", rng) | {"n_targets": 1}
    model = save(tmp_path / "model.onnx", [("TreeEnsembleRegressor", 1, attributes)])
    for index, rows in enumerate(BATCHES):
        make_data_set(model, {"x": examples(rng, rows, np.float32)}, index=index)
    tune(model, "--trials", 12, "--opt-shapes", f"x:200x{WIDTH}", "-o", "model.so")
    assert '"form":"forest"' in tune("db", "export").stdout
    tune("verify", "model.so", "--test-data", tmp_path)


MALFORMED = {
    "node 0 of tree 0 is its own descendant": stump(nodes_falsenodeids=[0, 0, 0]),
    "'nodes_truenodeids' names node 7 of tree 0, which does not exist": stump(nodes_truenodeids=[7, 0, 0]),
    "'target_nodeids' names node -1 of tree 0": stump(target_nodeids=[1, -1]),
    "node 1 of tree 0 is listed twice": stump(nodes_nodeids=[0, 1, 1]),
    "'nodes_values' has 2 values, but 'nodes_treeids' has 3": stump(nodes_values=[0.0, 0.0]),
    "'target_weights' has 1 values, but 'target_treeids' has 2": stump(target_weights=[0.0]),
    "'target_ids' holds 1, but there are 1 targets": stump(target_ids=[0, 1]),
    "'class_ids' holds -1, but there are 2 classes": stump("TreeEnsembleClassifier", class_ids=[0, -1]),
    "'nodes_modes' holds the unknown 'BRANCH'": stump(nodes_modes=["BRANCH", "LEAF", "LEAF"]),
    "'nodes_featureids' holds -1": stump(nodes_featureids=[-1, 0, 0]),
    f"a tree tests feature {WIDTH}, but the input is float32[rows,{WIDTH}]": stump(nodes_featureids=[WIDTH, 0, 0]),
    "it has 2 base values for 1 scores": stump(base_values=[1.0, 2.0]),
    "it has 0 targets": stump(n_targets=0),
    "a tree is more than 4096 tests deep": chain(5000, 2),
    "node 0 is its own descendant": stump("TreeEnsemble", nodes_trueleafs=[0]),
    "'nodes_falsenodeids' holds 2, but there are 2 leaves": stump("TreeEnsemble", nodes_falsenodeids=[2]),
    "'tree_roots' holds 1, but there are 1 nodes": stump("TreeEnsemble", tree_roots=[1]),
    "'membership_values' has no set for node 0": stump(
        "TreeEnsemble", nodes_modes=numpy_helper.from_array(np.uint8([MEMBER]))
    ),
}


@pytest.mark.parametrize("cause", MALFORMED)
def test_malformed_ensembles_are_refused(cause, tmp_path, tune):
    message = tune.refuses("build", save(tmp_path / "model.onnx", [MALFORMED[cause]]), "-o", "model.so")
    assert "node 'trees0'" in message
    assert cause in message


def test_an_open_width_is_checked_by_each_run(tmp_path, tune, make_data_set):
    model = save(tmp_path / "model.onnx", [stump()], shape=("rows", "width"))
    make_data_set(model, {"x": np.float32([[0, 1, 0], [1, 0, 1]])})
    tune("verify", model, "--test-data", tmp_path)
    np.savez(tmp_path / "in.npz", x=np.float32([[1]]))
    assert "a tree tests feature 1" in tune.refuses("run", model, "--inputs", "in.npz", "--outputs", "out.npz")
