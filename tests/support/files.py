from dataclasses import dataclass, field


@dataclass
class MemoryFile:
    """An open file for a reader, which notes how much it was asked for."""

    data: bytes
    name: str = "events.out.tfevents.1.host"
    idle_seconds: float = 0.0
    read_lengths: list = field(default_factory=list)

    @property
    def size(self):
        return len(self.data)

    def read(self, offset, length):
        self.read_lengths.append(len(piece := self.data[offset : offset + length]))
        return piece
