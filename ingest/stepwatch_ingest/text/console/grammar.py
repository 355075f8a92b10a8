"""The general reader: finds the counters and the named numbers in a skeleton of any format."""

import re
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from stepwatch_ingest.text import words
from stepwatch_ingest.text.console.decoration import Undressed, undress
from stepwatch_ingest.text.console.labels import Label, label_before
from stepwatch_ingest.text.console.template import ANY_NUMBER, DECIMAL, INTEGER, NONFINITE, Form, Template, pattern
from stepwatch_ingest.text.counting import ABSENT
from stepwatch_ingest.text.words import Unit

_TOTAL: Final = pattern(r"[kK]?(?: ?/ ?| of | out of |\|)(?=<int>)")
_RANGE: Final = pattern(r"-<int>")
_MEAN: Final = pattern(r" ?\( ?(?:avg:? ?)?(?=<value>\))")
# As in `3epoch`, `3rd epoch` and `after 100 steps`.
_COUNTED_AFTER: Final = re.compile(
    r"(?:th |st |nd |rd )?(?P<attached>epoch|batch|step|iter)\b"
    r"| (?P<plural>batch|step|iter|update)(?:ation|e)?s\b(?![=:/])"
)
_AFTER_LEADING_STEP: Final = re.compile(r"(?i) (?:[|\[]|(?:train\w* |val\w* )?\w*(?:loss|cost))")
_OPENS_LINE: Final = re.compile(r"[|\s\-\[(]*")
_NAN_AS_WORD_AFTER: Final = re.compile(r"(?i)\b(?:of|found|no|or|and|for|contains?|has|detected|with|the|a|to|from) $")
_WORD: Final = re.compile(r"[^\W\d][\w./-]*")
_SAYS_PHASE: Final = re.compile(r"""\b(?:mode|split|phase|stage|set)['"]? ?[:=] ?['"]?(\w+)|[(\[](\w+)[)\]] ?$""")
_SETTING: Final = re.compile(r"""[=:] ?(?:True|False|None|true|false|null)\b|=['"]""")
_CODE: Final = re.compile(r"""^ ?(?:#|//|>>>|\$ |(?:def|for|if|elif|while|return|assert|import|python\d?) )| --?\w""")
_UNNAMED_TAG: Final = "value"
_CALL: Final = re.compile(r"\b(?:Namespace|dict|print|range|\w+Config|\w+Arguments)\(")
# What is skipped under mixed precision, or merely recalled, is not the training's present state.
_ASIDE: Final = re.compile(
    r"(?i)\bskipping\b|\bskip(?:ped)? (?:this |the )?(?:batch|step|update)\b"
    r"|\boverflow\b(?![ :='\"]*(?:[\x01\x02]|false|true))"
    r"|\b(?:resum(?:e|ed|ing)|restor(?:ed|ing)|load(?:ed|ing) (?:\w+ )?(?:checkpoint|model))\b"
    r"|\bwas not in top\b|\bdid not improve\b|\bfor final step\b"
)
_BEST: Final = frozenset(("best", "lowest"))
_NOT_A_HEADING: Final = re.compile(r"(?i)sav(?:e|ing)|best|checkpoint|summary|stopp|early|load|\w = ")
_TRAINING_BAR: Final = re.compile(r"(?i)^$|train|epoch|step|iter")


class _Counter(NamedTuple):
    unit: Unit
    name: str
    slot: int
    total: int
    scale: int = 1
    # Where it stands among the line's fields.
    fields_before: int = 0


class _Field(NamedTuple):
    name: str
    slot: int
    kind: str
    phase: str
    # The slot of the mean in `Loss 0.52 (0.61)`.
    mean: int


class _Number(NamedTuple):
    slot: int
    kind: str
    gap: str
    after: str


