"""An application that a test steers: python-oracledb sessions, and a loop of short ones.

Each line of input is a method of `Application` and its arguments, and is answered with a line of
JSON. It ends when its input does.
"""

import json
import os
import sys
import threading
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor

import oracledb

PAUSE_SECONDS = 0.02


def connect(dsn: str) -> oracledb.Connection:
    return oracledb.connect(user="app", password="app", dsn=dsn)


def database_of(connection: oracledb.Connection) -> str:
    cursor = connection.cursor()
    cursor.execute("select name from whoami")
    return str(next(cursor)[0])


class Application:
    def __init__(self) -> None:
        self.threads = ThreadPoolExecutor(32)
        self.sessions: list[Future[oracledb.Connection]] = []
        self.loop: Future[None] | None = None
        self.stopping = threading.Event()
        self.served: Counter[str] = Counter()
        self.failures: list[str] = []

    def begin(self, dsn: str) -> int:
        """Returns the session's number without waiting for its logon."""
        self.sessions.append(self.threads.submit(connect, dsn))
        return len(self.sessions) - 1

    def ask(self, session: str) -> dict[str, str]:
        try:
            return {"Ok": database_of(self.sessions[int(session)].result())}
        except (oracledb.Error, OSError) as error:
            return {"Err": str(error)}

    def close(self, session: str) -> None:
        self.sessions[int(session)].result().close()

    def start_loop(self, dsn: str) -> None:
        self.loop = self.threads.submit(self.connect_again_and_again, dsn)

    def tally(self) -> dict[str, object]:
        return {"served": dict(self.served), "failures": self.failures}

    def stop_loop(self) -> dict[str, object]:
        self.stopping.set()
        if self.loop:
            self.loop.result()
        return self.tally()

    def connect_again_and_again(self, dsn: str) -> None:
        while not self.stopping.wait(PAUSE_SECONDS):
            try:
                with connect(dsn) as connection:
                    self.served[database_of(connection)] += 1
            except (oracledb.Error, OSError) as error:
                self.failures.append(str(error))


def main() -> None:
    application = Application()
    for line in sys.stdin:
        method, *arguments = line.split()
        print(json.dumps(getattr(application, method)(*arguments)), flush=True)
    # A logon that still waits would keep its thread, and so the process, alive.
    os._exit(0)


if __name__ == "__main__":
    main()
