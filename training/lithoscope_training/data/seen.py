"""Tell whether a model has learnt from a patient, without naming any in its bundle.

The hashes' key has to travel with the bundle, so anyone can try a guess. A cohort's pseudonyms cannot be
guessed. A patient's number can, so its hash is slow, and so short that wrong guesses fit too.
"""

import hashlib
import hmac
import re
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

from lithoscope.bundle.manifest import SeenGroups
from lithoscope.io.spelling import tidy
from lithoscope_training.data.audit import WORKERS
from lithoscope_training.data.dataset import Dataset
from lithoscope_training.data.samples import TEST

FALSE_MATCHES = 10_000  # one plain name in so many fits, though the model never saw it
_PSEUDONYM = re.compile(r"patient-[0-9a-f]{16}")
_KEYED, _SLOW = "hmac:", "scrypt:"


def seen_groups(dataset: Dataset) -> SeenGroups | None:
    """The same data give the same hashes."""
    samples = (*dataset.samples, *dataset.stone_free, *dataset.mixed)
    groups = {sample.group for sample in samples if sample.group and sample.split != TEST}
    salt = dataset.fingerprint()
    return SeenGroups(salt=salt, hashes=sorted(_hashes(groups, salt, len(groups)))) if groups else None


def find_seen(seen: SeenGroups, groups: Collection[str]) -> set[str]:
    """Those of `groups` that the model was trained or calibrated on."""
    kinds, known = hashed_kinds(seen), set(seen.hashes)
    asked = [group for group in set(groups) if is_pseudonym(group) in kinds]
    hashes = _hashes(asked, seen.salt, len(seen.hashes))
    return {group for group, found in zip(asked, hashes, strict=True) if found in known}


def is_pseudonym(group: str) -> bool:
    return _PSEUDONYM.fullmatch(group) is not None


def hashed_kinds(seen: SeenGroups) -> set[bool]:
    """The values that `is_pseudonym` has among the model's groups."""
    return {entry.startswith(_KEYED) for entry in seen.hashes if entry.startswith((_KEYED, _SLOW))}


def _hashes(groups: Collection[str], salt: str, count: int) -> list[str]:
    def hashed(group: str) -> str:
        if is_pseudonym(group):
            return _KEYED + hmac.digest(salt.encode(), group.encode(), "sha256").hex()[:16]
        return f"{_SLOW}{_stretched(_spelling(group), salt) % (FALSE_MATCHES * count):x}"

    with ThreadPoolExecutor(WORKERS) as pool:
        return list(pool.map(hashed, groups))


def _spelling(group: str) -> str:
    """One text for `P-007` and `p7`, as a spreadsheet drops leading zeros."""
    parts = re.findall(r"\d+|[^\W\d_]+", tidy(group).casefold())
    return " ".join(part.lstrip("0") or "0" for part in parts) or group


@lru_cache(4096)  # a run that is pruned or exported again has the same groups
def _stretched(name: str, salt: str) -> int:
    text = name.encode(errors="backslashreplace")
    return int.from_bytes(hashlib.scrypt(text, salt=salt.encode(), n=2**12, r=8, p=1, dklen=8))
