"""Rises of a loss: spikes, and divergence.

Nothing here depends on the loss's scale. A rise is measured in `unit`s (the loss's own size, or for one that can be
negative, how far it has fallen) and as a share of its progress from its first value to its best level. Nor does it
depend on how often the loss is logged: averages and patience are shares of the points seen so far.

Three things run side by side. Each point is compared with the recent scatter, which finds jumps and spikes. A CUSUM
against the usual level opens and closes episodes and dates their onset. Means of blocks of points decide whether the
loss has stayed too high for too long without coming down.
"""

import math
from typing import Final

import numpy as np

from stepwatch.batch import Floats, Ints
from stepwatch.detect.findings import Sign
from stepwatch.detect.trackers.state import HEAD, LARGEST, Indices, Record, Records, set_onset, starts_over
from stepwatch.kernels import kernel

# The patience, in blocks: a sixth of the points so far, from 8 to 256 of them.
_BLOCKS: Final = 8
_BLOCKS_SO_FAR: Final = 48
_MAX_BLOCK_POINTS: Final = 32

RECORD: Final = np.dtype(
    [
        *HEAD,
        ("first_step", np.int64),
        ("value", np.float64),
        ("signed", np.bool_),
        # A moving mean, its lowest so far, the mean change between points, and the recent scatter above it in units.
        ("level", np.float64),
        ("best", np.float64),
        ("noise", np.float64),
        ("scatter", np.float64),
        # Derived from those outside episodes: the unit, and the height at which the loss counts as lost.
        ("unit", np.float64),
        ("line", np.float64),
        # Points in a row beyond the scatter, the highest of them, and whether one was a jump.
        ("outliers", np.int32),
        ("outlier_peak", np.float64),
        ("jumped", np.bool_),
        ("cusum", np.float64),
        ("level_at_review", np.float64),
        ("next_review", np.int64),
        # The block being filled, and the means of the last ones, newest first.
        ("block_sum", np.float64),
        ("block_points", np.int32),
        ("blocks", np.float64, (_BLOCKS,)),
        ("episode_blocks", np.int32),
        ("lost_blocks", np.int32),
        ("leapt", np.bool_),
        # Points in a row that are far beyond anything seen, and that each doubled the last.
        ("huge_points", np.int32),
        ("doublings", np.int32),
        # Setting.
        ("factor", np.float64),
    ]
)

_RAISED: Final = int(Sign.RAISED)
_SPIKE: Final = int(Sign.SPIKE)
_TALL_SPIKE: Final = int(Sign.TALL_SPIKE)
_TOWERING_SPIKE: Final = int(Sign.TOWERING_SPIKE)
_WORSE: Final = int(Sign.WORSE)
_DIVERGED: Final = int(Sign.DIVERGED)
_STUCK: Final = int(Sign.STUCK)
_RUNAWAY: Final = int(Sign.RUNAWAY)
_EXPLODED: Final = int(Sign.EXPLODED)

# Fewer points than this say little about the scatter.
_OPENING_POINTS: Final = 10
# A rise that takes longer than this is no jump.
_MAX_OUTLIERS: Final = 8
# In units. A loss that has fallen less has nothing to give up.
_REAL_PROGRESS: Final = 0.25


@kernel
def follow(
    records: Records, rows: Indices, tag_ids: Indices, steps: Ints, values: Floats, position: int, learning: bool
) -> int:
    for index in range(position, len(steps)):
        row, value = rows[tag_ids[index]], values[index]
        # An exact zero is a term that is switched off, an empty batch or a disguised NaN, and no level.
        if row < 0 or value == 0 or not math.isfinite(value):
            continue
        record, step, value = records[row], steps[index], min(max(value, -LARGEST), LARGEST)
        if record.learning and not learning:
            _close(record)
        record.learning = learning
        signs = record.signs
        if record.count == 0 or _begins_anew(record, step, value):
            _begin(record, step, value)
        elif step != record.step or value != record.value:
            _see(record, step, value)
        record.step, record.value = step, value
        if record.signs != signs and not learning:
            return index
    return len(steps)


@kernel
def _begins_anew(record: Record, step: int, value: float) -> bool:
    if record.count == 1:
        # Many scripts divide their first, single loss by the logging interval.
        interval = float(step) - record.step
        if interval >= 10 and 0.4 < value / (record.value * interval) < 1.2:
            return True
    return starts_over(record, step) and abs(value - record.value) > 0.25 * record.unit + 3 * record.noise


@kernel
def _begin(record: Record, step: int, value: float) -> None:
    _close(record)
    record.first_step, record.count, record.signed = step, 1, value < 0
    record.start = record.usual = record.level = record.best = value
    record.noise = record.scatter = record.block_sum = 0.0
    record.outliers = record.block_points = 0
    _draw_line(record)


@kernel
def _close(record: Record) -> None:
    record.cusum = 0.0
    record.signs = record.episode_blocks = record.lost_blocks = record.huge_points = 0
    record.leapt = False


