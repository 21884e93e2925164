import importlib.util

import numpy as np
import onnx
import onnxruntime
import pytest

import tilewright
from frontend.decoders import GROUPS, LAYERS, SIZE, Decoder

X = np.array([[-1, 2, -3], [4, -5, 6]], np.float32)


@pytest.fixture
def model(make_model):
    return make_model("g (float[n,3] x) => (float[n,3] y, float[n,3] z) { y = Relu(x) \n z = Neg(x) }")


def use_every_call(engine, model):
    session = engine.InferenceSession(model)
    binding = session.io_binding()
    x, z = X.copy(), np.zeros_like(X)
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("z", "cpu", 0, np.float32, z.shape, z.ctypes.data)
    binding.bind_output("y")
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    seen = [z.copy(), *binding.copy_outputs_to_cpu()]

    value = engine.OrtValue.ortvalue_from_numpy(x)
    result = engine.OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32)
    binding.clear_binding_inputs()
    binding.clear_binding_outputs()
    binding.bind_ortvalue_input("x", value)
    binding.bind_ortvalue_output("y", result)
    value.update_inplace(2 * X)
    session.run_with_iobinding(binding)
    binding.synchronize_outputs()
    seen += [result.numpy().copy(), binding.get_outputs()[0].shape(), value.data_ptr() == x.ctypes.data]

    binding.bind_cpu_input("x", X[:1])
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    (y,) = binding.get_outputs()
    return [*seen, y.numpy(), y.data_type(), y.element_type(), y.device_name(), y.is_tensor()]


def test_its_calls_do_what_onnx_runtimes_do(model):
    np.testing.assert_equal(use_every_call(tilewright, model), use_every_call(onnxruntime, model))


def test_a_result_outlives_later_runs(model):
    session = tilewright.InferenceSession(model)
    binding = session.io_binding()
    binding.bind_output("z")
    results = []
    for factor in range(3):
        binding.bind_cpu_input("x", np.tile(X * factor, (5000, 1)))
        session.run_with_iobinding(binding)
        results += binding.get_outputs()
    assert [result.numpy()[0, 0] for result in results] == [0, 1, 2]


def test_mistakes_are_named(model):
    session = tilewright.InferenceSession(model)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)

    def run_into(array):
        binding.bind_ortvalue_output("y", tilewright.OrtValue.ortvalue_from_numpy(array))
        session.run_with_iobinding(binding)

    for mistake, message in [
        (lambda: session.run_with_iobinding(binding), "no output is bound"),
        (lambda: binding.bind_cpu_input("w", X), "no input 'w'; it has 'x'"),
        (lambda: binding.bind_output("w"), "no output 'w'; it has 'y', 'z'"),
        (lambda: binding.bind_output("y", "cuda"), "only 'cpu'"),
        (lambda: binding.bind_output("y", buffer_ptr=X.ctypes.data), "needs its element_type and its shape"),
        (lambda: (binding.bind_output("y"), binding.get_outputs()), "no results yet"),
        (lambda: run_into(np.zeros((2, 3))), "is float64, but the model gives float32"),
        (lambda: run_into(np.frombuffer(bytes(24), "f")), "read-only"),
        (lambda: run_into(np.zeros((3, 3), "f")), r"has the shape \[2, 3\], but its buffer has \[3, 3\]"),
        (lambda: run_into(X), "overlaps input 'x'"),
        (lambda: tilewright.InferenceSession(model).run_with_iobinding(binding), "another session"),
    ]:
        with pytest.raises(tilewright.InputError, match=message):
            mistake()


def test_the_chat_example_picks_the_tokens_that_onnx_runtime_does(root, tmp_path, run_onnxruntime):
    specification = importlib.util.spec_from_file_location("chat", root / "examples/chat.py")
    chat = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(chat)
    decoder = Decoder(weights="int4")
    model = onnx.load(decoder.save(tmp_path / "plain.onnx"))
    names = {"ids": "input_ids", "mask": "attention_mask"}
    for node in model.graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
    for port in model.graph.input:
        port.name = names.get(port.name, port.name)
    onnx.save(model, tmp_path / "model.onnx")
    config = {"num_key_value_heads": GROUPS, "head_size": SIZE, "num_hidden_layers": LAYERS}
    for side, time in (("inputs", "past"), ("outputs", "present")):
        config[side] = {f"{time}_{part}_names": f"{time}.%d.{part[0]}" for part in ("key", "value")}

    generator = chat.Generator(tmp_path / "model.onnx", config)
    for prompt in ([5, 9, 2, 44], [5, 9, 70]):  # The second goes back in the cache.
        *_, reply = generator.reply(prompt, ends=set(), longest=6)
        text = np.array([prompt + reply])
        inputs = {"ids": text, "mask": np.ones_like(text)} | decoder.empty_caches(0)
        logits = run_onnxruntime(tmp_path / "plain.onnx", inputs)["logits"]
        assert reply == logits[0, len(prompt) - 1 : -1].argmax(-1).tolist()
