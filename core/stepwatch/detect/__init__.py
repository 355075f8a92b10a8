"""Streaming detectors, and the judgement of a run from what they found."""
