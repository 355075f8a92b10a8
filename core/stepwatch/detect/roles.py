"""What each tag measures."""

from fnmatch import fnmatchcase

from stepwatch.detect.rules import Rules
from stepwatch.facts import RunFacts
from stepwatch.vocabulary import Role


def role_of(tag: str, rules: Rules) -> Role:
    for glob, role in rules.roles.items():
        if fnmatchcase(tag, glob):
            return role
    name = tag.lower()
    if "moving_variance" in name or "running_var" in name:
        return Role.VARIANCE
    if "grad" in name and "norm" in name:
        return Role.GRADIENT_NORM
    if "loss" in name and "scale" not in name:
        return Role.VALIDATION_LOSS if "val" in name else Role.TRAINING_LOSS
    return Role.OTHER


def roles_of(run: RunFacts, rules: Rules) -> dict[str, Role]:
    return {series.tag: role_of(series.tag, rules) for writer in run.writers for series in writer.series}