@dataclass
class _Parse:
    """Takes a line's numbers from left to right."""

    counters: list[_Counter] = field(default_factory=list)
    unnamed: list[_Counter] = field(default_factory=list)
    fields: list[_Field] = field(default_factory=list)
    names: set[str] = field(default_factory=set)
    phase: str = ""
    recalls_best: bool = False
    # The name that waits for its value in `loss at step 100: 0.5`.
    subject: str = ""
    belongs_to_previous: int = ABSENT

    def take(self, number: _Number, is_first: bool) -> None:
        if number.slot == self.belongs_to_previous:
            return
        label = label_before(number.gap, not is_first)
        subject, self.subject = self.subject, ""
        self._note_phase(label.before)
        if subject and not label.words and label.is_explicit:
            self._add_field(subject, number)
        elif number.kind == INTEGER and self._counts(number, label, is_first):
            self._note_phase(label.name)
            self.recalls_best |= not self.fields and not _BEST.isdisjoint(words.parts(number.gap))
        elif self._is_sole_value(number):
            self._add_field(_UNNAMED_TAG, number)
        elif _names_a_value(label, number):
            self._add_field(label.name, number)
        else:
            self._note_phase(label.name)

    def _is_sole_value(self, number: _Number) -> bool:
        """As in `step 100: 0.52`."""
        is_counted = self.counters or any(counter.total != ABSENT for counter in self.unnamed)
        is_last = number.kind != INTEGER and not number.after.strip()
        return bool(is_counted) and not self.fields and is_last and number.gap.strip() == ":"

    def _note_phase(self, text: str) -> None:
        for word in _WORD.findall(text):
            if (phase := words.phase_of(word)) is not None:
                self.phase = phase

    def _counts(self, number: _Number, label: Label, is_first: bool) -> bool:
        slot, total = number.slot, ABSENT
        if _TOTAL.match(number.after):
            total = self.belongs_to_previous = slot + 1
        elif _RANGE.match(number.after):
            slot = self.belongs_to_previous = slot + 1
        unit, name = label.unit, label.words[-1].lower() if label.words else ""
        after = _COUNTED_AFTER.match(number.after[2:] if slot != number.slot else number.after)
        if after and not unit and (after["attached"] or label.words[-1:] in ((), ("after",), ("After",))):
            name = after["attached"] or after["plural"]
            unit = words.unit_of(name)
        if not unit and words.phase_of(name) == "" and number.after.startswith(" ["):
            unit = Unit.EPOCH
        scale = 1000 if number.after[:1] in ("k", "K") else 1
        counter = _Counter(unit, name, slot, total, scale, len(self.fields))
        if unit:
            self.counters.append(counter)
            self.subject = label.subject if words.is_score(label.subject) else ""
            return True
        is_free = not label.words or words.phase_of(name) is not None or (label.is_bracketed and total != ABSENT)
        opens = (is_first and _OPENS_LINE.fullmatch(number.gap)) or (len(self.unnamed) == 1 and not self.fields)
        closes = number.after[:1] in (":", "]", ",", ")") or bool(_AFTER_LEADING_STEP.match(number.after))
        in_brackets = label.is_bracketed and not self.fields and number.after[:1] == "]"
        is_bare = not label.words and (in_brackets or bool(opens and closes))
        counts = is_free and (total != ABSENT or is_bare) and not (label.is_explicit and words.is_score(label.name))
        if counts:
            self.unnamed.append(counter)
        return counts

    def _add_field(self, name: str, number: _Number) -> None:
        if not _BEST.isdisjoint(words.parts(name)):
            self.recalls_best |= not self.fields and not self.counters
            return
        phase = self.phase
        # The second accuracy of `Train loss 1 acc 2 Val loss 3 acc 4`.
        if self.fields and not phase and words.is_validation(self.fields[-1].name):
            if name in self.names or (" " in self.fields[-1].name and words.is_score(name) and not words.is_loss(name)):
                phase = words.parts(self.fields[-1].name)[0]
        mean = number.slot + 1 if _MEAN.match(number.after) else number.slot
        self.names.add(name)
        self.fields.append(_Field(name, number.slot, number.kind, phase, mean))


def _names_a_value(label: Label, number: _Number) -> bool:
    if label.is_prose or label.is_ordinal or (label.is_bracketed and not label.is_explicit and not _is_known(label)):
        return False
    if number.kind != INTEGER:
        return True
    if _TOTAL.match(number.after) or number.after.startswith(f":{INTEGER}"):
        return False
    return label.is_explicit or _is_known(label) or (len(label.words) == 1 and number.after[:2] in (" |", "", ", "))


def _is_known(label: Label) -> bool:
    return bool(label.words) and words.is_metric(label.words[-1])


def _numbers(skeleton: str, text: str) -> list[_Number]:
    """The numbers that are not decoration. A `nan` that is a word of a sentence stays in the text."""
    numbers, end, gap = [], 0, ""
    for slot, match in enumerate(ANY_NUMBER.finditer(skeleton)):
        at = match.start()
        if text[at] != match[0]:
            continue
        gap, end = gap[-200:] + text[end:at], at + 1
        after = text[end : end + 16]
        is_before_word = match[0] == NONFINITE and after[:1] == " " and after[1:2].isalpha()
        if is_before_word and (_NAN_AS_WORD_AFTER.search(gap[-12:]) or not gap.strip(" |")):
            gap += "nan"
            continue
        numbers.append(_Number(slot, match[0], gap, after))
        gap = ""
    return numbers


