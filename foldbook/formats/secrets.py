"""Knows a redacted secret when it comes again, without keeping it."""

import os
from collections.abc import Iterator, Sequence
from hashlib import blake2b, scrypt
from zlib import crc32

from foldbook.domain.values import Secret
from foldbook.formats.escapes import Span

_LONGEST_ANCHOR = 3
_CHECK_VALUES = 2**16


def remembered(text: str) -> Secret:
    salt = os.urandom(16).hex()
    anchor = text[: max(1, min(_LONGEST_ANCHOR, len(text) // 4))]
    return Secret(
        length=len(text),
        anchor=_bytes(anchor).hex(),  # so that any character can be stored
        check=_quick_hash(text),
        salt=salt,
        digest=_slow_hash(text, salt),
    )


class Watchlist:
    """Finds any of some secrets in a text. `seen` has those that it has found."""

    def __init__(self, secrets: Sequence[Secret]) -> None:
        self.seen: set[Secret] = set()
        self._secrets = [
            (secret, bytes.fromhex(secret.anchor).decode("utf-8", "surrogatepass"))
            for secret in secrets
        ]

    def find(self, text: str) -> Iterator[Span]:
        for secret, anchor in self._secrets:
            start = text.find(anchor)
            while 0 <= start <= len(text) - secret.length:
                if is_secret(text[start : start + secret.length], secret):
                    self.seen.add(secret)
                    yield start, start + secret.length
                start = text.find(anchor, start + 1)


# A secret in a system prompt comes with every turn, and the slow hash takes 40 ms.
_verdicts: dict[tuple[bytes, str], bool] = {}
_VERDICTS_KEPT = 4096


def is_secret(text: str, secret: Secret) -> bool:
    if _quick_hash(text) != secret.check:
        return False
    key = (blake2b(_bytes(text)).digest(), secret.digest)
    if (verdict := _verdicts.get(key)) is None:
        if len(_verdicts) >= _VERDICTS_KEPT:
            _verdicts.clear()
        verdict = _verdicts[key] = _slow_hash(text, secret.salt) == secret.digest
    return verdict


def _quick_hash(text: str) -> int:
    return crc32(_bytes(text)) % _CHECK_VALUES


def _slow_hash(text: str, salt: str) -> str:
    return scrypt(_bytes(text), salt=bytes.fromhex(salt), n=2**14, r=8, p=1, dklen=16).hex()


def _bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")
