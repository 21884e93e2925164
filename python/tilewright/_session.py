import ctypes
import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from numpy.typing import NDArray

from tilewright._binding import IOBinding
from tilewright._compiler import ModelOptions, build
from tilewright._errors import InputError
from tilewright._library import Input, Library, Output, TensorInfo, decode, encode, forbids_programs, when_collected
from tilewright._tensors import ELEMENT_TYPES, from_output, to_input


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. An extent that varies is its name, or None if it has none."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    custom_metadata_map: dict[str, str]
    model_hash: str
    target: dict[str, Any]
    tool_version: str


def _describe(tensor: TensorInfo) -> NodeArg:
    name = decode(tensor.name)

    def extent(axis: int) -> int | str | None:
        if tensor.shape[axis] >= 0:
            return int(tensor.shape[axis])
        dim_name = decode(tensor.dim_names[axis])
        return None if dim_name in ("", f"{name}[{axis}]") else dim_name

    return NodeArg(name, f"tensor({ELEMENT_TYPES[tensor.type].onnx_name})", [extent(k) for k in range(tensor.rank)])


def _load(path: Path, threads: int | None, options: ModelOptions) -> Library:
    if path.suffix.lower() != ".onnx":
        if options:
            raise InputError(f"{path}: {', '.join(options)} cannot change a library that is built")
        return Library(path)
    if forbids_programs(tempfile.gettempdir()):
        raise InputError(
            f"{path}: the library would be built in {tempfile.gettempdir()}, which is mounted noexec\n"
            "fix: set TMPDIR to a folder from which programs may run, or open a library from tilewright.build"
        )
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder, "model.so")
        build(path, built, threads=threads, quiet=True, **options)
        return Library(built)


def _destroy(library: Library, session: ctypes.c_void_p) -> None:
    library.destroy(session)


class InferenceSession:
    """Runs a built library, or an .onnx file that it builds from the log with `options`.

    Calls and results are those of ONNX Runtime's session. Runs release the GIL, and may overlap.
    """

    def __init__(
        self, path: str | os.PathLike[str], threads: int | None = None, **options: Unpack[ModelOptions]
    ) -> None:
        self._library = _load(Path(path), threads or None, options)
        self._session = ctypes.c_void_p()
        self._library.check(self._library.create(threads or 0, self._session))
        when_collected(self, _destroy, self._library, self._session)
        info = self._library.info
        self._inputs: list[TensorInfo] = info.inputs[: info.input_count]
        self._input_types = {decode(tensor.name): tensor.type for tensor in self._inputs}

    def __reduce__(self) -> Any:
        raise TypeError("a session cannot be copied or pickled; make another from the same library")

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that every run needs."""
        return [_describe(tensor) for tensor in self._inputs if not tensor.is_optional]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default."""
        return [_describe(tensor) for tensor in self._inputs if tensor.is_optional]

    def get_outputs(self) -> list[NodeArg]:
        info = self._library.info
        return [_describe(tensor) for tensor in info.outputs[: info.output_count]]

    def get_modelmeta(self) -> ModelMetadata:
        info = self._library.info
        return ModelMetadata(
            custom_metadata_map={decode(item.key): decode(item.value) for item in info.metadata[: info.metadata_count]},
            model_hash=decode(info.model_hash),
            target=json.loads(info.target),
            tool_version=decode(info.tool_version),
        )

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: None = None
    ) -> list[NDArray[Any]]:
        """Returns the named outputs, or all of them. They are the caller's own, and outlive the session."""
        if run_options is not None:
            raise InputError("there are no run options")
        if isinstance(output_names, str):
            raise InputError(f"output_names has to be a list, such as [{output_names!r}], or None")
        keep: list[Any] = []
        given = [to_input(name, self._input_types, value, keep) for name, value in input_feed.items()]
        inputs = (Input * len(given))(*given)
        if output_names:
            outputs = (Output * len(output_names))(*[Output(encode(name)) for name in output_names])
        else:
            outputs = (Output * self._library.info.output_count)()
        self._library.check(self._library.run(self._session, inputs, len(inputs), outputs, len(outputs)))
        return [from_output(self._library, output) for output in outputs]

    def io_binding(self) -> IOBinding:
        info = self._library.info
        output_types = {decode(tensor.name): tensor.type for tensor in info.outputs[: info.output_count]}
        return IOBinding(self._library, self._input_types, output_types)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: None = None) -> None:
        if run_options is not None:
            raise InputError("there are no run options")
        iobinding._run(self._library, self._session)
