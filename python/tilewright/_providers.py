"""The `providers` and `provider_options` of a session."""

from collections.abc import Mapping, Sequence
from typing import Any

from tilewright._environment import CPU_PROVIDER, get_available_providers, warn
from tilewright._errors import InputError

Providers = Sequence[str | tuple[str, Mapping[str, Any]]]
ProviderOptions = Sequence[Mapping[str, Any]]


def choose_providers(providers: Providers | None, options: ProviderOptions | None) -> dict[str, dict[str, Any]]:
    """Those that are available, with their options. As in ONNX Runtime, the CPU's is always among them."""
    if isinstance(providers, str):
        raise InputError(f"providers has to be a list, such as [{providers!r}]")
    listed: list[Any] = list(providers or ())
    if listed and options is not None:
        if len(options) != len(listed):
            raise InputError("providers and provider_options have to be of the same length")
        listed = list(zip(listed, options, strict=True))
    chosen: dict[str, dict[str, Any]] = {}
    for provider in listed:
        match (provider, {}) if isinstance(provider, str) else provider:
            case (str(name), Mapping() as given) if name in get_available_providers():
                chosen.setdefault(name, dict(given))
            case (str(name), Mapping()):
                warn(f"the provider {name!r} is not available, so the model runs on the CPU")
            case _:
                raise InputError(f"{provider!r} is neither a provider's name nor a name with a dict of options")
    chosen.setdefault(CPU_PROVIDER, {})
    return chosen
