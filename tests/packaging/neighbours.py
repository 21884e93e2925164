"""neighbours.py STEP... uses Tilewright and packages with their own C++ libraries in one process, in that order."""

import os
import sys

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

IMAGE = {"image": np.random.default_rng(0).random((1, 3, 90, 90), np.float32)}
results = []


def tilewright():
    import tilewright

    tilewright.tune("product.onnx", trials=24, db=f"{sys.argv[1]}{len(results)}.db")  # This uses XGBoost and SQLite.
    results.append(tilewright.InferenceSession("convnet.onnx").run(None, IMAGE)[0])


def provider():
    import onnxruntime

    import onnxruntime_ep_tilewright as plugin

    onnxruntime.register_execution_provider_library("tilewright", plugin.get_library_path())
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    session = onnxruntime.InferenceSession("convnet.onnx", options, providers=[plugin.get_ep_name()])
    results.append(session.run(None, IMAGE)[0])


def others():
    import sqlite3

    import onnx
    import onnxruntime
    import xgboost

    onnx.checker.check_model("convnet.onnx", full_check=True)
    assert "Conv" in onnx.printer.to_text(onnx.load("convnet.onnx"))  # This writes through iostreams.
    session = onnxruntime.InferenceSession("convnet.onnx", providers=["CPUExecutionProvider"])
    results.append(session.run(None, IMAGE)[0])
    data = xgboost.DMatrix(np.arange(8.0)[:, None], label=np.arange(8.0))
    assert np.all(np.diff(xgboost.train({"nthread": 2}, data).predict(data)) >= 0)
    assert sqlite3.connect(":memory:").execute("select 2 + 2").fetchone() == (4,)


for step in sys.argv[1:]:
    globals()[step]()
for result in results:
    np.testing.assert_allclose(result, results[0], rtol=1e-3, atol=1e-5)
print(len(results), "agree")
