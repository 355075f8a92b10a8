"""Splits console text into lines, and each line into its numbers and its skeleton: the text without them.

A log has few skeletons and many lines, so only this runs on every byte; the meaning of a skeleton is worked out once.
"""

from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import NDArray

from stepwatch.batch import Floats, Ints
from stepwatch.kernels import kernel

Bytes = NDArray[np.uint8]

# What stands in a skeleton for each kind of number; `template` names the same characters.
_INTEGER, _DECIMAL, _NONFINITE, _CLOCK, _DATE = 1, 2, 3, 4, 5
_BACKSPACE, _NEWLINE, _RETURN, _ESCAPE, _BELL = 8, 10, 13, 27, 7
_SPACE, _PERCENT, _PLUS, _COMMA, _MINUS, _POINT, _SLASH, _COLON, _BAR, _HASH = b" %+,-./:|#"
_OPEN, _CLOSE, _LESS, _ZERO, _AT, _EQUALS, _STAR, _LOWER_E, _LOWER_T = b"[]<0@=*et"
_LOWER_CASE_BIT: Final = 32
# Room for the digits of a number that is too long to convert exactly here.
_SPELLING_BYTES: Final = 48
# Lookahead never has to check for the end of the text.
_PADDING_BYTES: Final = 16
_POWERS_OF_TEN: Final = 10.0 ** np.arange(23)


def _packed(*words: str) -> Ints:
    return np.array([int.from_bytes(word.encode()) for word in words])


# Digits after any other word belong to the name, as in `top5`.
_COUNTING_WORDS: Final = _packed("step", "iter", "epoch", "ep", "it", "batch", "rank", "default", "gpu", "worker")
_NAN_WORDS: Final = _packed("nan", "qnan", "ind")
_INFINITE_WORDS: Final = _packed("inf", "infinity")
(_LOSS_WORD,) = _packed("loss")


@kernel
def _is_digit(byte: int) -> bool:
    return 48 <= byte <= 57


@kernel
def _is_letter(byte: int) -> bool:
    return 97 <= (byte | _LOWER_CASE_BIT) <= 122 or byte == 95 or byte >= 128


@kernel
def _is_among(word: int, words: Ints) -> bool:
    found = False
    for known in words:
        found |= word == known
    return found


@kernel
def _after_escape(data: Bytes, at: int) -> int:
    """Skip a colour, cursor or window-title sequence; none reaches past the end of its line."""
    at += 1
    if at < len(data) and data[at] == _OPEN:
        at += 1
        while at < len(data) and 32 <= data[at] < 64:
            at += 1
    elif at < len(data) and data[at] == _CLOSE:
        while at < len(data) and data[at] >= 32:
            at += 1
    return at + 1 if at < len(data) and data[at] >= 32 else at


@kernel
def _character_length(data: Bytes, at: int) -> int:
    """Of a UTF-8 sequence; 0 if it is broken."""
    lead = data[at]
    length = 2 if 0xC2 <= lead < 0xE0 else 3 if 0xE0 <= lead < 0xF0 else 4 if 0xF0 <= lead < 0xF5 else 0
    for following in range(at + 1, at + length):
        if following >= len(data) or data[following] & 0xC0 != 0x80:
            return 0
    return length


@kernel
def _stand_in(data: Bytes, at: int, length: int) -> int:
    """The ASCII character that does the job of a symbol; 0 for a letter."""
    if length == 3 and data[at] == 0xE2:
        code = (data[at + 1] & 0x3F) << 6 | (data[at + 2] & 0x3F)
        return _MINUS if code == 0x212 else _BAR if code in (0x502, 0x503, 0x551) else _SPACE
    if length == 3 and data[at] == 0xEF:
        is_wide = data[at + 1] == 0xBC and data[at + 2] > 0x80
        return data[at + 2] - 0x60 if is_wide else _SPACE
    return _SPACE if length in (0, 4) or data[at] == 0xC2 else 0


