"""Finding each person's file from a path template such as `scans/{site}/sub-{id}_*.tsv`."""

import re
from collections import defaultdict
from pathlib import Path

from crosscohort.data import ids
from crosscohort.data.people import People
from crosscohort.data.text import plain_name
from crosscohort.errors import InputError

FIELD = re.compile(r"\{([^{}]+)\}")
SPELLINGS = {"id": ("sub", ids.canonical), "session": ("ses", ids.canonical_session)}


def find_files(folder: Path, template: str, people: People) -> list[list[Path]]:
    """The files that match for each person. Ids may be spelt differently there, and columns in another case."""
    pieces = FIELD.split(template)  # text and field names, in turn
    fields = pieces[1::2]
    if not fields:
        raise InputError(
            f"'{template}' does not say whose file is whose. Put {{id}} where the id stands in their names, as in "
            '"scans/sub-{id}_rest.tsv".'
        )
    root = Path(re.split(r"[{*]", template)[0] + "_").parent
    pattern = Path(FIELD.sub("*", template)).relative_to(root).as_posix().replace("[", "[[]")
    matched = (folder / root).glob(re.sub(r"\*+", "*", pattern + "*"))  # ending in *, it also finds broken links
    paths = sorted(path for path in matched if not path.is_dir())
    relative = {path: (root / path.relative_to(folder / root)).as_posix() for path in paths}
    own = {"id": people.ids} | ({} if people.sessions is None else {"session": people.sessions})
    columns = [own[name] if name in own else people.column(name, "text").fillna("") for name in fields]
    index = _by_token(relative)
    found = []
    for values in zip(*columns, strict=True):
        person = dict(zip(fields, values, strict=True))
        near = index.get(_token(person["id"]), []) if "id" in person else paths
        for exact in (True, False):
            regex = re.compile(_regex(Path(template).as_posix(), person, exact), 0 if exact else re.IGNORECASE)
            if matches := [path for path in near if regex.fullmatch(relative[path])]:
                break
        found.append(matches if all(values) else [])
    return found


def _tokens(text: str) -> list[str]:
    return [token.lstrip("0") for token in re.findall(r"\d+|[^\W\d_]+", plain_name(text))]


def _token(identifier: str) -> str:
    return (_tokens(ids.canonical(identifier)) or [""])[-1]


def _by_token(names: dict[Path, str]) -> dict[str, list[Path]]:
    """Paths by each number and word in them, which spares matching everyone against every file."""
    index = defaultdict(list)
    for path, name in names.items():
        for token in {*_tokens(name), ""}:
            index[token].append(path)
    return index


def _regex(template: str, person: dict[str, str], exact: bool) -> str:
    """A field never begins or ends inside a number or word that `*` matches: 1 is not 10."""
    regex = ""
    for place, piece in enumerate(FIELD.split(template)):
        if place % 2 == 0:
            text = re.escape(piece).replace(r"\*", "[^/]*")
            after, before = place > 0 and piece.startswith("*"), piece.endswith("*")
            regex += r"(?![^\W_])" * after + text + r"(?<![^\W_])" * (before and not template.endswith(piece))
        elif piece in SPELLINGS and not exact:
            prefix, canonical = SPELLINGS[piece]
            regex += f"(?:{prefix}[-_])?" + "0*" * (bare := canonical(person[piece])).isdigit() + re.escape(bare)
        else:
            regex += re.escape(person[piece])
    return regex
