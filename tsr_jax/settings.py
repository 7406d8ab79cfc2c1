"""What config dataclasses are made of. Fields keep plain types, which `config_flags` can override.

The limits declared here are enforced by `tsr_jax.config.validate`.
"""

import dataclasses
from typing import Any, TypeVar, dataclass_transform

from pydantic import ConfigDict, with_config

T = TypeVar("T")


@dataclass_transform()
def settings(cls: type[T]) -> type[T]:
    """Makes a mutable dataclass that refuses unknown fields and can be a static `jit` argument."""
    strict = with_config(ConfigDict(extra="forbid", allow_inf_nan=False))
    return dataclasses.dataclass(unsafe_hash=True, slots=True)(strict(cls))


def bounded(default: float, low: float, high: float | None = None) -> Any:
    return dataclasses.field(default=default, metadata={"ge": low, "le": high})


def positive(default: float) -> Any:
    return dataclasses.field(default=default, metadata={"gt": 0})


def non_negative(default: float) -> Any:
    return bounded(default, 0)


def fraction(default: float) -> Any:
    return bounded(default, 0, 1)


def choice(default: str, *others: str) -> Any:
    pattern = f"^({'|'.join((default, *others))})$"
    return dataclasses.field(default=default, metadata={"pattern": pattern})
