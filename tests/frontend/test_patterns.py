"""Regular expressions and the tokenizer, against ONNX Runtime, which uses RE2."""

import random

import numpy as np
import onnx
import pytest
from onnx import helper
from oracle_models import Model, strings

import tilewright

LETTERS = "aaabbAk1_ .-\néÉ\u212a中\U0001f600"
ATOMS = [*"aabA1_ é中.{", r"\.", r"\n", r"\x61", r"\x{4e2d}", r"\141", r"\Qa.\E", "(?i:k)", "(?i:É)", "(?s:.)"]
ATOMS += [r"\d", r"\w", r"\s", r"\W", r"\S", r"\pL", r"\p{Lu}", r"\P{L}", r"\p{^Ll}", r"(?i:\W)", r"(?i:[^a-k])"]
ATOMS += ["[ab]", "[^a]", "[]a-]", "[à-ÿ]", r"[\D1]", r"[^\W\d]", "[[:punct:]b]", "[[:^alpha:]]"]
ASSERTIONS = ["^", "$", r"\A", r"\z", r"\b", "(?m:^)", "(?m:$)"]
REPETITIONS = ["*", "+", "?", "+?", "{2}", "{0,2}", "{1,}"]


def random_pattern(rng, depth=3):
    def inner():
        return random_pattern(rng, depth - 1)

    if depth == 0:
        return rng.choice(ASSERTIONS if rng.random() < 0.15 else ATOMS)
    return rng.choice(
        [
            lambda: inner() + inner(),
            lambda: f"{inner()}|{inner()}",
            lambda: f"({inner()}){rng.choice(REPETITIONS)}",
            lambda: rng.choice(ATOMS) + rng.choice(REPETITIONS) + inner(),
            lambda: f"(?:(?i){inner()})",
        ]
    )()


def tokenizer(mark=0, mincharnum=1, **attributes):
    return "Tokenizer", {
        "domain": "com.microsoft",
        "mark": mark,
        "mincharnum": mincharnum,
        "pad_value": "#",
        **attributes,
    }


def full_match(pattern):
    return "RegexFullMatch", {"pattern": pattern}


@pytest.fixture
def save(tmp_path):
    """Saves a model that applies each of the nodes to its input."""

    def save(nodes, rank=1):
        made = [helper.make_node(op_type, ["x"], [f"y{k}"], **more) for k, (op_type, more) in enumerate(nodes)]
        x = helper.make_tensor_value_info("x", onnx.TensorProto.STRING, [None] * rank)
        graph = helper.make_graph(made, "g", [x], [helper.make_empty_tensor_value_info(n.output[0]) for n in made])
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
        onnx.save(helper.make_model(graph, ir_version=10, opset_imports=opsets), tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return save


@pytest.fixture
def compare(save, run_onnxruntime):
    def compare(nodes, *inputs):
        model = save(nodes, inputs[0].ndim)
        session = tilewright.InferenceSession(model)
        for x in inputs:
            results = zip(nodes, session.run(None, {"x": x}), run_onnxruntime(model, {"x": x}).values(), strict=True)
            for node, actual, expected in results:
                np.testing.assert_array_equal(actual, expected, err_msg=str(node))

    return compare


@pytest.mark.parametrize("seed", range(2))
def test_random_patterns_match_what_re2_does(seed, compare):
    rng = random.Random(seed)
    patterns = [random_pattern(rng, rng.randint(1, 3)) for _ in range(80)]
    texts = ["".join(rng.choices(LETTERS, k=rng.choice([0, 1, 1, 2, 2, 3, 4, 9, 80]))) for _ in range(200)]
    tokenizers = [tokenizer(tokenexp=pattern, mincharnum=rng.choice([1, 1, 2])) for pattern in patterns]
    compare([*map(full_match, patterns), *tokenizers], strings(*texts))


def test_separators_marks_and_characters(compare):
    nodes = [
        tokenizer(separators=[" ", r"[.,]\s*", "ab|abc"], mark=1),
        tokenizer(separators=[r"\W"], mincharnum=3),
        tokenizer(separators=[""], mark=1),
        tokenizer(tokenexp="."),
        tokenizer(tokenexp=r"\B\w", mark=1),
    ]
    compare(nodes, strings(["Un été, xabcy. Fin", ""], [" a\nb ", "中文 ,,"]), strings(["", ""]))


def test_a_pattern_with_more_states_than_are_kept(compare):
    text = "".join(random.Random(0).choices("ab", k=30_000))
    pattern = "[ab]*a[ab]{18}"
    compare([full_match(pattern), tokenizer(tokenexp=pattern)], strings(text, text + "a" * 19, text + "b" * 19))


def test_a_search_that_fails_late_is_not_repeated_from_every_start(save, tune):
    np.savez(tune.folder / "in.npz", x=np.array(["a" * 300_000 + " aab"]))
    tune("run", save([tokenizer(tokenexp="(aa)*b")]), "--inputs", "in.npz", "--outputs", "out.npz", timeout=30)
    assert np.load(tune.folder / "out.npz")["y0"].tolist() == [["aab"]]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("a)", "its parentheses do not pair up"),
        ("[a", "it ends too early"),
        ("[b-a]", "a range ends before it starts"),
        ("*a", "nothing to repeat"),
        ("a{3,2}", "must be in order"),
        (r"(a)\1", "no back-references"),
        ("(?<=a)b", "no look-behind"),
        ("(?u)a", "flags among i, m, s and U"),
        (r"\p{Greek}", "scripts are not supported"),
        (r"\x4", "two hexadecimal digits"),
        (r"\C", r"\C is not supported"),
        ("((a{1000}){1000}){1000}", "more than 1000000 instructions"),
        pytest.param("(" * 2000, "nest more than 1000 deep", id="deep"),
    ],
)
def test_a_bad_pattern_is_refused_at_import(pattern, message, save, tune):
    assert message in tune.refuses("inspect", save([tokenizer(tokenexp=pattern)]))


def test_a_tokenizer_needs_a_pattern(make_model, tune):
    graph = '(string[1] x) => (y) { y = com.microsoft.Tokenizer<mark=0, mincharnum=1, pad_value="">(x) }'
    assert "'separators' or 'tokenexp'" in Model(graph, [[strings("a")]]).refusal(make_model, tune)
