"""Exports through skl2onnx. Needs scikit-learn, pandas and skl2onnx."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import skl2onnx
from skl2onnx.common import data_types
from sklearn import (
    compose,
    decomposition,
    ensemble,
    feature_extraction,
    impute,
    linear_model,
    mixture,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
)
from sklearn.pipeline import make_pipeline

from benchmarks.exports.case import Export, Feed, main

OPSETS = {"": 18, "ai.onnx.ml": 3}
# ONNX Runtime otherwise needs en_US.UTF-8, which many machines lack.
OPTIONS = {feature_extraction.text.TfidfVectorizer: {"locale": "C.UTF-8"}}
RNG = np.random.default_rng(0)
WORDS = ["red", "green", "blue", "cat", "dog", "runs", "sleeps", "the", "über"]


def numbers(rows: int) -> Any:
    return RNG.standard_normal((rows, 6), np.float32)


def sentences(rows: int) -> Any:
    return np.array([" ".join(RNG.choice(WORDS, RNG.integers(2, 9))).capitalize() + "." for _ in range(rows)], object)


def table(rows: int) -> Any:
    ages = np.where(RNG.random(rows) < 0.2, np.nan, 80 * RNG.random(rows)).astype(np.float32)
    return pd.DataFrame(
        {"age": ages, "colour": RNG.choice(WORDS[:3], rows).astype(object), "fare": numbers(rows)[:, 0]}
    )


def counts(words: int) -> dict[str, float]:
    return {str(word): float(RNG.integers(1, 5)) for word in RNG.choice(WORDS, words)}


def labels(rows: int) -> Any:
    return RNG.choice(["buy", "hold", "sell"], rows)


def feed_of(rows: Any) -> Feed:
    return {name: rows[[name]].to_numpy() for name in rows} if isinstance(rows, pd.DataFrame) else {"X": rows}


def exported(estimator: Any, draw: Callable[[int], Any] = numbers, targets: Callable[[int], Any] = labels) -> Export:
    def export(path: Path) -> list[Feed]:
        np.random.seed(0)  # Estimators draw from this one.
        rows = draw(300)
        types = [
            (
                name,
                (data_types.StringTensorType if x.dtype == object else data_types.FloatTensorType)(
                    [None, *x.shape[1:]]
                ),
            )
            for name, x in feed_of(rows).items()
        ]
        model = skl2onnx.convert_sklearn(
            estimator.fit(rows, targets(300)), initial_types=types, target_opset=OPSETS, options=OPTIONS
        )
        path.write_bytes(model.SerializeToString())
        return [feed_of(draw(size)) for size in (1, 37)]

    return export


def features_by_name(path: Path) -> list[Feed]:
    pipeline = make_pipeline(feature_extraction.DictVectorizer(sparse=False), linear_model.LogisticRegression())
    pipeline.fit([counts(4) for _ in range(300)], labels(300))
    kind = data_types.DictionaryType(data_types.StringTensorType([1]), data_types.FloatTensorType([]))
    path.write_bytes(skl2onnx.convert_sklearn(pipeline, initial_types=[("X", kind)]).SerializeToString())
    return [{"X": counts(words)} for words in (1, 7)]


COLUMNS = compose.make_column_transformer(
    (make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler()), ["age", "fare"]),
    (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["colour"]),
)
VOTERS = [
    ("bayes", naive_bayes.GaussianNB()),
    ("near", neighbors.KNeighborsClassifier()),
    ("ada", ensemble.AdaBoostClassifier(n_estimators=5)),
]

EXPORTS = {
    "skl2onnx_columns_forest": exported(make_pipeline(COLUMNS, ensemble.RandomForestClassifier(30)), table),
    "skl2onnx_text_bayes": exported(
        make_pipeline(feature_extraction.text.TfidfVectorizer(ngram_range=(1, 2)), naive_bayes.MultinomialNB()),
        sentences,
    ),
    "skl2onnx_pca_svc": exported(make_pipeline(decomposition.PCA(4), svm.SVC(probability=True))),
    "skl2onnx_stacking": exported(ensemble.StackingClassifier(VOTERS, neural_network.MLPClassifier(8))),
    "skl2onnx_isolation_forest": exported(ensemble.IsolationForest(n_estimators=10)),
    "skl2onnx_mixture": exported(make_pipeline(preprocessing.PowerTransformer(), mixture.GaussianMixture(3))),
    "skl2onnx_binned_boosting": exported(
        make_pipeline(preprocessing.KBinsDiscretizer(encode="ordinal"), ensemble.GradientBoostingRegressor()),
        targets=lambda rows: numbers(rows)[:, 0],
    ),
    "skl2onnx_features_by_name": features_by_name,
}

if __name__ == "__main__":
    main(EXPORTS, __doc__)
