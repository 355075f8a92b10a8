"""The settings of a server, after flags, variables and the config file were merged."""

from dataclasses import dataclass, field

from stepwatch_server.config import Config


@dataclass(frozen=True)
class Settings:
    logdir: tuple[str, ...] = ()
    logdir_spec: str | None = None
    db: str | None = None
    host: str | None = None
    # None takes 6006 or the next free one.
    port: int | None = None
    bind_all: bool = False
    # Empty, or with a slash in front and none behind.
    path_prefix: str = ""
    reload_interval: float | None = None
    webhook: tuple[str, ...] = field(default=(), repr=False)
    webhook_secret: str | None = field(default=None, repr=False)
    public_url: str | None = None
    token: tuple[str, ...] = field(default=(), repr=False)
    read_token: tuple[str, ...] = field(default=(), repr=False)
    push_token: tuple[str, ...] = field(default=(), repr=False)
    allowed_host: tuple[str, ...] = ()
    allowed_root: tuple[str, ...] = ()
    config: Config = field(default_factory=Config)
