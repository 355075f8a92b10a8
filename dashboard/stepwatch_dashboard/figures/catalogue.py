"""Which charts a page offers, and in what order."""

from collections import Counter
from collections.abc import Sequence

from stepwatch.vocabulary import Role, Shape
from stepwatch_dashboard import words
from stepwatch_dashboard.figures import variance
from stepwatch_dashboard.figures.frames import Json
from stepwatch_dashboard.subjects import Key, Subject

_MAX_INVOLVED = 6
_CONTEXT = (Role.GRADIENT_NORM, Role.LEARNING_RATE, Role.LOSS_SCALE)
_ROLE_ORDER = {role: rank for rank, role in enumerate(Role)}
_MAP_ROW_PIXELS = 18


def of_run(subject: Subject) -> list[Json]:
    """Groups of charts: the series that matter most, then the rest by the prefix of their tags."""
    leading = leading_keys(subject)
    several_sources = len({key.source for key in subject.holders}) > 1
    rest = sorted(subject.holders.keys() - set(leading), key=lambda key: (words.natural_order(key.tag), key))
    charts = {key: _chart(subject, key, several_sources) for key in subject.holders}
    first = [charts[key] for key in leading]
    groups = _by_prefix([charts[key] for key in rest])
    if layers := variance.layers(subject):
        height = 70 + _MAP_ROW_PIXELS * max(min(len(layers), variance.MAX_LAYERS), 4)
        layer_map = {"title": "Moving variance by layer", "query": {"kind": "variance"}, "height": height}
        if layers[0] in subject.anomalies:
            first.insert(min(len(first), 3), layer_map)
        else:
            groups.insert(0, {"title": "Normalisation layers", "charts": [layer_map]})
    title = "Involved in the incident" if subject.report.incidents else "Overview"
    return [{"title": title, "charts": first}, *groups] if first else groups


def leading_keys(subject: Subject) -> list[Key]:
    """What broke, the loss, and what usually explains a failure."""
    # Of 300 layers that turned NaN together, a few say it all; the first of each other kind must not be crowded out.
    seen: Counter[object] = Counter()
    places = {}
    for key, anomalies in subject.anomalies.items():
        kind = (anomalies[0].kind, subject.roles[key.tag], key.source)
        places[key] = seen[kind]
        seen[kind] += 1
    chosen = set(sorted(places, key=places.__getitem__)[:_MAX_INVOLVED])
    involved = [key for key in subject.anomalies if key in chosen]
    scalars = [key for key in subject.holders if key.shape is Shape.SCALAR]
    roles = _CONTEXT if subject.report.incidents else (Role.VALIDATION_LOSS, *_CONTEXT)
    context = [next((key for key in scalars if subject.roles[key.tag] is role), None) for role in roles]
    return [key for key in dict.fromkeys([*involved[:2], subject.loss, *involved[2:], *context]) if key]


def of_comparison(subjects: Sequence[Subject]) -> list[Json]:
    roles = {key.tag: each.roles[key.tag] for each in subjects for key in each.holders if key.shape is Shape.SCALAR}
    losses = {subject.loss.tag for subject in subjects if subject.loss}
    charts = {
        tag: {"title": tag, "note": words.role(roles[tag]), "query": {"kind": "overlay", "tag": tag}, "csv": True}
        for tag in sorted(roles, key=words.natural_order)
    }
    watched = [tag for tag in charts if tag in losses or roles[tag] in (Role.VALIDATION_LOSS, *_CONTEXT)]
    watched.sort(key=lambda tag: _ROLE_ORDER[roles[tag]])
    first = [charts.pop(tag) for tag in watched[:_MAX_INVOLVED]]
    if len(losses) > 1:
        first.insert(0, {"title": "Loss", "note": "each run's own, by whatever name", "query": {"kind": "overlay"}})
    return ([{"title": "Overview", "charts": first}] if first else []) + _by_prefix(list(charts.values()))


def _chart(subject: Subject, key: Key, name_source: bool) -> Json:
    notes = [words.role(subject.roles[key.tag]), "histogram" * (key.shape is Shape.HISTOGRAM)]
    return {
        "title": key.tag,
        "note": " · ".join(filter(None, [*notes, words.SOURCES[key.source] * name_source])),
        "query": {"kind": key.shape.value, "tag": key.tag, "source": key.source.value},
        "csv": key.shape is Shape.SCALAR,
    }


def _by_prefix(charts: list[Json]) -> list[Json]:
    """A prefix with just one chart is no group: it would leave most of a row empty."""
    prefixes = [chart["title"].partition("/")[0] for chart in charts]
    sizes = Counter(prefixes)
    groups: dict[str, list[Json]] = {"": []}
    for prefix, chart in zip(prefixes, charts, strict=True):
        groups.setdefault(f"{prefix}/" if sizes[prefix] > 1 and "/" in chart["title"] else "", []).append(chart)
    return [{"title": title or "Other tags", "charts": its_own} for title, its_own in groups.items() if its_own]
