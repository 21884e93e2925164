"""The operators that call the runtime's routines, and those of ai.onnx.ml, against ONNX Runtime."""

import numpy as np
import pytest
from oracle_models import RNG, Model, floats, integers, strings

WORDS = strings("Straße", "ÉTÉ", "a-b]", "", " two  words ", "x_1@mail.org", "été")
PATTERNS = [r"(?i)[a-z]+\\S*", r"[\\w.]+@(?:mail|post)\\.\\w{2,3}?", r"[^\\s\\d]-.[\\]\\-]", "...|", r"\\s.*"]


def ties(*shape):
    return RNG.integers(-3, 4, shape).astype(np.float32)


def boxes(batch, count):
    return RNG.uniform(1, 9, (batch, count, 4)).astype(np.float32)


MODELS = {
    "top_k": Model(
        """(float[a,b,c] x, int64[1] k) => (v, i, w, j) {
            v, i = TopK<axis=1>(x, k) whole = Cast<to=7>(x) w, j = TopK<axis=1, largest=0>(whole, k) }""",
        [[ties(2, 300, 3), integers(7)], [(9, 5000, 1), integers(100)], [ties(1, 4, 2), integers(4)],
         [(2, 3, 1), integers(0)]],
    ),
    "selections": Model(
        """(float[a,b] x) => (places, kept, u, first, inverse, counts) {
            places = NonZero(x) column = Gather<axis=1>(x, zero) flags = Cast<to=9>(column)
            kept = Compress<axis=0>(x, flags) u, first, inverse, counts = Unique<axis=0, sorted=0>(x) }""",
        [[ties(90, 2)], [np.zeros((3, 1), np.float32)]], {"zero": np.int64(0)},
    ),
    "suppression": Model(
        """(float[b,n,4] boxes, float[b,c,n] scores, int64 most) => (y, z) {
            y = NonMaxSuppression(boxes, scores, most, overlap)
            z = NonMaxSuppression<center_point_box=1>(boxes, scores, most, overlap, overlap) }""",
        [[boxes(2, 200), (2, 3, 200), 9], [boxes(1, 500), (1, 1, 500), 2**63 - 1], [boxes(1, 0), (1, 2, 0), 5]],
        {"overlap": np.float32(0.3)},
    ),
    "scatter_elements": Model(
        """(float[a,b,c,d] x, int64[e,f,g,h] i, float[e,f,g,h] u) => (y, z, w) {
            y = ScatterElements<axis=0, reduction="add">(x, i, u) z = ScatterElements<axis=1>(x, i, u)
            w = ScatterElements<axis=-1, reduction="max">(x, i, u) }""",
        [[(4, 4, 3, 4), RNG.integers(-4, 4, (2, 3, 2, 3)), (2, 3, 2, 3)],
         [(3, 3, 2, 3), RNG.integers(0, 3, (2, 2, 1, 1)) + np.zeros((2, 3), np.int64), (2, 2, 2, 3)]],
    ),
    "scatter_slices": Model(
        '(float[3,4,c] x, int64[n,2] i, float[n,c] u) => (y) { y = ScatterND<reduction="mul">(x, i, u) }',
        [[(3, 4, 5), RNG.integers(-3, 3, (20, 2)), (20, 5)], [(3, 4, 1), np.zeros((0, 2), np.int64), (0, 1)]],
    ),
    "sums_and_determinants": Model(
        "(float[b,n,n] x, int64 axis) => (y, z) { y = CumSum<exclusive=1, reverse=1>(x, axis) z = Det(x) }",
        [[(3, 5, 5), 1], [np.ones((1, 2, 2), np.float32), -1]],
    ),
    "strings": Model(
        """(string[n] x) => (upper, both, pieces, counts, u) {
            upper = StringNormalizer<case_change_action="UPPER", stopwords=["été"], locale="C.UTF-8">(x)
            both = StringConcat(x, x) pieces, counts = StringSplit<delimiter=" ", maxsplit=2>(x) u = Unique(x) }""",
        [[WORDS]],
    ),
    "patterns": Model(
        "(string[n] x) => (y0, y1, y2, y3, y4) {"
        + "".join(f' y{k} = RegexFullMatch<pattern="{pattern}">(x)' for k, pattern in enumerate(PATTERNS)) + "}",
        [[WORDS]],
    ),
    "casts_of_strings": Model(
        """(float[n] x, int64[m] i) => (a, b, y, j) {
            a = Cast<to=8>(x) b = Cast<to=8>(i) y = Cast<to=1>(a) j = Cast<to=7>(b) }""",
        [[floats(0.1, -3, 1e-20, 12345678, np.inf, -np.inf, np.nan), integers(-5, 2**62 + 1)]],
    ),
    "weighted_ngrams": Model(
        """(string[b,n] x) => (y) { y = TfIdfVectorizer<mode="TFIDF", min_gram_length=1, max_gram_length=3,
            max_skip_count=1, pool_strings=["a","c", "a","b","c","a", "b","b","a"], ngram_counts=[0,2,6],
            ngram_indexes=[4,0,1,3,2], weights=[0.5,2.0,3.0,4.0,5.0]>(x) }""",
        [[RNG.choice(strings("a", "b", "c", "d"), (3, 40))]],
    ),
    "encoders": Model(
        """(string[n] x, float[m] f) => (numbers, back, hot, labels) {
            numbers = ai.onnx.ml.CategoryMapper<cats_strings=["été",""], cats_int64s=[7,3], default_int64=-2>(x)
            back = ai.onnx.ml.CategoryMapper<cats_strings=["p","q"], cats_int64s=[7,3], default_string="?">(numbers)
            hot = ai.onnx.ml.OneHotEncoder<cats_strings=["été","a-b]"]>(x)
            labels = ai.onnx.ml.LabelEncoder<keys_floats=[1.5,0.0], values_int64s=[4,5]>(f) }""",
        [[WORDS, floats(0, 1.5, 2, -0.0)]],
    ),
    "linear_pipeline": Model(
        """(float[n,2] x) => (label, chances, side, margins, value, wide) {
            filled = ai.onnx.ml.Imputer<imputed_value_floats=[4.0,5.0], replaced_value_float=1.0>(x)
            scaled = ai.onnx.ml.Scaler<offset=[1.0,-1.0], scale=[0.5,2.0]>(filled)
            a = ai.onnx.ml.Normalizer<norm="L2">(scaled) b = ai.onnx.ml.Normalizer<norm="MAX">(x)
            label, chances = ai.onnx.ml.LinearClassifier<classlabels_strings=["u","v","w"], post_transform="SOFTMAX",
                coefficients=[1.0,2.0,-1.0,0.5,3.0,-2.0], intercepts=[0.1,0.2,0.3]>(a)
            side, margins = ai.onnx.ml.LinearClassifier<classlabels_ints=[3,8], coefficients=[1.0,2.0],
                intercepts=[0.1]>(a)
            value = ai.onnx.ml.LinearRegressor<targets=2, coefficients=[1.0,2.0,3.0,4.0], intercepts=[1.0,0.0]>(b)
            wide = ai.onnx.ml.FeatureVectorizer<inputdimensions=[3,1]>(a, b) }""",
        [[ties(30, 2)]],
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", MODELS)
def test_routines_agree_with_onnx_runtime(name, make_model, make_data_set, tune):
    MODELS[name].check(make_model, make_data_set, tune)


def test_random_operators_follow_their_distributions(make_model, tune, tmp_path):
    graph = """g (float[n] p, float[1,3] logits) => (u, again, normal, coins, classes) {
        u = RandomUniformLike<low=2.0, high=6.0>(p) again = RandomUniformLike<low=2.0, high=6.0>(p)
        normal = RandomNormal<shape=[40000], mean=1.0, scale=3.0, seed=4.0>()
        coins = Bernoulli(p) classes = Multinomial<sample_size=40000>(logits) }"""
    np.savez(tmp_path / "in.npz", p=np.full(40000, 0.2, np.float32), logits=np.log(floats([1, 6, 3])))
    tune("run", make_model(graph), "--inputs", "in.npz", "--outputs", "out.npz")
    out = np.load(tmp_path / "out.npz")
    np.testing.assert_allclose(np.quantile(out["u"], [0, 0.25, 0.5, 1]), [2, 3, 4, 6], atol=0.05)
    assert abs(np.corrcoef(out["u"], out["again"])[0, 1]) < 0.03
    np.testing.assert_allclose(np.quantile(out["normal"], [0.1587, 0.5, 0.9772]), [-2, 1, 7], atol=0.2)
    assert out["coins"].mean() == pytest.approx(0.2, abs=0.01)
    np.testing.assert_allclose(np.bincount(out["classes"][0]) / 40000, [0.1, 0.6, 0.3], atol=0.015)


REFUSALS = {
    "(ScatterND): the index 3 is out of range for an extent of 3": Model(
        "(float[3] x, int64[1,1] i, float[1] u) => (y) { y = ScatterND(x, i, u) }", [[(3,), integers([3]), (1,)]]
    ),
    "(TopK): k is larger than axis 0": Model(
        "(float[n] x, int64[1] k) => (v, i) { v, i = TopK(x, k) }", [[(3,), integers(4)]]
    ),
    "(Cast): the string '1x' is not a number": Model("(string[1] x) => (y) { y = Cast<to=1>(x) }", [[strings("1x")]]),
    "(StringNormalizer): the letter cases of the locale 'tr_TR' are not supported": Model(
        '(string[1] x) => (y) { y = StringNormalizer<case_change_action="LOWER", locale="tr_TR">(x) }', [[strings("I")]]
    ),
    "(RegexFullMatch): cannot use the pattern '(a': its parentheses": Model(
        '(string[1] x) => (y) { y = RegexFullMatch<pattern="(a">(x) }', [[strings("a")]]
    ),
    "(OneHotEncoder): a value is in none of its categories": Model(
        "(int64[2] x) => (y) { y = ai.onnx.ml.OneHotEncoder<cats_int64s=[1,2], zeros=0>(x) }", [[integers(1, 3)]]
    ),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_bad_data_names_the_node_and_the_cause(message, make_model, tune):
    assert message in REFUSALS[message].refusal(make_model, tune)
