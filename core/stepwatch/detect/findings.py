"""What a streaming detector saw on one tag of one writer."""

from msgspec import Struct

from stepwatch.vocabulary import Kind


class Finding(Struct, frozen=True):
    kind: Kind
    tag: str
    first_step: int
    last_good_step: int | None
    detected_step: int
