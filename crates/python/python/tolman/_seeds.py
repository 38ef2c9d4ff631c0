"""Seeds that nobody gave."""

import os
import secrets


def draw() -> int:
    return secrets.randbits(53)


class Seed:
    """A seed that was given, or else a drawn one, which no forked process may share."""

    def __init__(self, given: int | None) -> None:
        self.is_given = given is not None
        self.value = draw() if given is None else given
        self._process = os.getpid()

    def renew(self) -> bool:
        """Draws another `value` if this one is the parent's, and says so."""
        if self.is_given or self._process == os.getpid():
            return False
        self.value, self._process = draw(), os.getpid()
        return True
