"""Turns what trainings log into what the server takes, without importing any of their libraries."""

from __future__ import annotations

import dataclasses
import math
import numbers
import sys
import zlib
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import islice
from typing import Any, Union

from stepwatch_client._notices import warn_once

Histogram = dict[str, Any]
Value = Union[float, Histogram]

# The server's limits.
MAX_NAME_CHARS = 500
MAX_TEXT_CHARS = 100_000
MAX_STEP = 2**62 - 1
_MAX_HPARAMS = 5_000

_MAX_HPARAM_CHARS = 1_000
_MAX_NESTING = 8
# A larger whole number, such as a seed, goes as text so that it keeps its digits.
_MAX_EXACT_INT = 2**53
_BUCKETS = 30


def snapshot(metrics: Mapping[Any, Any], into: dict[str, Value], prefix: str = "", depth: int = 0) -> None:
    """Take the values as they are now: a tensor may be changed in place, or hold on to a whole graph."""
    for key, value in metrics.items():
        tag = key if type(key) is str and not prefix else f"{prefix}{key}"
        if type(value) is float:
            into[tag] = value
        elif isinstance(value, dict) and depth < _MAX_NESTING:
            snapshot(value, into, f"{tag}/", depth + 1)
        elif value is not None:
            try:
                into[tag] = _value(value)
            except Exception as error:
                warn_once(f"{tag!r} is left out: its {type(value).__name__} is not numeric ({type(error).__name__})")


def _value(value: Any) -> Value:
    if isinstance(value, (int, float)):
        return float(value)
    if hasattr(value, "numel"):
        return float(value.item()) if value.numel() == 1 else _tensor_histogram(value)
    if isinstance(value, (list, tuple)):
        return _list_histogram([float(each) for each in value])
    shape = getattr(value, "shape", ())
    if not len(shape):
        return float(value)
    array = sys.modules["numpy"].asarray(value, "float64")
    return float(array.item()) if array.size == 1 else _array_histogram(array)


def _tensor_histogram(tensor: Any) -> Histogram:
    """On the tensor's own device."""
    values = tensor.detach().flatten()
    values = values if values.is_floating_point() and values.element_size() >= 4 else values.float()
    finite = values[values.isfinite()]
    if not finite.numel():
        return _histogram(0.0, 0.0, [], values.numel())
    low, high = finite.min().item(), finite.max().item()
    counts = _bucket_numbers(finite, low, high).long().clamp(0, _BUCKETS - 1).bincount(minlength=_BUCKETS)
    return _histogram(low, high, counts.tolist(), values.numel())


def _array_histogram(values: Any) -> Histogram:
    numpy = sys.modules["numpy"]
    finite = values[numpy.isfinite(values)]
    if not finite.size:
        return _histogram(0.0, 0.0, [], values.size)
    low, high = float(finite.min()), float(finite.max())
    counts = numpy.bincount(_bucket_numbers(finite, low, high).astype(int).clip(0, _BUCKETS - 1), minlength=_BUCKETS)
    return _histogram(low, high, counts.tolist(), values.size)


def _list_histogram(values: list[float]) -> Histogram:
    finite = list(filter(math.isfinite, values))
    low, high = min(finite, default=0.0), max(finite, default=0.0)
    counts = [0] * _BUCKETS if finite else []
    for value in finite:
        counts[min(int(_bucket_numbers(value, low, high)), _BUCKETS - 1)] += 1
    return _histogram(low, high, counts, len(values))


def _bucket_numbers(values: Any, low: float, high: float) -> Any:
    """In halves: the range of an exploding tensor overflows, and the libraries' own histograms then raise."""
    return (values / 2 - low / 2) / ((high / 2 - low / 2) or 1.0) * _BUCKETS


def _histogram(low: float, high: float, counts: list[int], size: int) -> Histogram:
    inner = (low * (1 - index / _BUCKETS) + high * (index / _BUCKETS) for index in range(_BUCKETS + 1))
    edges = sorted(min(max(edge, low), high) for edge in inner) if counts else []
    return {"edges": edges, "counts": counts, "nonfinite": size - sum(counts)}


@lru_cache(maxsize=1 << 16)
def sendable_name(name: str) -> str:
    """Names that differ stay different when they are cut."""
    name = sendable_text(name) or "(unnamed)"
    return name if len(name) <= MAX_NAME_CHARS else f"{name[: MAX_NAME_CHARS - 9]}~{zlib.crc32(name.encode()):08x}"


def sendable_text(text: str) -> str:
    return text.encode("utf-8", "backslashreplace").decode()


def flat_hparams(hparams: Any) -> dict[str, str | float | bool]:
    return dict(islice(_flattened(_fields(hparams), "", 0), _MAX_HPARAMS))


def _fields(value: Any) -> Mapping[Any, Any]:
    if isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return {name: each for name, each in vars(value).items() if not name.startswith("_")}


def _flattened(hparams: Mapping[Any, Any], prefix: str, depth: int) -> Iterator[tuple[str, str | float | bool]]:
    for key, value in hparams.items():
        name = sendable_name(f"{prefix}{key}")
        is_dataclass = dataclasses.is_dataclass(value) and not isinstance(value, type)
        if (isinstance(value, Mapping) or is_dataclass) and depth < _MAX_NESTING:
            yield from _flattened(_fields(value), f"{name}.", depth + 1)
        elif isinstance(value, bool):
            yield name, value
        elif isinstance(value, numbers.Real) and not (isinstance(value, int) and abs(value) > _MAX_EXACT_INT):
            yield name, float(value)
        else:
            yield name, sendable_text(str(value))[:_MAX_HPARAM_CHARS]
