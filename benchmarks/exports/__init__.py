import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Before an exporter can import ONNX Runtime, which would report its use.
