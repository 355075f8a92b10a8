"""Packs columns of points into bytes, bit for bit. docs/storage.md gives the format."""

import struct
import threading
from typing import Any

import numpy as np
import zstandard
from numpy.typing import NDArray

from stepwatch.batch import Floats, Ints, Series

# Points, floats a point (0 for plain scalars), bytes a float, and the lengths of the steps and values frames.
_HEADER = struct.Struct("<IBBII")


class _Zstd(threading.local):
    """Contexts are costly to make and cannot be shared between threads."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


zstd = _Zstd()


def encode(series: Series) -> bytes:
    width = 0 if series.values.ndim == 1 else series.values.shape[1]
    values = _narrowed(series.values.T.ravel())
    step_frame, value_frame = _pack(_deltas(series.steps)), _pack(values)
    time_frame = _pack(_deltas(series.wall_times.view(np.int64)))
    header = _HEADER.pack(series.size, width, values.itemsize, len(step_frame), len(value_frame))
    return b"".join((header, step_frame, value_frame, time_frame))


def decode(data: bytes) -> Series:
    count, width, float_bytes, step_bytes, value_bytes = _HEADER.unpack_from(data)
    values_start = _HEADER.size + step_bytes
    times_start = values_start + value_bytes
    steps = _unpack(data[_HEADER.size : values_start], np.dtype("<i8")).cumsum()
    values = _unpack(data[values_start:times_start], np.dtype(f"<f{float_bytes}")).astype(np.float64, copy=False)
    wall_times = _unpack(data[times_start:], np.dtype("<i8")).cumsum().view(np.float64)
    return Series(steps, wall_times, values.reshape(width, count).T.copy() if width else values)


def _narrowed(values: Floats) -> NDArray[np.floating[Any]]:
    """Most writers log float32, which takes half the room."""
    with np.errstate(all="ignore"):
        narrow = values.astype(np.float32)
        return narrow if narrow.astype(np.float64).tobytes() == values.tobytes() else values


def _deltas(column: Ints) -> Ints:
    deltas = column.copy()
    deltas[1:] -= column[:-1]
    return deltas


def _pack(column: NDArray[Any]) -> bytes:
    """All first bytes, then all second bytes, and so on: neighbours' high bytes are alike and compress well."""
    return zstd.compress(column.view(np.uint8).reshape(-1, column.itemsize).T.tobytes())


def _unpack(frame: bytes, dtype: np.dtype[Any]) -> NDArray[Any]:
    planes = np.frombuffer(zstd.decompress(frame), np.uint8).reshape(dtype.itemsize, -1)
    column = np.empty(planes.shape[::-1], np.uint8)
    for place, plane in enumerate(planes):
        column[:, place] = plane
    return column.view(dtype).ravel()