@kernel
def _split(data: Bytes, text: Bytes, text_ends: Ints, data_ends: Ints) -> tuple[int, int]:
    """Copy each line that is not blank, without terminal codes. Returns the lines and the bytes they used up."""
    lines = used = start = out = at = 0
    depth = 0
    in_bar = False
    blank = True
    while at < len(data):
        byte = data[at]
        ends = False
        if byte == _ESCAPE:
            at = _after_escape(data, at)
            continue
        if byte >= 128:
            length = _character_length(data, at)
            stand_in = _stand_in(data, at, length)
            if stand_in:
                text[out] = stand_in
                out += 1
            else:
                for index in range(length):
                    text[out + index] = data[at + index]
                out += length
                blank = False
            at += max(length, 1)
            continue
        at += 1
        if byte > _SPACE:
            text[out] = byte
            out += 1
            blank = False
            # Nothing ends a tqdm bar until the next is drawn, so its `[00:03<00:10, ...]` has to.
            if byte == _OPEN:
                depth += 1
            elif byte == _LESS and depth == 1 and out - start > 6 and text[out - 4] == _COLON:
                in_bar = _is_digit(text[out - 2]) and _is_digit(text[out - 5])
            elif byte == _CLOSE and depth:
                depth -= 1
                ends = in_bar and not depth
        elif byte in (_NEWLINE, _RETURN, _BACKSPACE):
            ends = True
            if byte == _BACKSPACE:
                text[out] = byte
                out += 1
        elif byte and byte != _BELL:
            text[out] = _SPACE
            out += 1
        if ends:
            if blank:
                out = start
            else:
                text[out] = _NEWLINE
                out += 1
                text_ends[lines], data_ends[lines] = out, at
                lines += 1
            start, used, depth, in_bar, blank = out, at, 0, False, True
    return lines, used


@kernel
def _digits(text: Bytes, at: int) -> tuple[int, int]:
    """The end and value of a run of digits. The value is meaningless beyond 18 of them."""
    value = 0
    while _is_digit(text[at]):
        value = (value * 10 + (text[at] - 48)) & 0xFFFFFFFFFFFFFFF
        at += 1
    return at, value


@kernel
def _letters(text: Bytes, at: int) -> tuple[int, int]:
    """The end of a run of letters, and its last eight in lower case, packed."""
    word = 0
    while _is_letter(text[at]):
        word = (word & 0x7FFFFFFFFFFFFF) << 8 | (text[at] | _LOWER_CASE_BIT)
        at += 1
    return at, word


@kernel
def _nonfinite(text: Bytes, at: int) -> tuple[int, float]:
    """The end and value of `nan`, `nan.0`, `inf` and the like; the end is `at` if there is none."""
    end, word = _letters(text, at)
    if _is_digit(text[end]) or end - at > 8:
        return at, 0.0
    if text[end] == _POINT and text[end + 1] == _ZERO:
        end += 2
    if _is_among(word, _INFINITE_WORDS):
        return end, np.inf
    is_nan = word == _NAN_WORDS[0] or (at > 0 and text[at - 1] == _HASH and _is_among(word, _NAN_WORDS))
    return (end, np.nan) if is_nan else (at, 0.0)


@kernel
def _moment(text: Bytes, at: int, end: int, first: int) -> tuple[int, int, float]:
    """The kind, end and value of a date that begins with its year, or of a time of day. The kind is 0 for neither."""
    mark = text[end]
    is_date = end - at == 4 and mark in (_MINUS, _SLASH) and 1990 <= first < 2200
    if not (is_date or mark == _COLON):
        return 0, at, 0.0
    middle, second = _digits(text, end + 1)
    if middle - end != 3 or text[middle] != mark:
        return 0, at, 0.0
    last, third = _digits(text, middle + 1)
    if last - middle != 3:
        return 0, at, 0.0
    if is_date:
        is_joined = text[last] | _LOWER_CASE_BIT == _LOWER_T and _is_digit(text[last + 1])
        return _DATE, last + is_joined, first * 10_000.0 + second * 100 + third
    seconds = first * 3600.0 + second * 60 + third
    if text[last] in (_POINT, _COMMA) and _is_digit(text[last + 1]):
        stop, fraction = _digits(text, last + 1)
        return _CLOCK, stop, seconds + (fraction / _POWERS_OF_TEN[stop - last - 1] if stop - last < 18 else 0.0)
    return _CLOCK, last, seconds


