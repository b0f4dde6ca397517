"""Argon2id, at RFC 9106's low-memory settings."""

import threading
import unicodedata

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from boneage.node.console.errors import ConsoleError

SHORTEST, LONGEST = 12, 256

_hasher = PasswordHasher()
_one_at_a_time = threading.Lock()  # each hash takes 64 MB


def hash_new(password: str, user_name: str) -> str:
    if not SHORTEST <= len(password) <= LONGEST:
        raise ConsoleError(f"A password has {SHORTEST} to {LONGEST} characters. A few words make a good one.")
    if len(set(password.casefold().replace(user_name, ""))) < 4:
        raise ConsoleError("That password is too easily guessed: it is the user's name, or a repetition.")
    with _one_at_a_time:
        return _hasher.hash(_typed(password))


def matches(password: str, password_hash: str | None) -> bool:
    with _one_at_a_time:
        if password_hash is None:
            _hasher.hash(_typed(password))  # as slow as a real check, or the time would tell which names exist
            return False
        try:
            return _hasher.verify(password_hash, _typed(password))
        except VerificationError:
            return False


def _typed(password: str) -> bytes:
    """Keyboards differ in how they compose an accent."""
    return unicodedata.normalize("NFKC", password).encode(errors="replace")
