import json

import onnxruntime as ort
import pytest

import onnxruntime_ep_tilewright as plugin


@pytest.fixture(scope="session", autouse=True)
def registered():
    ort.register_execution_provider_library("tilewright", plugin.get_library_path())
    yield
    ort.unregister_execution_provider_library("tilewright")


class Session(ort.InferenceSession):
    """A session on the provider. Failures raise, where ONNX Runtime would go on with its own kernels."""

    def __init__(self, model, options=None, *, config=None, **provider_options):
        options = options or ort.SessionOptions()
        for key, value in (config or {}).items():
            options.add_session_config_entry(key, str(value))
        settings = {key: str(value) for key, value in provider_options.items()}
        providers = [(plugin.get_ep_name(), settings)]
        if ort.__version__.startswith("1.24."):  # Whose `providers` takes no plugin.
            devices = [device for device in ort.get_ep_devices() if device.ep_name == plugin.get_ep_name()]
            options.add_provider_for_devices(devices, settings)
            providers = None
        model = model if isinstance(model, bytes) else str(model)
        super().__init__(model, options, providers=providers, enable_fallback=False)
        assert self.get_providers()[0] == plugin.get_ep_name()

    def by_name(self, inputs):
        return dict(zip((output.name for output in self.get_outputs()), self.run(None, inputs), strict=True))


@pytest.fixture
def open_session():
    return Session


@pytest.fixture
def steps_of(tmp_path):
    """Runs a model once. Returns its outputs, and what ONNX Runtime's profile says ran: "ours", or an operator."""

    def run(model, inputs, **arguments):
        options = ort.SessionOptions()
        options.enable_profiling = True
        options.profile_file_prefix = str(tmp_path / "profile")
        session = Session(model, options, **arguments)
        outputs = session.by_name(inputs)
        with open(session.end_profiling()) as profile:  # noqa: PTH123
            nodes = [event["args"] for event in json.load(profile) if event["name"].endswith("_kernel_time")]
        return outputs, ["ours" if node["provider"] == plugin.get_ep_name() else node["op_name"] for node in nodes]

    return run
