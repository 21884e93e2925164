"""Trains tree ensembles on generated data, and converts them to ONNX as their users would.

    python train_trees.py FOLDER NAME...

For each name it writes FOLDER/NAME.onnx, and FOLDER/NAME.pickle with unseen rows and ONNX Runtime's outputs for them.
"""

import os
import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Or ONNX Runtime reports its use to its makers.

import lightgbm
import numpy as np
import onnxmltools
import onnxruntime
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import datasets, ensemble

TREES = 500
TRAINING_ROWS = 5000
UNSEEN_ROWS = 1000
FEATURES = 30
CATEGORICAL_FEATURES = 5


@dataclass(frozen=True)
class Recipe:
    estimator: Callable[[], Any]
    classes: int = 0  # A regression has none.
    missing_share: float = 0
    categories: int = 0


RECIPES = {
    "random-forest": Recipe(lambda: ensemble.RandomForestClassifier(TREES, random_state=0, n_jobs=-1), 2),
    "random-forest-10-classes": Recipe(lambda: ensemble.RandomForestClassifier(TREES, random_state=0, n_jobs=-1), 10),
    "random-forest-regression": Recipe(
        lambda: ensemble.RandomForestRegressor(TREES, max_features="sqrt", random_state=0, n_jobs=-1)
    ),
    "gradient-boosting": Recipe(
        lambda: ensemble.GradientBoostingRegressor(n_estimators=TREES, max_features="sqrt", random_state=0)
    ),
    "xgboost": Recipe(lambda: xgboost.XGBRegressor(n_estimators=TREES, learning_rate=0.05), missing_share=0.05),
    "xgboost-10-classes": Recipe(lambda: xgboost.XGBClassifier(n_estimators=TREES // 10), 10),
    "lightgbm": Recipe(lambda: lightgbm.LGBMClassifier(n_estimators=TREES, learning_rate=0.05, verbose=-1), 2),
    "lightgbm-categories": Recipe(lambda: lightgbm.LGBMRegressor(n_estimators=TREES, verbose=-1), categories=12),
}


def generated_data(recipe: Recipe) -> tuple[Any, Any]:
    rows = TRAINING_ROWS + UNSEEN_ROWS
    rng = np.random.default_rng(0)
    if recipe.classes:
        x, y = datasets.make_classification(rows, FEATURES, n_informative=20, n_classes=recipe.classes, random_state=0)
    else:
        x, y = datasets.make_friedman1(rows, FEATURES, noise=1, random_state=0)
    if recipe.categories:
        codes = (x[:, :CATEGORICAL_FEATURES] * recipe.categories).astype(int)
        x[:, :CATEGORICAL_FEATURES] = rng.permutation(recipe.categories)[codes]
    x[rng.random(x.shape) < recipe.missing_share] = np.nan
    return x.astype(np.float32), y


def converted(estimator: Any) -> Any:
    types = [("x", FloatTensorType([None, FEATURES]))]
    if isinstance(estimator, xgboost.XGBModel):
        return onnxmltools.convert_xgboost(estimator, initial_types=types)
    if isinstance(estimator, lightgbm.LGBMModel):
        return onnxmltools.convert_lightgbm(estimator, initial_types=types, zipmap=False)
    options = {"zipmap": False} if hasattr(estimator, "classes_") else None
    return skl2onnx.to_onnx(
        estimator, initial_types=[("x", skl2onnx.common.data_types.FloatTensorType([None, FEATURES]))], options=options
    )


def main(folder: str, *names: str) -> None:
    for name in names:
        recipe = RECIPES[name]
        x, y = generated_data(recipe)
        options = {"categorical_feature": list(range(CATEGORICAL_FEATURES))} if recipe.categories else {}
        estimator = recipe.estimator().fit(x[:TRAINING_ROWS], y[:TRAINING_ROWS], **options)
        model = converted(estimator).SerializeToString()
        Path(folder, f"{name}.onnx").write_bytes(model)
        session = onnxruntime.InferenceSession(model)
        batches = ({"x": x[-rows:]} for rows in (UNSEEN_ROWS, 1))
        Path(folder, f"{name}.pickle").write_bytes(
            pickle.dumps([(batch, session.run(None, batch)) for batch in batches])
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
