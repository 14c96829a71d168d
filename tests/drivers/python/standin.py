"""A stand-in Oracle database: seerdb's server role over SQLite. The login is app / app.

`select name from whoami` gives NAME. It listens on a free loopback port, and prints that.
"""

import argparse
import functools
import inspect
import logging
import re
import sqlite3
from collections.abc import Sequence
from typing import Any

from seerdb.server import BackendError, Capability, ColumnMeta, Result, Server, session

VARCHAR, NUMBER = 1, 2


class Backend:
    capabilities = frozenset({Capability.TRANSACTIONS})

    def __init__(self, name: str) -> None:
        self.db = sqlite3.connect(":memory:")
        self.db.executescript("create table dual as select 'X' dummy; create table whoami(name)")
        self.db.execute("insert into whoami values (?)", (name,))
        self.db.commit()

    def authenticate(self, user: str) -> str | None:
        return "app" if user.upper() == "APP" else None

    def execute(self, sql: str, binds: Sequence[Any] = ()) -> Result:
        if sql.lstrip().lower().startswith("alter session"):
            return Result()
        sql = re.sub(r"(?i)\bdbtimezone\b", "'+00:00'", sql)  # node-oracledb asks at login
        try:
            cursor = self.db.execute(re.sub(r":\w+", "?", sql), tuple(binds))
            rows = cursor.fetchall()
        except sqlite3.Error as error:
            raise BackendError(str(error)) from error
        if cursor.description is None:
            return Result(rowcount=max(cursor.rowcount, 0))
        columns = [
            column(name, rows[0][index] if rows else None)
            for index, (name, *_) in enumerate(cursor.description)
        ]
        return Result(columns=columns, rows=rows)

    def commit(self) -> None:
        self.db.commit()

    def rollback(self) -> None:
        self.db.rollback()

    def close(self) -> None:
        self.db.close()


def column(name: str, sample: object) -> ColumnMeta:
    kind, size, charset = (NUMBER, 22, 0) if isinstance(sample, int | float) else (VARCHAR, 4000, 1)
    return ColumnMeta(
        name=name.upper().encode(), data_type=kind, data_length=size, max_size=size, csfrm=charset
    )


def adapt_to_drivers(seerdb: Any) -> None:
    """Patches seerdb's session module where Oracle's drivers need other answers."""
    encode_accept, encode_protocol_reply = seerdb.encode_accept, seerdb.encode_pro_reply

    # Unless ACCEPT says that native services are off, node-oracledb opens with their exchange,
    # and seerdb takes it for sqlplus.
    def accept_without_native_services(*args: Any, **options: Any) -> bytes:
        packet = bytearray(encode_accept(*args, **options))
        packet[22] |= 0x04
        return bytes(packet)

    # seerdb offers a time zone and never sends it, which stalls node-oracledb. The run-time
    # capabilities end the packet; entry 1 is that offer.
    def protocol_reply_without_time_zone(*args: Any, **options: Any) -> bytes:
        packet = bytearray(encode_protocol_reply(*args, **options))
        count = next(n for n in range(7, 32) if packet[-n - 1 : -n + 2] == bytes([n, 2, 1]))
        packet[-count + 1] = 0
        return bytes(packet)

    seerdb.encode_accept = accept_without_native_services
    seerdb.encode_pro_reply = protocol_reply_without_time_zone
    # The Rust driver knows only the 12c password verifier, so offer that one and label it so.
    verifier = seerdb.VFR_12C_SHA2
    seerdb.make_challenge = functools.partial(seerdb.make_challenge, verifier_type=verifier)
    vars(inspect.getmodule(seerdb.encode_challenge))["VFR_11G_SHA1"] = verifier


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    backend = functools.partial(Backend, parser.parse_args().name)
    adapt_to_drivers(session)
    # seerdb takes each of the proxy's pings for a failed login. Drivers report real errors.
    logging.disable()
    server = Server("127.0.0.1", 0, backend_factory=backend, field_version=24)
    print(server.port, flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
