"""Participant ids are text, which files spell in different ways."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from crosscohort.errors import InputError
from crosscohort.wording import some, suggest

Scan = tuple[str, str]  # id and session


def canonical(identifier: object) -> str:
    """`sub-0050003`, `0050003` and `50003.0` all give `50003`."""
    bare = re.sub(r"^sub[-_]", "", str(identifier).strip().casefold())
    number = re.fullmatch(r"0*(\d+?)(\.0)?", bare)
    return number[1] if number else bare


def canonical_session(session: object) -> str:
    """`ses-01`, `01` and `1.0` all give `1`."""
    return canonical(re.sub(r"^ses[-_]", "", str(session).strip().casefold()))


def session_among(wanted: object, sessions: Collection[str]) -> str:
    """The session that the user means, as the data spell it."""
    spellings = {canonical_session(session): session for session in sessions}
    if canonical_session(wanted) not in spellings:
        raise InputError(f"There is no session '{wanted}'. {suggest(str(wanted), sessions)}")
    return spellings[canonical_session(wanted)]


def in_order(ids: Sequence[str]) -> np.ndarray:
    """Row numbers that sort people by id, so that no result depends on the order of a file."""
    keys = [(len(bare := canonical(identifier)), bare, identifier) for identifier in ids]
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), dtype=int)


def find(wanted: Sequence[str], offered: Sequence[str], source: object) -> np.ndarray:
    """Where each wanted id is among those offered by `source`, or -1. An exact match goes first."""
    exact = {identifier: row for row, identifier in enumerate(offered)}
    seekers, holders = defaultdict(list), defaultdict(list)
    for identifier in set(wanted) - set(exact):
        seekers[canonical(identifier)].append(identifier)
    for identifier in set(exact) - set(wanted):
        holders[canonical(identifier)].append(identifier)
    for key in sorted(seekers.keys() & holders.keys()):
        if len(seekers[key]) > 1 or len(holders[key]) > 1:
            raise InputError(
                f"{source}: cannot tell which of {some(sorted(holders[key]))} is {some(sorted(seekers[key]))} "
                "of the table. Spell these ids the same way in both."
            )
        exact[seekers[key][0]] = exact[holders[key][0]]
    return np.array([exact.get(identifier, -1) for identifier in wanted], dtype=int)


def find_scans(wanted: Sequence[Scan], offered: Sequence[Scan], source: object) -> np.ndarray:
    """The same for pairs of id and session."""
    names = [identifier for identifier, _ in offered]
    rows = {(identifier, canonical_session(session)): row for row, (identifier, session) in enumerate(offered)}
    holders = find([identifier for identifier, _ in wanted], names, source)
    keys = (own >= 0 and (names[own], canonical_session(scan[1])) for own, scan in zip(holders, wanted, strict=True))
    return np.array([rows.get(key, -1) if key else -1 for key in keys], dtype=int)
