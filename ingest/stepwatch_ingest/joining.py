"""Decides which writer a reading belongs to."""

from dataclasses import replace

from stepwatch.facts import WriterFacts
from stepwatch.names import storable
from stepwatch.store.cursors import Cursor
from stepwatch.store.database import Connection
from stepwatch.store.writers import UNSAVED, Writer
from stepwatch.vocabulary import Source
from stepwatch_ingest import rewrites
from stepwatch_ingest.pipeline import changes
from stepwatch_ingest.reading import Reading
from stepwatch_ingest.text.grouping import family


def join(
    connection: Connection, snapshot: changes.Snapshot, cursor: Cursor, reading: Reading, source: Source
) -> tuple[Writer, Reading, bool]:
    """The writer that a reading joins, the part of the reading that is new, and whether more may be known already."""
    name = storable(cursor.name)
    its_family = name if source is Source.EVENTS else family(name)[0]
    new = Writer(WriterFacts(UNSAVED, source, name, its_family))
    own = next((w for w in snapshot.writers if w.facts.id == cursor.writer_id and w.facts.source is source), None)
    # A copy under another name may have carried this file's writer past this file's cursor.
    may_repeat = cursor.rereading or (own is not None and own.facts.name != name)
    kin = [w for w in snapshot.writers if rewrites.is_kin(w.facts, source, its_family)] if may_repeat else []
    if not kin:
        return new if own is None or reading.starts_over else own, reading, False

    current = kin[-1]
    sifted = rewrites.sift(connection, reading.batch, [writer.facts for writer in kin], current.facts)
    reading = replace(reading, batch=sifted.batch)
    if not sifted.batch.has_points:
        known_crashes = {crash for writer in kin for crash in writer.facts.crashes}
        if known_crashes.issuperset(reading.crashes):
            reading = replace(reading, crashes=current.facts.crashes)
        return current, reading, True
    # Joining a writer that crashed would take its crash back.
    starts_anew = sifted.goes_back or bool(current.facts.crashes)
    return new if starts_anew else current, reading, not sifted.past_the_known
