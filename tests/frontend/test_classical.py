"""What scikit-learn's converter writes beside trees and text, against ONNX Runtime."""

import numpy as np
import pytest
from oracle_models import RNG, Model, floats, integers, strings

FEATURES = 5
KERNELS = {"LINEAR": 1, "POLY": 3, "RBF": 1, "SIGMOID": 1}


def numbers(count, scale=1.0):
    return f"[{', '.join(f'{x:.4f}' for x in RNG.standard_normal(count) * scale)}]"


def machine(kernel, vectors, degree=None):
    parameters = f"[0.3, 0.5, {degree or KERNELS[kernel]:.1f}]"
    return f'kernel_type="{kernel}", kernel_params={parameters}, support_vectors={numbers(vectors * FEATURES)}'


def classifier(kernel, counts, has_probabilities, transform="NONE"):
    classes, total = len(counts), sum(counts)
    pairs = classes * (classes - 1) // 2
    labels = f"classlabels_ints={list(range(9, 9 - classes, -1))}"
    if kernel == "RBF":
        labels = f"classlabels_strings={list('abcdefg'[:classes])}".replace("'", '"')
    platt = f", prob_a={numbers(pairs)}, prob_b={numbers(pairs, 0.2)}" if has_probabilities else ""
    return f"""ai.onnx.ml.SVMClassifier<{machine(kernel, total)}, {labels}, vectors_per_class={counts},
        rho={numbers(pairs)}, coefficients={numbers((classes - 1) * total, 0.5)},
        post_transform="{transform}"{platt}>(x)"""


def regressor(kernel, one_class=0, degree=None):
    return f"""ai.onnx.ml.SVMRegressor<{machine(kernel, 19, degree)}, n_supports=19, coefficients={numbers(19, 0.3)},
        rho=[0.2], one_class={one_class}>(x)"""


def linear(operator, rows, attributes):
    return f"ai.onnx.ml.{operator}<coefficients={numbers(rows * FEATURES)}, {attributes}>(x)"


def nodes_on_examples(*nodes, element="float", runs=([(37, FEATURES)], [(1, FEATURES)])):
    outputs = [f"label{k}, y{k}" if "Classifier" in node else f"y{k}" for k, node in enumerate(nodes)]
    body = "\n".join(f"{names} = {node}" for names, node in zip(outputs, nodes, strict=True))
    return Model(f"({element}[n,{FEATURES}] x) => ({', '.join(outputs)}) {{ {body} }}", runs)


NO_VECTORS = "kernel_params=[0.0,0.0,0.0], rho=[0.3]"
IDENTITY = "targets=3, coefficients=[1.0,0.0,0.0, 0.0,1.0,0.0, 0.0,0.0,1.0]"

MODELS = {
    "regressors": nodes_on_examples(
        *map(regressor, KERNELS), regressor("RBF", one_class=1), regressor("POLY", degree=9),
        linear("SVMRegressor", 1, NO_VECTORS),
    ),
    "two_classes": nodes_on_examples(classifier("RBF", [4, 9], False), classifier("POLY", [5, 3], True)),
    "votes": nodes_on_examples(
        classifier("SIGMOID", [3, 1, 8, 2, 4], False), classifier("RBF", [2, 0, 3], False, "LOGISTIC")
    ),
    "pairwise_coupling": nodes_on_examples(classifier("RBF", [3, 7, 1, 2], True), classifier("LINEAR", [2] * 7, True)),
    "no_support_vectors": nodes_on_examples(
        linear("SVMClassifier", 3, f'{NO_VECTORS}, classlabels_ints=[4,5,6], post_transform="SOFTMAX"'),
        linear("SVMClassifier", 2, f"{NO_VECTORS}, classlabels_ints=[4,5]"),
        element="int64", runs=[[RNG.integers(-3, 4, (20, FEATURES))]],
    ),
    "examples_far_from_the_origin": Model(
        """(float[n,2] x) => (y) { y = ai.onnx.ml.SVMRegressor<kernel_type="RBF", kernel_params=[1.0,0.0,0.0],
            n_supports=2, support_vectors=[5000.0,9000.0, 5001.0,9000.5], coefficients=[1.0,2.0], rho=[0.0]>(x) }""",
        [[floats([5000.3, 9000.1], [5001.2, 8999.9])]],
    ),
    "transforms": Model(
        f"""(float[n,3] x, float[m,3] p) => (shares, quantiles) {{
            shares = ai.onnx.ml.LinearRegressor<{IDENTITY}, post_transform="SOFTMAX_ZERO">(x)
            quantiles = ai.onnx.ml.LinearRegressor<{IDENTITY}, post_transform="PROBIT">(p) }}""",
        [[floats([0, 1, 2], [-3, 0, 0], [90, 91, -4]), floats([0.001, 0.2, 0.45], [0.5, 0.8, 0.999], [0, 1, 2])]],
    ),
    "distances": Model(
        """(float[m,7] a, float[n,7] b, double[m,2] c) => (y, z) {
            y = com.microsoft.CDist<metric="euclidean">(a, b) z = com.microsoft.CDist<metric="sqeuclidean">(c, w) }""",
        [[(9, 7), (21, 7), RNG.standard_normal((9, 2))]], {"w": RNG.standard_normal((3, 2))},
    ),
    "hashes": Model(
        """(string[n] x, int64[m] i, float[m] f) => (a, b, c) { a = com.microsoft.MurmurHash3<positive=0>(x)
            b = com.microsoft.MurmurHash3<seed=42>(i) c = com.microsoft.MurmurHash3<seed=-1>(f) }""",
        [[strings("", "a", "ab", "abc", "abcd", "un été très long"), integers(0, -5, 2**40), (3,)]],
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", MODELS)
def test_classical_operators_agree_with_onnx_runtime(name, make_model, make_data_set, tune):
    MODELS[name].check(make_model, make_data_set, tune)


def test_one_margin_is_transformed_as_the_scores_of_two_classes(make_model, make_data_set, tune):
    model = Model(
        """(float[n,1] x) => (label, y) { label, y = ai.onnx.ml.SVMClassifier<classlabels_ints=[4,5], rho=[0.0],
            kernel_params=[0.0,0.0,0.0], post_transform="LOGISTIC",
            vectors_per_class=[1,1], support_vectors=[2.0,1.0], coefficients=[1.0,-1.0]>(x) }""",
        [],
    ).save(make_model)
    x = floats([-2], [0.5])
    make_data_set(model, {"x": x}, {"label": integers(5, 4), "y": 1 / (1 + np.exp(np.hstack([x, -x])))})
    tune("verify", model, "--test-data", model.parent)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[2, 3, 1]", "[2, -3, 1]", "'vectors_per_class' has the count -3"),
        ("[2, 3, 1]", "[2, 3, 2]", "the 30 numbers of the attribute 'support_vectors' do not make 7 rows"),
        ("[2, 3, 1]", "[2, 2, 1, 1]", "the attribute 'rho' needs 6 numbers, but has 3"),
        ("[9, 8, 7]", "[9, 8]", "the list of labels is int64[2]"),
        ("[0.3, 0.5, 3.0]", "[0.3]", "the attribute 'kernel_params' needs 3 numbers, but has 1"),
    ],
)
def test_a_malformed_machine_is_refused(old, new, message, make_model, tune):
    model = nodes_on_examples(classifier("POLY", [2, 3, 1], True).replace(old, new), runs=[[(1, FEATURES)]])
    assert message in model.refusal(make_model, tune)
