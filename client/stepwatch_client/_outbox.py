"""The pushes that the server has not taken yet, in memory and on disk.

Any process may send any spooled push, with no lock: each goes through them in order, and the key keeps one from
being stored twice.
"""

from __future__ import annotations

import hashlib
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from stepwatch_client._notices import warn_once

MAX_MEMORY_BYTES = 64 * 1024 * 1024
MAX_SPOOL_BYTES = 1024 * 1024 * 1024


@dataclass
class Parcel:
    # The idempotency key and the file's name. Keys sort in order of sending.
    key: str
    # None once it is on disk.
    body: bytes | None = None
    spooled_bytes: int = 0


class Outbox:
    """Safe to share between threads."""

    def __init__(self, spool_directory: Path, server_url: str) -> None:
        # Trainings change their working directory.
        root = spool_directory.expanduser().absolute()
        self.folder = root / hashlib.sha256(server_url.encode()).hexdigest()[:16]
        self._spooled: deque[Parcel] = deque()
        self._in_memory: deque[Parcel] = deque()
        self._spooled_bytes = 0
        self._lock = threading.Lock()

    def adopt_leftovers(self) -> None:
        """Put in front what earlier processes could not send."""
        with suppress(OSError):
            found = sorted(path.stem for path in self.folder.glob("*.json"))
            with self._lock:
                known = {parcel.key for parcel in self._spooled}
                self._spooled.extendleft(Parcel(key) for key in reversed(found) if key not in known)

    def add(self, key: str, body: bytes) -> None:
        with self._lock:
            self._in_memory.append(Parcel(key, body))

    def __len__(self) -> int:
        with self._lock:
            return len(self._spooled) + len(self._in_memory)

    @property
    def all_spooled(self) -> bool:
        return not self._in_memory

    def first(self) -> tuple[Parcel, bytes] | None:
        with self._lock:
            while self._spooled:
                try:
                    return self._spooled[0], self._path(self._spooled[0]).read_bytes()
                except OSError:
                    # Another process has sent it, or it is another user's.
                    self._spooled_bytes -= self._spooled.popleft().spooled_bytes
            return (self._in_memory[0], self._in_memory[0].body or b"") if self._in_memory else None

    def remove(self, parcel: Parcel) -> None:
        with self._lock:
            for queue in (self._spooled, self._in_memory):
                if queue and queue[0] is parcel:
                    self._spooled_bytes -= queue.popleft().spooled_bytes
            if parcel.body is None:
                with suppress(OSError):
                    self._path(parcel).unlink()

    def spool(self) -> None:
        """Move to disk what is in memory. What cannot be moved stays, up to a limit."""
        with self._lock:
            try:
                while self._in_memory:
                    self._write(self._in_memory[0])
                    self._spooled.append(self._in_memory.popleft())
            except OSError as error:
                warn_once(f"cannot keep metrics in {self.folder}: {error.strerror}; they stay in memory")
                size = sum(len(parcel.body or b"") for parcel in self._in_memory)
                while size > MAX_MEMORY_BYTES:
                    size -= len(self._in_memory.popleft().body or b"")
                    warn_once("there is no more room for unsent metrics, so the oldest in memory are dropped")

    def _write(self, parcel: Parcel) -> None:
        body = parcel.body or b""
        if self._spooled_bytes + len(body) > MAX_SPOOL_BYTES:
            raise OSError(0, "the spool is full")
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        partial = self._path(parcel).with_suffix(".partial")
        partial.write_bytes(body)
        partial.replace(self._path(parcel))
        parcel.body, parcel.spooled_bytes = None, len(body)
        self._spooled_bytes += len(body)

    def _path(self, parcel: Parcel) -> Path:
        return self.folder / f"{parcel.key}.json"
