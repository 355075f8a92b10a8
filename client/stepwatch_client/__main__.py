"""`python -m stepwatch_client`: sends the metrics that trainings had to leave on disk."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from stepwatch_client import _environment
from stepwatch_client._outbox import Outbox
from stepwatch_client._server import Away, Refused, Server


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m stepwatch_client",
        description="Send the metrics that were kept while a server was away. The token comes from STEPWATCH_TOKEN.",
    )
    parser.add_argument("--url", default=_environment.server_url(), help="the server, as the training named it")
    parser.add_argument("--spool-dir", type=Path, default=_environment.spool_directory())
    arguments = parser.parse_args()
    try:
        server = Server(arguments.url, _environment.token())
    except ValueError as error:
        parser.error(str(error))
    outbox = Outbox(arguments.spool_dir, server.url)
    outbox.adopt_leftovers()
    sent = refused = 0
    while first := outbox.first():
        parcel, body = first
        try:
            server.push(parcel.key, body)
            sent += 1
        except Refused as error:
            print(f"stepwatch: the server refused a push, which is dropped ({error})", file=sys.stderr)
            refused += 1
        except Away as error:
            print(f"stepwatch: cannot send to {server.url} ({error}); {len(outbox)} pushes are kept", file=sys.stderr)
            return 1
        outbox.remove(parcel)
    print(f"Sent {sent} pushes to {server.url}")
    return 1 if refused else 0


if __name__ == "__main__":
    sys.exit(main())
