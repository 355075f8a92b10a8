"""The defaults that come from the process's surroundings."""

from __future__ import annotations

import os
import sys
import tempfile
import time
from pathlib import Path

DEFAULT_URL = "http://localhost:6006"
# Without RANK, a process leads only if it is first by each of these.
_PARTIAL_RANKS = ("LOCAL_RANK", "NODE_RANK", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "JAX_PROCESS_ID")


def own_rank() -> int:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return int(distributed.get_rank())
    for names in (("RANK",), _PARTIAL_RANKS):
        ranks = [int(value) for name in names if (value := os.environ.get(name, "")).isdecimal()]
        if ranks:
            return max(ranks)
    return 0


def server_url() -> str:
    return os.environ.get("STEPWATCH_URL") or DEFAULT_URL


def token() -> str | None:
    return os.environ.get("STEPWATCH_TOKEN")


def run_name(session: str) -> str:
    script = Path(sys.argv[0]).stem.strip("-_") if sys.argv else ""
    # The tasks of a sweep start in the same second.
    made_up = f"{script if len(script) > 1 else 'run'}-{time.strftime('%Y%m%d-%H%M%S')}-{session[:4]}"
    return os.environ.get("STEPWATCH_RUN") or made_up


def spool_directory() -> Path:
    if chosen := os.environ.get("STEPWATCH_SPOOL_DIR"):
        return Path(chosen)
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    # A container's user may have no home.
    return Path(state if os.path.isabs(state) else tempfile.gettempdir(), "stepwatch", "spool")