@kernel
def _number(text: Bytes, at: int, before: int) -> tuple[int, int, float]:
    """The kind, end and value of a number without its sign. The value is -1 if it cannot be made exactly here."""
    end, mantissa = _digits(text, at)
    kind, stop, value = _moment(text, at, end, mantissa)
    if kind:
        return kind, stop, value
    kind, count, exponent = _INTEGER, end - at, 0
    if 0 < count <= 3 and text[at] != _ZERO:
        while text[end] == _COMMA:
            stop, group = _digits(text, end + 1)
            # `[1,200]` is an epoch and a batch.
            if stop - end != 4 or (before == _OPEN and text[stop] == _CLOSE):
                break
            end, mantissa, count = stop, (mantissa * 1000 + group) & 0xFFFFFFFFFFFFFFF, count + 3
    if text[end] == _POINT and text[end + 1] == _HASH:
        # Older Windows programs print `1.#INF00` and `-1.#IND`.
        stop, word = _letters(text, end + 2)
        if _is_among(word, _NAN_WORDS) or _is_among(word, _INFINITE_WORDS):
            return _NONFINITE, _digits(text, stop)[0], np.nan if _is_among(word, _NAN_WORDS) else np.inf
    if text[end] == _POINT and _is_digit(text[end + 1]):
        stop, fraction = _digits(text, end + 1)
        kind, exponent, count = _DECIMAL, end + 1 - stop, count + stop - end - 1
        if count <= 15:
            mantissa = mantissa * int(_POWERS_OF_TEN[-exponent]) + fraction
        end = stop
    mark = end + (text[end] == _POINT)
    if text[mark] | _LOWER_CASE_BIT == _LOWER_E:
        start = mark + 1 + (text[mark + 1] in (_MINUS, _PLUS))
        stop, power = _digits(text, start)
        if 0 < stop - start <= 3:
            kind, end, exponent = _DECIMAL, stop, exponent + (-power if text[mark + 1] == _MINUS else power)
    if count > 15 or abs(exponent) > 22:
        return kind, end, -1.0
    return kind, end, mantissa / _POWERS_OF_TEN[-exponent] if exponent < 0 else mantissa * _POWERS_OF_TEN[exponent]


@kernel
def _word_end(text: Bytes, at: int) -> int:
    """Names hold digits and joining marks, as `layer1.0/bias` and `Acc@1` do."""
    end, word = _letters(text, at)
    if _is_digit(text[end]) or (text[end] == _MINUS and _is_digit(text[end + 1])):
        if end - at < 8 and _is_among(word, _COUNTING_WORDS):
            return end
        stop = _digits(text, end)[0]
        if word & 0xFFFFFFFF == _LOSS_WORD and text[stop] == _POINT and _is_digit(text[stop + 1]):
            return end
    while True:
        following = text[end + 1] if text[end] in (_POINT, _MINUS, _SLASH, _AT) else text[end]
        if not (_is_letter(following) or _is_digit(following)):
            return end
        end += 1


@kernel
def _tokenize(
    text: Bytes, text_ends: Ints, skeletons: Bytes, skeleton_ends: Ints, hashes: Ints, numbers: Floats, firsts: Ints,
    long_numbers: Ints, spellings: Bytes,
) -> tuple[int, int]:  # fmt: skip
    """Returns the count of numbers, and of those that are left to be converted from `spellings`."""
    at = out = count = long_count = 0
    for line in range(len(text_ends)):
        firsts[line] = count
        start, line_start = out, at
        while at < text_ends[line] - 1:
            byte = text[at]
            before = text[at - 1] if at > line_start else _SPACE
            is_free = not (_is_letter(before) or _is_digit(before) or before in (_MINUS, _POINT, _CLOSE))
            begin = at + 1 if byte in (_MINUS, _PLUS) and is_free else at
            kind, end, value = 0, at, 0.0
            if _is_digit(text[begin]) or (text[begin] == _POINT and is_free and _is_digit(text[begin + 1])):
                kind, end, value = _number(text, begin, before)
            elif (text[begin] | _LOWER_CASE_BIT) in (105, 110):
                end, value = _nonfinite(text, begin)
                is_name = text[end] in (_MINUS, _SLASH, _POINT) and _is_letter(text[end + 1])
                is_name = is_name and _nonfinite(text, end + 1)[0] == end + 1
                kind = _NONFINITE if end > begin and not is_name else 0
            if kind:
                if value < 0 and end - at <= _SPELLING_BYTES:
                    _spell(text[at:end], spellings[long_count * _SPELLING_BYTES : (long_count + 1) * _SPELLING_BYTES])
                    long_numbers[long_count] = count
                    long_count += 1
                elif value < 0:
                    value = _approximate(text, begin, end)
                numbers[count] = -value if byte == _MINUS else value
                skeletons[out] = kind
                count, out, at = count + 1, out + 1, end
            elif _is_letter(byte):
                for source in range(at, _word_end(text, at)):
                    skeletons[out] = text[source]
                    out, at = out + 1, at + 1
            else:
                at += 1
                if byte == _BAR and before == _PERCENT:
                    at = _after_bar_drawing(text, at)
                is_repeat = out > start and skeletons[out - 1] == byte
                if not (is_repeat and byte in (_SPACE, _EQUALS, _MINUS, _POINT, _STAR, _HASH)):
                    skeletons[out] = byte
                    out += 1
        at = text_ends[line]
        digest = np.uint64(0xCBF29CE484222325)
        for index in range(start, out):
            digest = (digest ^ np.uint64(skeletons[index])) * np.uint64(0x100000001B3)
        skeleton_ends[line], hashes[line] = out, digest >> np.uint64(1)
    return count, long_count


