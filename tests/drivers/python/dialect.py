"""Where seerdb and Oracle's drivers disagree."""

import functools
import inspect
from typing import Any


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
