import ctypes
import functools
import os
import traceback
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, SupportsIndex, Unpack

from tilewright._binding import IOBinding, OrtValue
from tilewright._containers import refuse_containers
from tilewright._description import Description, ModelMetadata, NodeArg
from tilewright._environment import OWN_PROVIDER
from tilewright._errors import InputError
from tilewright._library import Input, Library, Output, encode, when_collected
from tilewright._opening import open_library
from tilewright._options import ModelOptions, StrPath, whole_number
from tilewright._providers import ProviderOptions, Providers, choose_providers
from tilewright._repeats import Repeats
from tilewright._session_options import RunOptions, SessionOptions, stop_if_terminated
from tilewright._tensors import from_output, set_input

# ONNX Runtime's further keywords, which concern its own optimisers and its fall back to another provider.
_KEYWORDS_WITHOUT_EFFECT = ("disabled_optimizers", "enable_fallback", "read_config_from_model")


def _destroy(library: Library, session: ctypes.c_void_p) -> None:
    library.destroy(session)


@functools.cache
def _background_threads(_process: int) -> ThreadPoolExecutor:
    """For each process, since the child of a fork has none of its parent's."""
    return ThreadPoolExecutor(os.cpu_count(), "tilewright-run")


class InferenceSession:
    """Runs a built library, or a model that it builds from the log with `options` and keeps in the build cache.

    Calls and results are those of ONNX Runtime's session. Runs release the GIL, and may overlap.
    `path` is another name for `path_or_bytes`, and a number in place of `sess_options` is `threads`.
    """

    def __init__(
        self,
        path_or_bytes: StrPath | bytes | None = None,
        sess_options: SessionOptions | int | None = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        *,
        path: StrPath | None = None,
        threads: int | None = None,
        require_tuned: bool = False,
        **options: Unpack[ModelOptions],
    ) -> None:
        source = path_or_bytes if path is None else path
        if not isinstance(source, str | bytes | os.PathLike):
            raise TypeError(f"a session needs a path or a model's bytes, and got {type(source)}")
        if isinstance(sess_options, SupportsIndex):
            sess_options, threads = None, sess_options
        if not isinstance(sess_options, SessionOptions | None):
            raise TypeError(f"sess_options has to be a tilewright.SessionOptions, and is {type(sess_options)}")
        self._session_options = sess_options or SessionOptions()
        self._providers = choose_providers(providers or self._session_options._providers, provider_options)

        given: dict[str, Any] = {**self._providers.get(OWN_PROVIDER, {}), **options}
        given = {option: value for option, value in given.items() if option not in _KEYWORDS_WITHOUT_EFFECT}
        if require_tuned:
            given["require_tuned"] = True
        providers_threads = given.pop("threads", 0)
        count = whole_number("threads", threads or providers_threads or self._session_options.intra_op_num_threads, 0)
        source = source if isinstance(source, bytes) else Path(source)
        self._library = open_library(source, self._session_options, count, given)
        self._session = self._library.create(count, given.get("driver"))
        when_collected(self, _destroy, self._library, self._session)
        self._description = Description(self._library.info)
        self._repeats = Repeats(self._library, self._session, self._description.input_types)

    def __reduce__(self) -> Any:
        raise TypeError("a session cannot be copied or pickled; make another from the same library")

    def get_inputs(self) -> list[NodeArg]:
        """Those that have no default."""
        return self._description.inputs(overridable=False)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default."""
        return self._description.inputs(overridable=True)

    def get_outputs(self) -> list[NodeArg]:
        return self._description.outputs()

    def get_modelmeta(self) -> ModelMetadata:
        return self._description.metadata()

    def get_session_options(self) -> SessionOptions:
        return self._session_options

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: {key: str(value) for key, value in own.items()} for name, own in self._providers.items()}

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        chosen = choose_providers(providers, provider_options)
        if chosen.get(OWN_PROVIDER, {}) != self._providers.get(OWN_PROVIDER, {}):
            raise InputError(
                f"the options of {OWN_PROVIDER} cannot change once the model is built\nfix: make a new session"
            )
        self._providers = chosen

    def disable_fallback(self) -> None:
        """There is no other provider to fall back to."""

    enable_fallback = disable_fallback

    def end_profiling(self) -> str:
        """The name of the profile's file, which is empty since there is none."""
        return ""

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """Returns the named outputs, or all of them. They are the caller's own, and outlive the session.

        A tensor is an array, a sequence a list, a map a dict, and an absent optional None.
        """
        if run_options is not None:
            stop_if_terminated(run_options)
        if isinstance(output_names, str):
            raise InputError(f"output_names has to be a list, such as [{output_names!r}], or None")
        if self._description.has_containers:
            results = self._run_on_containers(output_names, input_feed)
        else:
            results = self._repeats.run(output_names, input_feed) or self._run_afresh(output_names, input_feed)
        if run_options is not None:
            stop_if_terminated(run_options)
        return results

    def _run_on_containers(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any]) -> list[Any]:
        inputs, outputs = self._description.input_containers, self._description.output_containers
        feed: dict[str, Any] = {}
        for name, value in input_feed.items():
            feed |= inputs[name].take_apart(value) if name in inputs else {name: value}
        names = output_names or self._description.output_names
        wanted = [*names, *filter(None, (outputs[name].second_part for name in names if name in outputs))]
        parts = dict(zip(wanted, self._repeats.run(wanted, feed) or self._run_afresh(wanted, feed), strict=True))
        return [outputs[name].put_together(parts) if name in outputs else parts[name] for name in names]

    def _run_afresh(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any]) -> list[Any]:
        names = list(output_names) if output_names else None
        keep: list[Any] = []
        inputs = (Input * len(input_feed))()
        for slot, (name, value) in enumerate(input_feed.items()):
            set_input(inputs, slot, name, self._description.input_types, value, keep)
        if names:
            outputs = (Output * len(names))(*[Output(encode(name)) for name in names])
        else:
            outputs = (Output * self._library.info.output_count)()
        self._library.check(self._library.run(self._session, inputs, len(inputs), outputs, len(outputs)))
        results = [from_output(self._library, output) for output in outputs]
        self._repeats.note(names, input_feed, results)
        return results

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        refuse_containers(output_names or self._description.output_names, self._description.output_containers)
        return [OrtValue(result) for result in self.run(output_names, input_dict_ort_values, run_options)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Calls `callback(results, user_data, error)` on another thread. `error` is empty if the run succeeded."""
        feed = dict(input_feed)  # The caller may reuse its own at once.
        if missing := [name for name in self._description.required_inputs() if name not in feed]:
            raise InputError(f"input '{missing[0]}' is missing")

        def run_and_report() -> None:
            try:
                results, error = self.run(output_names, feed, run_options), ""
            except Exception as failure:
                results, error = [], str(failure) or type(failure).__name__
            try:
                callback(results, user_data, error)
            except Exception:
                traceback.print_exc()  # Nobody waits for this thread.

        _background_threads(os.getpid()).submit(run_and_report)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        stop_if_terminated(run_options)
        iobinding._run(self._library, self._session)
        stop_if_terminated(run_options)