@kernel
def _after_bar_drawing(text: Bytes, at: int) -> int:
    """tqdm draws with digits where it may not use block characters."""
    end = at
    while text[end] in (_SPACE, _HASH) or _is_digit(text[end]):
        end += 1
    return end if text[end] == _BAR else at


@kernel
def _spell(number: Bytes, spelling: Bytes) -> None:
    spelling[:] = 0
    out = 0
    for byte in number:
        if byte != _COMMA:
            spelling[out] = byte
            out += 1


@kernel
def _approximate(text: Bytes, at: int, end: int) -> float:
    """A diverged loss printed with `%f` runs to dozens of digits."""
    value, scale = 0.0, 1.0
    for byte in text[at:end]:
        if byte == _POINT:
            scale = 0.1
        elif _is_digit(byte) and scale == 1.0:
            value = value * 10 + (byte - 48)
        elif _is_digit(byte):
            value, scale = value + scale * (byte - 48), scale / 10
    return value


@dataclass(frozen=True)
class Lines:
    """The whole lines of a block, blank ones left out."""

    # Where each line ends in the block, and where the last one, blank or not, does.
    ends: Ints
    used: int
    numbers: Floats
    # For each line, the index of its first number and of its skeleton.
    firsts: Ints
    skeleton_ids: Ints
    skeletons: list[bytes]
    _text: Bytes
    _text_ends: Ints

    def __len__(self) -> int:
        return len(self.ends)

    def text(self, line: int) -> str:
        start = self._text_ends[line - 1] if line else 0
        return self._text[start : self._text_ends[line]].tobytes().decode(errors="replace").rstrip("\n\b ")


def scan(block: bytes) -> Lines:
    data = np.frombuffer(block, np.uint8)
    # Ending a line may add a byte to it, and a line or a number can be as short as one byte and its end.
    text = np.empty(2 * len(data) + _PADDING_BYTES, np.uint8)
    text_ends, ends = np.empty((2, len(data) // 2 + 1), np.int64)
    count, used = _split(data, text, text_ends, ends)
    text_ends = text_ends[:count]
    size = int(text_ends[-1]) if count else 0
    text[size : size + _PADDING_BYTES] = _NEWLINE

    skeletons, numbers = np.empty(size, np.uint8), np.empty(size)
    skeleton_ends, hashes, firsts = np.empty((3, count), np.int64)
    # The shortest number that needs spelling out is `1e23`.
    long_numbers = np.empty(size // 4 + 1, np.int64)
    spellings = np.empty(len(long_numbers) * _SPELLING_BYTES, np.uint8)
    number_count, long_count = _tokenize(
        text, text_ends, skeletons, skeleton_ends, hashes, numbers, firsts, long_numbers, spellings
    )
    spelled = spellings[: long_count * _SPELLING_BYTES].view(f"S{_SPELLING_BYTES}")
    numbers[long_numbers[:long_count]] = list(map(float, spelled.tolist()))

    _, examples, skeleton_ids = np.unique(hashes, return_index=True, return_inverse=True)
    starts, joined = np.concatenate(([0], skeleton_ends)), skeletons[: skeleton_ends[-1] if count else 0].tobytes()
    distinct = [joined[a:b] for a, b in zip(starts[examples].tolist(), skeleton_ends[examples].tolist(), strict=True)]
    return Lines(ends[:count], used, numbers[:number_count], firsts, skeleton_ids, distinct, text, text_ends)
