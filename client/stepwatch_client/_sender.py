"""The thread that packs logged points into pushes and sends them, in order."""

from __future__ import annotations

import json
import math
import random
import threading
import time
from collections import deque
from typing import Any

from stepwatch_client._notices import logger, warn, warn_once
from stepwatch_client._outbox import Outbox
from stepwatch_client._server import Away, Faulted, Refused, Server
from stepwatch_client._values import Value, sendable_name

SEND_SECONDS = 0.5
MAX_RETRY_SECONDS = 5.0
MAX_QUEUED_POINTS = 1_000_000
# Below the megabyte that nginx allows by default.
_PUSH_BYTES = 512 * 1024
_VALUES_PER_ENCODING = 100
# A push that the server fails on this often is given up, so that it does not hold back all the later ones.
_MAX_FAULTS = 20

# The module's own generator is the training's, and seeded.
_jitter = random.SystemRandom()
_Point = tuple[int, float, dict[str, Value]]
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Sender:
    def __init__(self, server: Server, outbox: Outbox, run: str, session: str, hparams: dict[str, Any]) -> None:
        self._server, self._outbox = server, outbox
        self._head = {"run": sendable_name(run), "session": session, "status": "running"}
        self._key_prefix = f"{time.time_ns():020d}-{session}"
        self._pushes = 0
        self._points: deque[_Point] = deque()
        self._packing = threading.Lock()
        self._wake = threading.Event()
        self._closing = self._abandoned = self._away = self._was_refused = False
        self._faults = 0
        self.stop_reason: str | None = None
        self._add_push("", {"hparams": hparams})
        self._thread = threading.Thread(target=self._work, name="stepwatch", daemon=True)
        self._thread.start()

    def add(self, point: _Point) -> None:
        if len(self._points) < MAX_QUEUED_POINTS:
            self._points.append(point)
        else:
            warn_once("metrics are logged faster than they can be sent, so some are dropped")

    def close(self, ending: dict[str, str], timeout: float) -> bool:
        """Whether the server has everything. What it has not taken in time goes to disk."""
        try:
            self._pack(ending)
            self._closing = True
            self._wake.set()
            self._thread.join(min(timeout, threading.TIMEOUT_MAX))
        finally:
            self._abandoned = True
            self._outbox.spool()
        if not len(self._outbox):
            return not self._was_refused
        if self._outbox.all_spooled:
            warn(
                f"unsent metrics are kept in {self._outbox.folder}; the next run sends them, "
                f"or `python -m stepwatch_client --url {self._server.url}` does"
            )
        else:
            warn("some metrics could be neither sent nor kept")
        return False

    def _work(self) -> None:
        self._outbox.adopt_leftovers()
        pause = SEND_SECONDS
        while not self._abandoned:
            is_last_round = self._closing
            try:
                self._pack()
                self._send_all()
                pause = SEND_SECONDS
            except Away as error:
                if not self._away:
                    warn(f"cannot send to {self._server.url} ({error}); metrics are kept until it answers")
                self._away, pause = True, min(pause * 2, MAX_RETRY_SECONDS)
                self._outbox.spool()
            except Exception as error:
                warn_once(f"sending failed: {error!r}")
            if is_last_round:
                return
            self._wake.wait(pause * _jitter.uniform(0.8, 1))

    def _send_all(self) -> None:
        while not self._abandoned and (first := self._outbox.first()):
            parcel, body = first
            try:
                answer = self._server.push(parcel.key, body)
            except (Refused, Faulted) as error:
                self._faults += 1
                if isinstance(error, Faulted) and self._faults < _MAX_FAULTS:
                    raise
                self._was_refused |= parcel.key.startswith(self._key_prefix)
                warn_once(f"the server refused metrics, which are dropped ({error})")
            else:
                if self._away:
                    logger.info("stepwatch: %s answers again", self._server.url)
                if parcel.key.startswith(self._key_prefix):
                    self._heed(answer)
            self._away, self._faults = False, 0
            self._outbox.remove(parcel)

    def _heed(self, answer: dict[str, Any]) -> None:
        reason = str(answer.get("reason")) if answer["stop"] else None
        if reason and not self.stop_reason:
            warn(f"{self._head['run']} has failed: {reason}")
        self.stop_reason = reason

    def _pack(self, ending: dict[str, str] | None = None) -> None:
        with self._packing:
            pieces: list[str] = []
            size, remaining = 0, len(self._points)
            while remaining:
                # A few at a time: the encoder holds the GIL, and a push should not outgrow its size by much.
                some: list[dict[str, Any]] = []
                values = 0
                while remaining and values < _VALUES_PER_ENCODING:
                    point = self._points.popleft()
                    some.append(_as_json(*point))
                    values, remaining = values + len(point[2]), remaining - 1
                pieces.append(_encode(some)[1:-1])
                size += len(pieces[-1])
                if size > _PUSH_BYTES or not remaining:
                    self._add_push(",".join(pieces), {})
                    pieces, size = [], 0
            if ending:
                # Also for a point that another thread slips in after this.
                self._head["status"] = ending["status"]
                self._add_push("", ending)

    def _add_push(self, points: str, fields: dict[str, Any]) -> None:
        self._pushes += 1
        body = f'{_encode({**self._head, **fields})[:-1]},"points":[{points}]}}'
        self._outbox.add(f"{self._key_prefix}-{self._pushes:010d}", body.encode())


def _as_json(step: int, wall_time: float, values: dict[str, Value]) -> dict[str, Any]:
    point: dict[str, Any] = {"step": step, "wall_time": wall_time, "metrics": {}}
    for tag, value in values.items():
        if isinstance(value, dict):
            point.setdefault("histograms", {})[sendable_name(tag)] = value
        else:
            # As strings, which any JSON parser on the way accepts.
            point["metrics"][sendable_name(tag)] = value if math.isfinite(value) else json.dumps(value)
    return point
