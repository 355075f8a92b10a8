"""Explains an incident."""

from stepwatch.detect.rules import Rules
from stepwatch.facts import History, RunFacts
from stepwatch.judgement import Diagnosis, Incident


def diagnose(incident: Incident, run: RunFacts, history: History, rules: Rules) -> Diagnosis:
    earlier = [checkpoint for checkpoint in run.checkpoint_files if checkpoint.step < incident.first_step]
    return Diagnosis(story=incident.headline, checkpoint=max(earlier, key=lambda c: c.step, default=None))
