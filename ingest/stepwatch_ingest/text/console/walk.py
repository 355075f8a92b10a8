"""Goes through the lines of a page in order, each by its form."""

import math
from collections.abc import Iterable
from typing import Final

from stepwatch.facts import Checkpoint
from stepwatch_ingest.text import words
from stepwatch_ingest.text.console import messages
from stepwatch_ingest.text.console.axis import IN_LOOP
from stepwatch_ingest.text.console.crashes import MAX_MESSAGE_CHARS, Weight
from stepwatch_ingest.text.console.page import Page
from stepwatch_ingest.text.console.records import Records
from stepwatch_ingest.text.console.state import Held, State, remember
from stepwatch_ingest.text.console.template import RUBBED_OUT, Form, Template
from stepwatch_ingest.text.console.trainer import Entry
from stepwatch_ingest.text.counting import ABSENT, MAX_STEP, Position, Restart
from stepwatch_ingest.text.words import Unit

_MIN_STRETCH_LINES: Final = 12
_MAX_BOX_ROWS: Final = 500
_BOX_TEMPLATE: Final = Template(Form.RECORD, tags=("loss",), is_sure=True)


class Walk:
    def __init__(self, state: State, page: Page) -> None:
        self._state, self._page, self._axis = state, page, state.axis
        self._records = Records(state, page)
        self.checkpoints: list[Checkpoint] = []

    def until_restart(self) -> int:
        """The number of lines read: all, unless one opens a new training."""
        page, watch = self._page, self._state.watch
        lines, stretch_ends = page.steady_stretches()
        line_list, end_list = lines.tolist(), stretch_ends.tolist()
        index = unread = 0
        while index < len(line_list):
            line, end = line_list[index], end_list[index]
            if watch.lines_left:
                self._read_traceback(unread, line)
            if template := page.templates[line]:
                try:
                    self._see(template, line)
                except Restart:
                    return line
                if end - index >= _MIN_STRETCH_LINES and self._records.see_stretch(template, lines[index:end]):
                    index = end - 1
            unread, index = line_list[index] + 1, index + 1
        self._read_traceback(unread, len(page.lines))
        return len(page.lines)

    def release(self, line: int) -> None:
        """Let go of what waits for a later line, since none is coming."""
        self._add_trainer_entries(line, self._state.trainer.release())
        self._records.end_loops(line)

    def _read_traceback(self, start: int, end: int) -> None:
        for line in range(start, end):
            if not self._state.watch.lines_left:
                break
            self._read_words(line)

    def _read_words(self, line: int) -> None:
        state, text = self._state, self._page.lines.text(line)[:MAX_MESSAGE_CHARS]
        watch, step = state.watch, max(self._axis.step, state.trainer.step or ABSENT)
        if not watch.lines_left:
            if checkpoint := messages.saved_checkpoint(text):
                self.checkpoints.append(checkpoint)
            self._axis.is_resuming |= bool(messages.START_UP.search(text))
        had_stopped = self._axis.has_stopped
        watch.read(text, state.lines + line, None if step == ABSENT else step)
        self._axis.has_stopped = watch.weight > Weight.REMARK or watch.is_interrupted
        if self._axis.has_stopped and not had_stopped:
            self._axis.is_resuming = False

    def _see(self, template: Template, line: int) -> None:
        state, page, form = self._state, self._page, template.form
        counter, epoch = page.counters.item(line), page.epochs.item(line)
        own = None if counter == ABSENT else Position(template.unit, counter, epoch, page.totals.item(line))
        if own and form is not Form.HEADING and (epoch != ABSENT or own.unit is Unit.EPOCH):
            self._axis.epoch = counter if own.unit is Unit.EPOCH else epoch

        if form is Form.RECORD:
            self._records.see(template, line, own, page.ranks.item(line))
            if own and not template.has_score and own.unit > Unit.EPOCH:
                state.heading = own
        elif form is Form.BAR and own:
            self._see_bar(template, line, own)
        elif form is Form.HEADING and own:
            self._see_heading(own)
        elif form is Form.RUNNING_MEAN and own:
            self._see_running_mean(template, line, own)
        elif form is Form.TRAINER_LOG:
            entry = Entry(page.wall_time(line), dict(self._values(template, line)))
            self._add_trainer_entries(line, state.trainer.see_entry(entry))
        elif form is Form.TRAINER_SETTING:
            state.trainer.settings.update(self._values(template, line))
        elif form is Form.BOX_ROW:
            self._see_box_row(template, line)
        elif form is Form.BOX_RULE:
            self._close_box(line)
        elif form is Form.COLUMN_NAMES:
            state.column_names = template.tags
        if template.has_message or (state.watch.lines_left and not template.tags):
            self._read_words(line)

    def _values(self, template: Template, line: int) -> Iterable[tuple[str, float]]:
        return zip(template.tags, self._page.values(line, template), strict=True)

    def _see_heading(self, position: Position) -> None:
        state, axis = self._state, self._axis
        if position.unit is Unit.EPOCH and position.counter == position.total == 1 and axis.step != ABSENT:
            # A loop that fits for one epoch at a time.
            position = position._replace(counter=axis.epoch + 1)
        is_finer_known = state.heading is not None and state.heading.unit > Unit.EPOCH and axis.leader is not None
        if position.unit > Unit.EPOCH or not is_finer_known:
            state.heading = position
        if position.unit is Unit.EPOCH or position.epoch != ABSENT:
            axis.epoch = position.counter if position.unit is Unit.EPOCH else position.epoch

    def _see_bar(self, template: Template, line: int, position: Position) -> None:
        state, page = self._state, self._page
        if not template.tags:
            if state.bar and position.counter > state.bar.counter and not state.watch.is_quiet:
                state.watch.note_step()
            state.bar = position
            self._add_trainer_entries(line, state.trainer.see_bar(position.counter, position.total))
            return
        # A bar that was just reset still shows the values of the last epoch.
        if not position.counter and template.unit is Unit.BATCH:
            return
        before, epoch_before = self._axis.step, self._axis.leader.count.base if self._axis.leader else 0
        step = self._records.place(template, line, position, page.ranks.item(line), is_counted=True)
        if step < 0:
            if step == IN_LOOP:
                remember(state.in_loop, template.tags_key, Held(list(self._values(template, line)), math.nan))
            return
        epoch = self._axis.leader.count.base if self._axis.leader else 0
        for tag, value in self._values(template, line):
            shown, shown_in = state.shown.get(tag, (None, ABSENT))
            is_same = shown is not None and (value == shown or (value != value and shown != shown))
            if is_same and epoch != epoch_before and shown_in != epoch_before:
                # It was the same for a whole epoch, which is a result too.
                page.add(line, before, page.wall_time(line), [(tag, value)])
                state.shown[tag] = value, epoch_before
            elif not is_same or (
                step > before and tag == template.lead and template.trains and not 0 < abs(value) < math.inf
            ):
                page.add(line, step, page.wall_time(line), [(tag, value)])
                remember(state.shown, tag, (value, epoch))

    def _see_running_mean(self, template: Template, line: int, position: Position) -> None:
        state, epoch = self._state, self._axis.epoch
        is_final = position.counter == position.total and not template.skeleton.endswith(RUBBED_OUT)
        if epoch == ABSENT:
            if is_final:
                self._records.see(template, line, None, ABSENT)
            return
        if position.total != ABSENT:
            # A bar of another length in the same epoch is an evaluation's.
            if state.mean_bar[0] == epoch and state.mean_bar[1] != position.total:
                return
            state.mean_bar = epoch, position.total
        if is_final or template.has_nonfinite:
            own = Position(Unit.EPOCH, epoch)
            self._records.see(template, line, own, self._page.ranks.item(line))
        elif not state.watch.is_quiet and not self._axis.is_resuming and epoch == self._axis.step + 1:
            state.watch.note_step()

    def _add_trainer_entries(self, line: int, entries: list[tuple[int, Entry]]) -> None:
        for step, entry in entries:
            self._page.add(line, step, entry.wall_time, entry.values.items())
            if entry.is_training and line < len(self._page.lines) and self._state.watch.line < self._state.lines + line:
                self._records.note_step(line)

    def _see_box_row(self, template: Template, line: int) -> None:
        state, (name,) = self._state, template.tags
        if template.slots:
            remember(state.box, state.box_section + name, self._page.values(line, template)[0], _MAX_BOX_ROWS)
        else:
            state.box_section = name

    def _close_box(self, line: int) -> None:
        state = self._state
        counters = [
            Position(unit, int(value))
            for name, value in state.box.items()
            if (unit := words.unit_of(name)) and 0 <= value <= MAX_STEP
        ]
        if counters and len(state.box) > len(counters):
            step = self._records.place(_BOX_TEMPLATE, line, max(counters), ABSENT, is_counted=True)
            if step >= 0:
                values = [(name, value) for name, value in state.box.items() if not words.unit_of(name)]
                self._page.add(line, step, math.nan, values)
        state.box, state.box_section = {}, ""
