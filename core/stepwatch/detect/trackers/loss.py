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
        ("change", np.float64),
        ("signed", np.bool_),
        # Whether it began with the smooth fall of a mean over many batches.
        ("glides", np.bool_),
        # A moving mean, its lowest so far, the mean change between points, and the recent scatter above it in units.
        ("level", np.float64),
        ("best", np.float64),
        ("noise", np.float64),
        ("scatter", np.float64),
        # The noise of late, episodes included.
        ("roughness", np.float64),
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
        ("dipped", np.bool_),
        ("plateau", np.float64),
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
    record.change = record.noise = record.roughness = record.scatter = record.block_sum = 0.0
    record.outliers = record.block_points = 0
    _draw_line(record)


@kernel
def _close(record: Record) -> None:
    record.cusum = record.plateau = 0.0
    record.signs = record.episode_blocks = record.lost_blocks = record.huge_points = 0
    record.leapt = record.dipped = False


@kernel
def _unit_at(record: Record, level: float) -> float:
    if record.signed:
        return float(max((record.start - record.best) / 2, abs(record.best) / 2, 4 * record.noise))
    return level


@kernel
def _has_learned(record: Record) -> bool:
    return bool(record.start - record.best >= _REAL_PROGRESS * record.unit + record.noise)


@kernel
def _draw_line(record: Record) -> None:
    unit = record.unit = _unit_at(record, record.best)
    progress = record.start - record.best
    # Half the progress, or nearly all of it where half would be a small rise.
    rise = max(progress / 2, min(0.85 * progress, unit / 2)) if _has_learned(record) else unit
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
    margin = min(0.4 * unit, 0.3 * progress) if _has_learned(record) else 0.2 * unit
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
    elif not record.jumped and record.signs < _WORSE and record.lost_blocks == 0 and height > 10 * (scatter + 0.3):
        # What came before is dwarfed by it, unless it was a real climb.
        if record.level < (record.usual + record.line) / 2:
            set_onset(record, step)
    record.jumped = True
    record.mark, record.before_mark = step, record.step

    if record.count < _OPENING_POINTS:
        record.signs |= _RAISED * (height > 4)
    elif height > max(0.5, scatter * (3 + 40 / record.count + 3 * _jitter(record))) and _is_material(record, value):
        record.signs |= _RAISED | _SPIKE | _TALL_SPIKE * (height > 3)
        record.signs |= _TOWERING_SPIKE * (height > 100 * max(scatter, 1.0))


@kernel
def _widen_scatter(record: Record) -> None:
    """An outlier stays out of the baseline, but makes the next of its size less of a surprise."""
    limit = record.outlier_peak if record.count < 2 * _OPENING_POINTS else 2.5 * record.scatter + 0.1
    record.scatter = max(record.scatter, min(record.outlier_peak, limit, 100.0))


@kernel
def _jitter(record: Record) -> float:
    """Near 0 for a mean over many samples; up to 1 for a few samples, whose losses have a long tail."""
    return float(min(record.noise / _unit_at(record, record.level), 1.0))


