"""Stand-ins for the names that a vendor refuses."""

import hashlib
import re
from collections.abc import Iterable

import attrs

_DIGEST = 8


@attrs.frozen
class NameRule:
    """The characters that a name may have, as the inside of a regular expression's class, and its length."""

    characters: str
    longest: int
    first: str | None = None

    def stand_ins(self, names: Iterable[str]) -> dict[str, str]:
        """A different allowed name for each. One that is allowed stays as it is.

        Any other gets a digest of the whole, so it stays the same while the list changes around it.
        """
        given = {name: name for name in names}
        taken = set(given)
        for name in given:
            if name and self._fitted(name)[: self.longest] == name:
                continue
            readable, digest = self._fitted(name)[: self.longest - _DIGEST - 1], ascii(name)
            while given[name] in taken:
                digest = hashlib.sha256(digest.encode()).hexdigest()
                given[name] = f"{readable}_{digest[:_DIGEST]}"
            taken.add(given[name])
        return given

    def _fitted(self, name: str) -> str:
        fitted = re.sub(f"[^{self.characters}]", "_", name)
        return fitted if re.match(f"[{self.first or self.characters}]", fitted) else f"_{fitted}"
