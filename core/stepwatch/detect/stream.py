"""Follows one writer's points as they arrive."""

import math

import msgspec

from stepwatch import histograms
from stepwatch.batch import Batch
from stepwatch.detect.findings import Finding
from stepwatch.detect.roles import role_of
from stepwatch.detect.rules import Rules
from stepwatch.vocabulary import Kind, Role

_State = tuple[dict[str, tuple[float, int]], dict[str, Finding]]


class Detector:
    def __init__(self, rules: Rules, state: bytes = b"") -> None:
        self._rules = rules
        self._lowest, self._found = msgspec.msgpack.decode(state, type=_State) if state else ({}, {})

    def prime(self, batch: Batch) -> None:
        self.observe(batch)
        self._found.clear()

    def observe(self, batch: Batch) -> None:
        for tag, series in batch.scalars.by_tag.items():
            if role_of(tag, self._rules) is not Role.OTHER:
                for step, value in zip(series.steps.tolist(), series.values.tolist(), strict=True):
                    self._see(tag, step, value, Kind.NONFINITE)
        for tag, series in batch.histograms.by_tag.items():
            for step, row in zip(series.steps.tolist(), series.values.tolist(), strict=True):
                self._see(tag, step, math.nan if row[histograms.BROKEN] else row[histograms.MAX], Kind.NAN_HISTOGRAM)

    def _see(self, tag: str, step: int, value: float, broken: Kind) -> None:
        lowest, last_step = self._lowest.get(tag, (math.inf, step))
        role, kind = role_of(tag, self._rules), None
        if not math.isfinite(value):
            kind = broken
        elif value > 1000 * lowest > 0:
            kind = {Role.VARIANCE: Kind.VARIANCE_BLOWUP, Role.TRAINING_LOSS: Kind.DIVERGENCE}.get(role)
        if kind:
            self._found.setdefault(f"{kind} {tag}", Finding(kind, tag, step, last_step, step))
        self._lowest[tag] = min(lowest, value), step

    def findings(self) -> list[Finding]:
        return sorted(self._found.values(), key=lambda finding: (finding.tag, finding.kind))

    def dump(self) -> bytes:
        return msgspec.msgpack.encode((self._lowest, self._found))
