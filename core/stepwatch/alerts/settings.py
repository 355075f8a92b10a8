"""The config file's `[alerts]` table."""

from msgspec import Struct


class AlertSettings(Struct, frozen=True, forbid_unknown_fields=True):
    pass