@kernel
def _unit_at(record: Record, level: float) -> float:
    if record.signed:
        return float(max((record.start - record.best) / 2, abs(record.best) / 4, 4 * record.noise))
    return level


@kernel
def _draw_line(record: Record) -> None:
    unit = record.unit = _unit_at(record, record.best)
    progress = record.start - record.best
    # Half the progress, or nearly all of it where half would be a small rise.
    rise = max(progress / 2, min(0.85 * progress, unit / 2)) if progress >= _REAL_PROGRESS * unit else unit
    record.line = record.best + max(rise, 1.5 * record.noise)


@kernel
def _see(record: Record, step: int, value: float) -> None:
    record.signed |= value < 0
    had_signs = record.signs != 0
    _accumulate(record, step, value)
    # The point that ends an episode starts no other, so that the end gets reported.
    if record.signs or not had_signs:
        _compare_with_scatter(record, step, value)
        if record.cusum > 0:
            _look_for_explosion(record, value)
            _fill_block(record, value)
    _learn(record, value)


@kernel
def _accumulate(record: Record, step: int, value: float) -> None:
    """A CUSUM of clipped excesses, so that neither one tall point nor one dip decides where a rise began."""
    unit, progress = _unit_at(record, record.usual), record.start - record.best
    margin = 0.3 * min(unit, progress) if progress >= _REAL_PROGRESS * record.unit else 0.2 * unit
    reference = min(record.usual + margin + 0.2 * record.noise, record.line)
    excess = (value - reference) / max(margin, record.noise)
    if record.cusum == 0 and excess > 0:
        _open(record, step)
    limit = min(max(record.count / 32, 2.0), 32.0)
    record.cusum = min(record.cusum + min(max(excess, -1.0), 1.0), limit)
    if record.cusum <= 0:
        _close(record)
    elif record.count >= record.next_review:
        _review(record)