@kernel
def _is_material(record: Record, value: float) -> bool:
    """A loss near zero can leap many times over and still be near zero."""
    rise, progress = value - record.usual, record.start - record.usual
    return bool(rise > (0.25 + _jitter(record)) * progress or (rise > 0.02 * progress and rise > 100 * record.unit))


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
    if record.block_points < _block_size(record):
        return
    mean = record.block_sum / record.block_points
    record.block_sum, record.block_points = 0.0, 0
    for age in range(_BLOCKS - 1, 0, -1):
        record.blocks[age] = record.blocks[age - 1]
    rise = record.blocks[0] = mean - record.best
    record.episode_blocks += 1
    record.dipped |= record.lost_blocks > 0 and mean <= record.line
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
    lately = _lowest(record, _BLOCKS // 2)
    record.plateau = max(record.plateau, lately)
    manifold, vast = lately > (record.factor - 1) * record.unit, lately > 10 * span
    # A loss often leaps in its first few steps and settles, so it gets longer there.
    opening = record.count_at_onset < _OPENING_POINTS and _is_every_step(record)
    if _may_be_luck(record, lately, vast):
        return

    if vast or (manifold and lately > 0.6 * span and record.episode_blocks >= record.lost_blocks + _BLOCKS // 2):
        needed = _BLOCKS // 2
    elif manifold and lately > 1.5 * span:
        needed = _BLOCKS * 3 // 4
    else:
        needed = _BLOCKS if manifold or (_has_learned(record) and lately > 0.7 * record.unit) else 2 * _BLOCKS
    needed *= 2 if opening else 1
    if record.lost_blocks >= needed and ((vast and not opening) or not _is_recovering(record, min(needed, _BLOCKS))):
        record.signs |= _RAISED | _WORSE | _DIVERGED * manifold
        if record.episode_blocks >= _BLOCKS and _lowest(record, _BLOCKS) > 30 * span:
            record.signs |= _RUNAWAY * (not _is_recovering(record, _BLOCKS))
    blocks = record.blocks
    if not opening and blocks[0] > 4 * span and blocks[0] > blocks[1] > blocks[2] > blocks[3] > 0.4 * span and manifold:
        record.signs |= _RAISED | _DIVERGED

    if record.leapt and _has_learned(record) and record.lost_blocks >= 6 and manifold and lately > 0.7 * progress:
        record.signs |= _STUCK * (_highest(record, 6) < 2 * _lowest(record, 6) and not _is_recovering(record, 6))

    # Broken within its first point: up from there, and pinned at the ceiling of a clipped loss.
    if record.count_at_onset <= 2 and record.episode_blocks >= 2 * _BLOCKS:
        lowest = _lowest(record, _BLOCKS)
        record.signs |= _WORSE * (lowest > 0.2 * record.unit and _highest(record, _BLOCKS) < 1.1 * lowest)


@kernel
def _may_be_luck(record: Record, lately: float, vast: bool) -> bool:
    """A noisy loss has good and bad spells, so it has to stay up for more points, unless it has gone flat."""
    points, noise = record.lost_blocks * _block_size(record), record.noise
    # Single batches come in spells too: sorted data, or an input size that changes every ten steps.
    if _is_every_step(record) and not record.glides and record.count_at_onset >= _BLOCKS and not vast and points < 40:
        return True
    if record.count_at_onset < 2 * _OPENING_POINTS:
        # The best level rests on a few points, and the noise is known only from the episode itself.
        if lately < 4 * record.roughness / math.sqrt(record.count_at_onset) and not (vast and points >= 32):
            return lately < 100 * _span(record)
        noise = max(noise, record.roughness / (1 if record.count_at_onset < _BLOCKS else 4) * (not vast))
    if record.episode_blocks >= _BLOCKS and _highest(record, _BLOCKS) < 1.3 * _lowest(record, _BLOCKS):
        return False
    return bool(points < min(180 * noise / lately, 64.0))


@kernel
def _is_every_step(record: Record) -> bool:
    """Or every epoch, which looks the same."""
    return bool(float(record.onset) - record.before_onset <= 1)


@kernel
def _block_size(record: Record) -> int:
    return int(min(max(record.count_at_onset // _BLOCKS_SO_FAR, 1), _MAX_BLOCK_POINTS))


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
def _is_recovering(record: Record, blocks: int) -> bool:
    """Whether it is falling now, or has come well down from its plateau without settling."""
    newer = older = 0.0
    for age in range(blocks // 2):
        newer += record.blocks[age]
        older += record.blocks[age + blocks // 2]
    lowest, highest = _lowest(record, blocks), _highest(record, blocks)
    came_down = newer / (blocks // 2) < 0.8 * min(record.plateau, record.start - record.best)
    return newer < 0.92 * older or (came_down and highest > 1.15 * lowest)


@kernel
def _learn(record: Record, value: float) -> None:
    record.count += 1
    per_point = 1 / record.count
    rate = min(max(16 * per_point, 1 / 64), 1.0)
    record.scatter *= 1 - max(per_point, 0.0005)

    # Only a change that turns back is noise, so a steep slope adds none.
    change, earlier = value - record.value, record.change
    record.change = change
    zigzag = 2 * min(abs(change), abs(earlier)) if (change > 0) != (earlier > 0) else 0.0
    record.roughness += max(4 * per_point if record.count > 8 else 0.5, 1 / 64) * (zigzag - record.roughness)
    is_calm = record.signs == 0 and record.lost_blocks < 2
    if is_calm:
        zigzag = min(zigzag, 4 * record.noise + _unit_at(record, record.level))
        record.noise += min(rate / 2, 0.25) * (zigzag - record.noise)
    if 0 < record.outliers <= _MAX_OUTLIERS and record.count > _OPENING_POINTS:
        return

    if record.count < 256:
        # Average a noisy loss for longer.
        rate = min(rate, max((0.15 * _unit_at(record, record.level) / record.noise) ** 2, 3 * per_point))
    record.level += rate * (min(value, record.usual + 10 * _span(record)) - record.level)
    # A lucky low stretch is forgotten as the run grows, and quickly if noise explains it.
    if record.cusum == 0:
        record.usual += rate / 8 * (record.level - record.usual)
        record.best += per_point / 2 * (record.usual - record.best)
    noise = max(record.noise, record.roughness) if record.count < 64 else record.noise
    in_doubt = is_calm or (record.signs < _SPIKE and record.count_at_onset < 2 * _OPENING_POINTS and record.dipped)
    if in_doubt and (record.level - record.best) ** 2 < 32 * per_point * noise**2:
        record.best += 2 * per_point * (record.level - record.best)
        record.usual = max(record.usual, record.best)
        record.noise = noise if record.dipped else record.noise
    record.usual = min(record.usual, record.level)
    record.best = min(record.best, record.usual)
    if in_doubt:
        _draw_line(record)
    if record.count == _BLOCKS:
        record.glides = record.start - record.level > 0.1 * record.unit + 4 * record.noise
