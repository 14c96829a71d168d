"""A stand-in Oracle database: seerdb's server role over SQLite.

The logins are app / app and probe / probe. `select name from whoami` gives NAME. It listens on a
free loopback port, and prints that.

Each line of input is a JSON object of changes: any fields of `state.Settings`, and "drop" with
"probe" or "all" to close those sessions. Once they are in force it prints its counts as a line of
JSON. It ends when its input does.
"""

import argparse
import dataclasses
import json
import logging
import socket
import sys
from contextlib import suppress
from datetime import datetime
from typing import Any

from backend import PROBE
from dialect import adapt_to_drivers
from listener import Listener
from seerdb.server import lockout, session
from state import State

# The users whose sessions go. None is a connection that has not logged on.
DROPPED: dict[str | None, list[str | None]] = {
    None: [],
    "probe": [PROBE],
    "all": [PROBE, "APP", None],
}


def change(state: State, listener: Listener, changes: dict[str, Any]) -> None:
    dropped = DROPPED[changes.pop("drop", None)]
    state.settings = dataclasses.replace(state.settings, **changes)
    state.frozen_at = (state.frozen_at or datetime.now()) if state.settings.frozen else None
    listener.set_listening(state.settings.listening)
    for client, user in state.sessions.items():
        if user in dropped:
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)
    state.changed.notify_all()


def counts(state: State) -> dict[str, int]:
    users = list(state.sessions.values())
    sessions = {"probe_sessions": users.count(PROBE), "app_sessions": users.count("APP")}
    return dataclasses.asdict(state.counts) | sessions


def count_wrong_passwords(state: State, module: Any) -> None:
    """In place of seerdb's own count, which delays the answer and locks the account."""

    def failed(user: str) -> float:
        with state.changed:
            state.counts.failed_logons += user.upper() == PROBE
        return 0

    module.failed = failed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    state = State(parser.parse_args().name)
    adapt_to_drivers(session)
    count_wrong_passwords(state, lockout)
    logging.disable()
    listener = Listener(state)
    listener.set_listening(True)
    print(listener.port, flush=True)
    for line in sys.stdin:
        with state.changed:
            change(state, listener, json.loads(line))
            print(json.dumps(counts(state)), flush=True)


if __name__ == "__main__":
    main()
