"""Turns what is known about a run into its verdict."""

from stepwatch.detect.rules import Rules
from stepwatch.facts import RunFacts
from stepwatch.judgement import Anomaly, Incident, Judgement
from stepwatch.vocabulary import IncidentState, Severity, Verdict


def judge(run: RunFacts, rules: Rules) -> Judgement:
    last_step = max((series.last_step for writer in run.writers for series in writer.series), default=0)
    anomalies = []
    for writer in run.writers:
        anomalies += [
            Anomaly(
                kind=found.kind,
                tag=found.tag,
                severity=Severity.CRITICAL,
                first_step=found.first_step,
                last_good_step=found.last_good_step,
                detected_step=found.detected_step,
                source=writer.source,
                message=f"{found.kind} in {found.tag}",
                writer_id=writer.id,
            )
            for found in writer.findings
        ]
        anomalies += [
            Anomaly(
                kind=crash.kind,
                tag=crash.tag,
                severity=crash.severity,
                first_step=last_step if crash.step is None else crash.step,
                last_good_step=crash.last_good_step,
                detected_step=last_step if crash.step is None else crash.step,
                source=writer.source,
                message=crash.message,
                writer_id=writer.id,
                approximate=crash.step is None,
                lines=crash.lines,
            )
            for crash in writer.crashes
        ]
    if not anomalies:
        return Judgement(verdict=Verdict.HEALTHY)
    anomalies.sort(key=lambda anomaly: (anomaly.first_step, anomaly.tag))
    critical = any(anomaly.severity is Severity.CRITICAL for anomaly in anomalies)
    incident = Incident(
        anomalies=tuple(anomalies),
        first_step=anomalies[0].first_step,
        severity=Severity.CRITICAL if critical else Severity.WARNING,
        state=IncidentState.OPEN,
        headline=anomalies[0].message,
    )
    return Judgement(verdict=Verdict.FAILED if critical else Verdict.WARNING, incidents=(incident,), deciding=0)
