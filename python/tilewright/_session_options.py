"""ONNX Runtime's options of a session and of a run.

An option is honoured if it can be. Otherwise it is refused if the results would be wrong without it, is passed over
with a warning if it could change them or should leave a file, and is accepted if it only steers ONNX Runtime's speed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NoReturn

from tilewright._environment import warn
from tilewright._errors import Error, InputError

WEIGHTS_FOLDER_KEY = "session.model_external_initializers_file_folder_path"

# The starts of keys that steer only memory, threads, checks, other devices, or rewrites that keep a model's meaning.
_HARMLESS_KEYS = (
    WEIGHTS_FOLDER_KEY,
    "disable_synchronize_execution_providers",
    "ep.dynamic.",
    "ep.nnapi.",
    "gpu_graph_id",
    "memory.",
    "optimization.disable_specified_optimizers",
    "optimization.minimal_build_optimizations",
    "qnn.",
    "session.allow_released_opsets_only",
    "session.disable_aot_function_inlining",
    "session.disable_cpu_ep_fallback",
    "session.disable_double_qdq_remover",
    "session.disable_prepacking",
    "session.dynamic_block_base",
    "session.force_spinning_stop",
    "session.graph_optimizations_loop_level",
    "session.inter_op.",
    "session.intra_op.",
    "session.intra_op_thread_affinities",
    "session.load_model_format",
    "session.qdqisint8allowed",
    "session.strict_shape_type_inference",
    "session.use_device_allocator_for_initializers",
    "session.use_env_allocators",
    "session.use_ort_model_bytes_",
    "session.x64quantprecision",  # Asks for sums of bytes that do not saturate, and ours never do.
)
# Switches that are off unless they are set, so that "0" asks for nothing.
_SWITCHES = (
    "ep.context_enable",
    "mlas.enable_gemm_fastmath_arm64_bfloat16",
    "mlas.use_lut_gemm",
    "optimization.enable_cast_chain_elimination",
    "optimization.enable_gelu_approximation",
    "session.disable_quant_qdq",
    "session.enable_quant_qdq_cleanup",
    "session.set_denormal_as_zero",
)


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def _unheeded(entries: dict[str, str]) -> list[str]:
    return [
        f"{key}={value}"
        for key, value in entries.items()
        if not key.startswith(_HARMLESS_KEYS) and not (key in _SWITCHES and value == "0")
    ]


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise Error(f"there is no configuration entry {key!r}")
    return entries[key]


def _refuse_weights(call: str) -> NoReturn:
    raise InputError(
        f"{call} is not supported, since the weights are compiled into the library\n"
        "fix: save them in the model or its external files, or run it in ONNX Runtime with Tilewright's provider"
    )


@dataclass(slots=True, eq=False)
class SessionOptions:
    intra_op_num_threads: int = 0
    log_severity_level: int = -1
    # These two get a warning.
    enable_profiling: bool = False
    optimized_model_filepath: str = ""
    # The rest have no effect.
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    log_verbosity_level: int = 0
    logid: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    _entries: dict[str, str] = field(default_factory=dict, init=False)
    _sizes_by_name: dict[str, int] = field(default_factory=dict, init=False)
    _sizes_by_denotation: dict[str, int] = field(default_factory=dict, init=False)
    _providers: list[tuple[str, dict[str, str]]] = field(default_factory=list, init=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._sizes_by_name[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self._sizes_by_denotation[denotation.lower()] = size

    def add_provider(self, name: str, options: dict[str, str]) -> None:
        self._providers.append((name, dict(options)))

    def has_providers(self) -> bool:
        return bool(self._providers)

    def add_initializer(self, name: str, value: Any) -> None:
        _refuse_weights("add_initializer")

    def add_external_initializers(self, names: Sequence[str], values: Sequence[Any]) -> None:
        _refuse_weights("add_external_initializers")

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        _refuse_weights("add_external_initializers_from_files_in_memory")

    def register_custom_ops_library(self, path: str) -> None:
        """A model that needs one of its operators is refused by that operator's name."""
        warn(f"the custom operators of {path} are not loaded; to use them, run ONNX Runtime with Tilewright's provider")

    def _warn_of_unheeded(self) -> None:
        for entry in _unheeded(self._entries):
            warn(f"the session's configuration entry {entry} has no effect in Tilewright")
        if self.enable_profiling:
            warn("enable_profiling has no effect in Tilewright; `tune bench MODEL --profile` times each kernel")
        if self.optimized_model_filepath:
            warn(f"{self.optimized_model_filepath} is not written; tilewright.build saves a compiled model")


@dataclass(slots=True, eq=False)
class RunOptions:
    terminate: bool = False
    # The rest have no effect.
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False

    _entries: dict[str, str] = field(default_factory=dict, init=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value
        for entry in _unheeded({key: value}):
            warn(f"the run's configuration entry {entry} has no effect in Tilewright")

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_active_adapter(self, adapter: Any) -> None:
        raise InputError("adapters are not supported\nfix: give their tensors to `run`, with the other inputs")


def stop_if_terminated(options: RunOptions | None) -> None:
    """A run cannot be stopped part of the way, so this comes before it and after it."""
    if options is None:
        return
    if not isinstance(options, RunOptions):
        raise TypeError(f"run_options has to be a tilewright.RunOptions, and is {type(options)}")
    if options.terminate:
        raise Error("the run was ended, since its options have the terminate flag set")