@kernel
def _open(record: Record, step: int) -> None:
    _close(record)
    set_onset(record, step)
    record.block_sum, record.block_points = 0.0, 0
    record.level_at_review = -math.inf
    record.next_review = record.count + max(_BLOCKS, record.count // 8)


@kernel
def _review(record: Record) -> None:
    """Accept a level that has stopped rising well short of the line, as after a change of curriculum."""
    ceiling = record.line if record.signs < _WORSE else (record.best + record.line) / 2
    if record.lost_blocks == 0 and record.level < min(ceiling, record.level_at_review + 0.03 * record.unit):
        record.usual = record.level
        _close(record)
    record.level_at_review = record.level
    record.next_review = record.count + max(_BLOCKS, record.count // 8)


@kernel
def _compare_with_scatter(record: Record, step: int, value: float) -> None:
    unit = _unit_at(record, record.level)
    height = (value - record.level) / unit
    scatter = max(record.scatter, 1.5 * record.noise / unit)
    if height <= 1.25 * record.scatter + 0.05:
        if record.outliers:
            _widen_scatter(record)
        record.outliers, record.jumped = 0, False
        record.scatter = max(record.scatter, height)
        return
    record.outlier_peak = max(record.outlier_peak, height) if record.outliers else height
    record.outliers += 1
    if record.outliers > _MAX_OUTLIERS:
        _widen_scatter(record)
        return
    if height <= 2 * scatter + 0.25 or record.cusum == 0:
        return
    if not record.jumped and record.signs == 0 and record.level - record.usual < 0.5 * record.unit:
        # What came before the jump was noise.
        _open(record, step)
        record.cusum = 1.0
    record.jumped = True
    record.mark, record.before_mark = step, record.step

    if record.count < _OPENING_POINTS:
        record.signs |= _RAISED * (height > 4)
    elif height > max(0.5, 3 * scatter) and _is_material(record, value):
        record.signs |= _RAISED | _SPIKE | _TALL_SPIKE * (height > 3)
        record.signs |= _TOWERING_SPIKE * (height > 100 * max(scatter, 1.0))


@kernel
def _widen_scatter(record: Record) -> None:
    """An outlier stays out of the baseline, but makes the next of its size less of a surprise."""
    limit = record.outlier_peak if record.count < 2 * _OPENING_POINTS else 2.5 * record.scatter + 0.1
    record.scatter = max(record.scatter, min(record.outlier_peak, limit, 100.0))


@kernel
def _is_material(record: Record, value: float) -> bool:
    """A loss near zero can leap many times over and still be near zero."""
    rise, progress = value - record.usual, record.start - record.usual
    return bool(rise > 0.25 * progress or (rise > 0.02 * progress and rise > 100 * record.unit))


@kernel
def _span(record: Record) -> float:
    """The size of all that the loss has done while it was well."""
    return float(max(record.unit, record.start - record.best))


@kernel
def _look_for_explosion(record: Record, value: float) -> None:
    """Far enough beyond anything seen, a few points are proof."""
    height = (value - record.best) / _span(record)
    record.doublings = record.doublings + 1 if value - record.best > 2 * (record.value - record.best) > 0 else 0
    record.huge_points = record.huge_points + 1 if height > 1e3 else 0
    if record.huge_points >= 12 or (record.huge_points >= 2 and record.doublings >= 4):
        record.signs |= _RAISED | _DIVERGED
    if height > 1e6 and record.huge_points >= 3 and (record.value - record.best) > 1e6 * _span(record):
        record.signs |= _RAISED | _DIVERGED | _EXPLODED


@kernel
def _fill_block(record: Record, value: float) -> None:
    record.block_sum += value
    record.block_points += 1
    if record.block_points < min(max(record.count_at_onset // _BLOCKS_SO_FAR, 1), _MAX_BLOCK_POINTS):
        return
    mean = record.block_sum / record.block_points
    record.block_sum, record.block_points = 0.0, 0
    for age in range(_BLOCKS - 1, 0, -1):
        record.blocks[age] = record.blocks[age - 1]
    rise = record.blocks[0] = mean - record.best
    record.episode_blocks += 1
    record.lost_blocks = record.lost_blocks + 1 if mean > record.line else record.lost_blocks // 2
    record.leapt |= record.episode_blocks <= 4 and mean > record.line and rise > (record.factor - 1) * record.unit
    if record.episode_blocks >= 2 and _lowest(record, 2) > max(
        0.5 * record.unit + record.usual - record.best, 0.3 * (record.line - record.best), 2 * record.noise
    ):
        record.signs |= _RAISED
    if record.episode_blocks >= _BLOCKS // 2:
        _weigh_blocks(record)


@kernel
def _weigh_blocks(record: Record) -> None:
    span, progress = _span(record), record.start - record.best
    has_learned = progress >= _REAL_PROGRESS * record.unit
    lately = _lowest(record, _BLOCKS // 2)
    manifold = lately > (record.factor - 1) * record.unit

    # A loss often leaps in its first few steps and settles, so it gets longer there.
    opening = record.count_at_onset < _OPENING_POINTS and float(record.onset) - record.before_onset <= 1
    needed = _BLOCKS * (2 if opening or not (has_learned or manifold) else 1)
    crept_past_start = manifold and lately > span and record.episode_blocks >= record.lost_blocks + _BLOCKS // 2
    if lately > 10 * span or crept_past_start:
        needed //= 2
    if record.lost_blocks >= needed and not _is_falling(record, min(needed, _BLOCKS)):
        record.signs |= _RAISED | _WORSE | _DIVERGED * manifold
        if record.episode_blocks >= _BLOCKS and _lowest(record, _BLOCKS) > 30 * span:
            record.signs |= _RUNAWAY

    if record.leapt and has_learned and record.lost_blocks >= 6 and manifold and lately > 0.7 * progress:
        record.signs |= _STUCK * (_highest(record, 6) < 2 * _lowest(record, 6) and not _is_falling(record, 6))

    # Broken within its first point: up from there, and pinned at the ceiling of a clipped loss.
    if record.count_at_onset <= 2 and record.episode_blocks >= 2 * _BLOCKS:
        lowest = _lowest(record, _BLOCKS)
        record.signs |= _WORSE * (lowest > 0.2 * record.unit and _highest(record, _BLOCKS) < 1.1 * lowest)


@kernel
def _lowest(record: Record, blocks: int) -> float:
    lowest = math.inf
    for age in range(blocks):
        lowest = min(lowest, record.blocks[age])
    return lowest


@kernel
def _highest(record: Record, blocks: int) -> float:
    highest = -math.inf
    for age in range(blocks):
        highest = max(highest, record.blocks[age])
    return highest


@kernel
def _is_falling(record: Record, blocks: int) -> bool:
    newer = older = 0.0
    for age in range(blocks // 2):
        newer += record.blocks[age]
        older += record.blocks[age + blocks // 2]
    return newer < 0.92 * older


@kernel
def _learn(record: Record, value: float) -> None:
    record.count += 1
    per_point = 1 / record.count
    record.scatter *= 1 - max(2 * per_point, 0.001) / 2
    if 0 < record.outliers <= _MAX_OUTLIERS:
        return
    rate = min(max(16 * per_point, 1 / 64), 1.0)
    record.level += rate * (min(value, record.usual + 10 * _span(record)) - record.level)
    if record.signs == 0 and record.lost_blocks < 2:
        # The change since an outlier, or down a steep slope, is no noise.
        change = min(abs(value - record.value), 3 * record.noise + 0.2 * _unit_at(record, record.level))
        record.noise += min(rate, 0.25) * (change - record.noise)
    if record.cusum == 0:
        record.usual += rate / 8 * (record.level - record.usual)
        # A lucky early point is forgotten as the run grows.
        record.best += per_point / 2 * (record.usual - record.best)
    record.usual = min(record.usual, record.level)
    record.best = min(record.best, record.usual)
    if record.signs == 0 and record.lost_blocks < 2:
        _draw_line(record)
