"""Tells whether a file lies on a network filesystem, where SQLite's locks cannot be trusted."""

import re
from pathlib import Path

_MOUNTS = Path("/proc/self/mounts")
_NETWORKED = re.compile(
    r"nfs4?|cifs|smb3|smbfs|9p|afs|beegfs|ceph|gfs2|gpfs|lustre|ocfs2|panfs|wekafs"
    r"|fuse\.(blobfuse2?|ceph(-fuse)?|gcsfuse|glusterfs|juicefs|mountpoint-s3|rclone|s3fs|sshfs)"
)


def network_filesystem(path: Path) -> str | None:
    """Its kind, such as nfs4. Only Linux tells."""
    try:
        lines = _MOUNTS.read_text(errors="surrogateescape").splitlines()
    except OSError:
        return None
    real = path.resolve()
    # Of two mounts on one point, the later covers the earlier.
    kinds = {Path(_unescaped(fields[1])): fields[2] for fields in map(str.split, lines) if len(fields) > 2}
    kind = next((kinds[place] for place in (real, *real.parents) if place in kinds), "")
    return kind if _NETWORKED.fullmatch(kind) else None


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), field)
