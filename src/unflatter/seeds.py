"""Names and seeds made from content, so that nothing depends on the order of calls."""

import hashlib
import json
import random


def digest(*parts: object) -> str:
    """A stable hash of JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def derive_seed(*parts: object) -> int:
    """31 bits, which every server accepts."""
    return int(digest(*parts)[:8], 16) >> 1


def seeded(*parts: object) -> random.Random:
    return random.Random(digest(*parts))