def _choose_counters(parse: _Parse, line: Undressed) -> tuple[_Counter | None, _Counter | None]:
    """The line's epoch and its finest counter."""
    epoch = next((counter for counter in parse.counters if counter.unit is Unit.EPOCH), None)
    finer = [counter for counter in parse.counters if counter.unit is not Unit.EPOCH]
    if epoch and epoch.name.startswith("episode"):
        # The steps beside an episode are its length.
        finer = [counter for counter in finer if counter.unit is Unit.GLOBAL_STEP]
    unnamed = parse.unnamed
    fractions = [counter for counter in unnamed if counter.total != ABSENT]
    if finer:
        best = max(finer, key=lambda counter: (counter.unit, counter.total != ABSENT))
        if line.rank == ABSENT and unnamed and unnamed[0].total == ABSENT and unnamed[0].slot < best.slot:
            line.rank = unnamed[0].slot
        is_within_epoch = best.total != ABSENT or best.unit is Unit.BATCH
        return epoch or (
            fractions[0] if fractions and fractions[0].slot < best.slot and is_within_epoch else None
        ), best
    if line.bar_counter != ABSENT:
        return epoch or next(iter(fractions), None), _Counter(Unit.BATCH, "", line.bar_counter, line.bar_total)
    if epoch:
        unnamed = [counter for counter in unnamed if counter.slot > epoch.slot]
    elif len(unnamed) > 1 and not unnamed[1].fields_before:
        epoch, unnamed = unnamed[0], unnamed[1:]
    if not unnamed:
        return epoch, None
    return epoch, unnamed[0]._replace(unit=Unit.BATCH if epoch or unnamed[0].total != ABSENT else Unit.STEP)


def parse(skeleton: str) -> Template | None:
    """None for a line that has neither a counter nor a metric."""
    if _ASIDE.search(skeleton):
        return None
    line, parse = undress(skeleton), _Parse()
    for index, number in enumerate(_numbers(skeleton, line.text)):
        parse.take(number, not index)
    if parse.recalls_best:
        return None
    epoch, counter = _choose_counters(parse, line)
    said = _SAYS_PHASE.search(line.text)
    line_phase = (words.phase_of(said[1] or said[2]) if said else None) or ""
    is_loop = counter is not None and counter.unit is Unit.BATCH
    slots: dict[str, int] = {}
    for name, slot, _, phase, mean in parse.fields:
        phase = phase or line_phase
        slots.setdefault(words.in_phase(phase, name), mean if phase and is_loop else slot)

    scores = [each for each in parse.fields if words.is_score(each.name)]
    has_score = any(each.kind != INTEGER or (words.is_loss(each.name) and (counter or epoch)) for each in scores)
    is_named = bool(epoch or (counter and counter.name and counter in parse.counters))
    has_decimal = any(each.kind != INTEGER for each in parse.fields) or bool(scores)
    is_bar = line.bar_counter != ABSENT
    is_sole = tuple(slots) == (_UNNAMED_TAG,)
    if has_score or (has_decimal and (is_named or is_sole or any(map(words.is_optimizer_figure, slots)))):
        form = Form.BAR if is_bar else Form.RECORD
    elif is_bar and not parse.phase and _TRAINING_BAR.search(line.description):
        form, slots = Form.BAR, {}
    elif is_named and not is_bar and not _NOT_A_HEADING.search(skeleton) and not (parse.phase and is_loop):
        form, slots = Form.HEADING, {}
    else:
        return None

    main = counter or epoch
    is_doubtful = bool(_CODE.search(skeleton) or _CALL.search(skeleton)) or len(_SETTING.findall(skeleton)) > 2
    if is_doubtful and not slots:
        return None
    has_place = is_named or is_bar or (main is not None and main.total != ABSENT)
    has_loss = any(words.is_loss(each.name) and each.kind in (DECIMAL, NONFINITE) for each in scores)
    return Template(
        form,
        skeleton,
        tuple(slots),
        tuple(slots.values()),
        unit=counter.unit if counter else Unit.EPOCH if epoch else Unit.NONE,
        counter=main.slot if main else ABSENT,
        counter_scale=main.scale if main else 1,
        total=main.total if main else ABSENT,
        epoch=epoch.slot if epoch and counter else ABSENT,
        rank=line.rank,
        date=line.date,
        clock=line.clock,
        zone=line.zone,
        zone_sign=line.zone_sign,
        is_sure=has_loss and has_place and not is_doubtful,
        is_doubtful=is_doubtful,
        is_training_bar=is_bar and not parse.phase,
    )
