"""Which files of a folder are the scans of a table's people, as a stack or a path template."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from crosscohort.data import ids
from crosscohort.data.connectomes import arrays
from crosscohort.data.connectomes.matrices import Matrix, read_matrix
from crosscohort.data.connectomes.runs import Run
from crosscohort.data.connectomes.series import FEWEST_VOLUMES, read_series
from crosscohort.data.connectomes.stacks import open_stack, people_first
from crosscohort.data.edges import fills_triangle
from crosscohort.data.images import bids
from crosscohort.data.images.motion import PARAMETERS
from crosscohort.data.people import People
from crosscohort.data.templates import find_files
from crosscohort.data.text import require_file
from crosscohort.data.twins import FEWEST_FEATURES
from crosscohort.errors import InputError
from crosscohort.starter.columns import Columns
from crosscohort.wording import count

SCANS = re.compile(r".*\.(txt|csv|tsv|1d|dat|npy|npz|mat|h5|hdf5|netcc|nii|nii\.gz)", re.IGNORECASE)
IN_BIDS = {  # what a name with BIDS entities must end in; the earlier, the less is left to compute
    "connectomes": r"(relmat|conmat)\.tsv|\.pconn\.nii",
    "timeseries": r"(?<!confounds)_timeseries\.tsv|\.ptseries\.nii",
    "images": r"space-(?!T1w|anat).*(_desc-preproc_bold\.nii(\.gz)?|_bold\.dtseries\.nii)",
}
NOT_SCANS = re.compile(r"^rp_|confounds|(^|_)(motion|outliers|design|events|scans|sessions|qc|coverage|mask|dseg)\b")
NOT_SEARCHED = ("sourcedata", "figures", "anat")
RUN = re.compile(r"(?<=_run-|_dir-)[^_/]+")
MOST_TRIED, MOST_OFFERED = 40, 8  # templates


@dataclass
class Scans:
    """paths : by their key in [data]; open : the keys that only the user can settle; others : further templates

    ids : of those who have a scan, if the files tell
    """

    n_found: int
    description: str
    paths: dict[str, Path]
    average_runs: bool = False
    open: list[str] = field(default_factory=list)
    others: list[Path] = field(default_factory=list)
    has_motion: bool = False
    ids: Collection[str] = ()

    @property
    def questions(self) -> list[str]:
        return [f"settle `{key}`" for key in self.open]


def find_scans(folder: Path, columns: Columns) -> Scans:
    folder, files = folder.resolve(), sorted(_files(folder))
    if found := list(filter(None, (find(folder, files, columns) for find in (_by_template, _in_a_stack)))):
        return max(found, key=lambda own: own.n_found)
    raise InputError(
        f"In {folder}, no stack was recognised, and no matrices, time series or preprocessed images with an id of "
        f"{columns.table.path} in their names. Run `init` without the folder, and name the files in the study."
    )


def _files(folder: Path) -> Iterator[str]:
    seen = set()
    for parent, children, names in os.walk(folder, followlinks=True):
        is_new = os.path.realpath(parent) not in seen
        seen.add(os.path.realpath(parent))
        children[:] = [name for name in children if is_new and name[0] != "." and name not in NOT_SEARCHED]
        kept = (name for name in names if name[0] != "." and SCANS.fullmatch(name) and not NOT_SCANS.search(name))
        yield from ((Path(parent) / name).relative_to(folder).as_posix() for name in kept)


def _templates(files: list[str], columns: Columns) -> list[str]:
    """Each file's name with the value of a column taken out, by how many files share that."""
    found, keys = Counter[str](), [name for name in columns.names if name != columns.id]
    cells = {"id": columns.table.text(columns.id)} if columns.id else {}
    cells |= {name: own for name in keys if (own := columns.table.text(name)).nunique() > len(own) / 2}
    visit = "{session}" if columns.session else columns.named("session") and f"{{{columns.named('session')}}}"
    sessions = [f"ses-{visit}", *[str(visit)] * (not columns.session)] * bool(visit)
    for name, values in cells.items():
        spell = ids.canonical if name == "id" else str
        known = set(map(spell, values)) - {""}
        for file in files:
            if word := max((word for word in _words(file) if spell(word) in known), key=len, default=None):
                found.update(_variants(file, word, name, sessions))
    shared = [template for template, n_files in found.most_common() if n_files > 1]
    return sorted(shared, key=_preference)[:MOST_TRIED]


def _words(file: str) -> set[str]:
    """What could be an id: a BIDS label, or else any stretch from one boundary to another."""
    if label := re.search(r"(?:^|/)(sub-[^_/.]+)", file):
        return {label[1], label[1].removeprefix("sub-")}
    spans = [match.span() for match in re.finditer(r"\d+|[^\W\d_]+", file)]
    return {file[start:stop] for place, (start, _) in enumerate(spans) for _, stop in spans[place : place + 6]}


def _variants(file: str, word: str, name: str, sessions: list[str]) -> set[str]:
    """As it is; with a * for its run; and with a * for a prefix or a folder, such as a site's."""
    word = word.removeprefix("sub-") if name == "id" else word
    edge = r"\d" if word.isdigit() else r"[^\W_]"
    is_bids = name == "id" and f"sub-{word}" in file
    pattern = (r"(?<=sub-)" if is_bids else f"(?<!{edge})") + re.escape(word) + f"(?!{edge})"
    template = re.sub(pattern, lambda _: f"{{{name}}}", file)
    if is_bids:
        pieces, found = re.split(r"ses-[^_/.]+", template), set[str]()
        for own in [session.join(pieces) for session in sessions or ["ses-*"]] + [template] * (not sessions):
            any_run = re.sub(r"(_(run|dir)-[^_/]+)+", "*", own)
            found |= {own, RUN.sub("*", own), any_run, re.sub(r"(?<=_task-rest)(?=_space)", "*", any_run)}
        return found
    any_prefix = re.sub(r"[^{}/]+_(?=\{)", "*_", template, count=1)
    return {
        template,
        any_prefix,
        *(re.sub(r"[^{}/]+/(?=[^/]*\{)", "*/", own, count=1) for own in (template, any_prefix)),
    }


def _preference(template: str) -> tuple[Any, ...]:
    """Rest before a task, the furthest processed, and the space of the atlas that is downloaded."""
    kinds = [not re.search(ending + "$", template) for ending in IN_BIDS.values()]
    spaces = [all(kinds[:2]) and space not in template for space in ("MNI152NLin6Asym", "MNI152NLin")]
    return "rest" not in template.casefold(), *kinds, *spaces, template.endswith(".nii")


class Candidate(NamedTuple):
    """ids, matches : of each row that has any files; is_settled : whether the files show their scale."""

    template: str
    ids: list[str]
    matches: list[list[Path]]
    key: str
    is_settled: bool

    @property
    def paths(self) -> set[Path]:
        return {path for own in self.matches for path in own}

    @property
    def rank(self) -> tuple[Any, ...]:
        """The most people; then all their runs, be that as one file or as several; then the plainest."""
        is_one_run = bool(RUN.search(self.template)) or "*" in self.template
        return _preference(self.template), -len(self.matches), is_one_run, -len(self.paths), self.template.count("*")


def _candidates(folder: Path, templates: list[str], people: People) -> Iterator[Candidate]:
    """Those that give no file to two people, and several to one person only if they are runs."""
    for template in templates:
        by_row = find_files(folder, template, people)
        matches = [own for own in by_row if own]
        paths = [path for own in matches for path in own]
        are_runs = all(RUN.search(path.name) for own in matches if len(own) > 1 for path in own)
        if paths and are_runs and len(set(paths)) == len(paths) and (kind := _kind(require_file(paths[0]))):
            yield Candidate(template, list(compress(people.ids, by_row)), matches, *kind)


def _by_template(folder: Path, files: list[str], columns: Columns) -> Scans | None:
    people = People([columns.table], columns.id, columns.session)
    if not (found := list(_candidates(folder, _templates(files, columns), people))):
        return None
    most = max(len(own.matches) for own in found)
    found.sort(key=lambda own: (len(own.matches) < most / 2, own.rank, own.template))
    template, scanned, matches, key, is_settled = found[0]
    noun = {"connectomes": "matrices", "timeseries": "time series", "images": "images"}[key]
    scans = Scans(
        len(matches),
        f"{noun} for {len(matches):,} of the table's {count(len(people.ids), 'row')}",
        {key: folder / template},
        ids=scanned,
    )
    first = matches[0][0]
    scans.open, scans.has_motion = ["values"] * (not is_settled), bool(key == "images" or bids.motion_table(first))
    scans.open += ["parcellation"] * (key == "images" and "MNI152NLin" not in template)
    scans.average_runs = max(map(len, matches)) > 1
    seen = found[0].paths
    for other in found:
        if other.key == key and not seen & other.paths and len(scans.others) < MOST_OFFERED:
            scans.others.append(folder / other.template)
            seen |= other.paths
    if name := bids.entity(first, "seg") or bids.entity(first, "atlas"):
        scans.paths |= zip(["atlas"], sorted(folder.glob(f"**/atlas-{name}_dseg.tsv")), strict=False)
    return scans


def _kind(path: Path) -> tuple[str, bool] | None:
    """The key that would read this file, and whether its scale is then known."""
    if re.search(IN_BIDS["images"] + "$", path.name):
        return "images", True
    with suppress(InputError):
        return "connectomes", Run.of("", read_matrix(path)).scale is not None
    with suppress(InputError):
        n_volumes, n_nodes = read_series(path).values.shape
        return ("timeseries", True) if n_volumes >= FEWEST_VOLUMES and n_nodes > len(PARAMETERS) else None
    return None


def _in_a_stack(folder: Path, files: list[str], columns: Columns) -> Scans | None:
    of_nobody = sorted(
        (file for file in files if not re.search(r"sub-|\.nii", file)),
        key=lambda own: (Path(own).suffix not in arrays.READERS, len(own)),
    )
    found = [own for file in of_nobody[:MOST_TRIED] for own in _stacks(folder / file, len(columns.table.cells))]
    if not found:
        return None
    first, *others = sorted(found, key=lambda own: "rest" not in own.paths["connectomes"].name.casefold())
    return replace(first, others=[own.paths["connectomes"] for own in others[:MOST_OFFERED]])


def _stacks(path: Path, n_rows: int) -> Iterator[Scans]:
    """Each of the file's arrays that has a connectome for each of its ids, or of the table's rows."""
    parts = [""]
    with suppress(InputError):
        if path.suffix.casefold() in arrays.READERS and not (held := arrays.Arrays(path)).is_conn:
            parts = held.large if len(held.large) > 1 else parts
    for part in parts:
        with suppress(InputError):
            stored = people_first(stack := open_stack(path, part), n_rows)
            is_settled = stack.scale or (stored.ndim == 3 and Run.of("", Matrix(np.asarray(stored[0]), None)).scale)
            asked = {"values": not is_settled, "edge_order": stored.ndim == 2, "in_table_order": stack.ids is None}
            if stored.ndim == 3 or (fills_triangle(stored.shape[1]) and stored.shape[1] >= FEWEST_FEATURES):
                name, description = (
                    path.name + f"#{part}" * bool(part),
                    f"a stack of {count(len(stored), 'connectome')}",
                )
                yield Scans(
                    len(stored),
                    description,
                    {"connectomes": path.with_name(name)},
                    open=[key for key in asked if asked[key]],
                    ids=() if stack.ids is None else stack.ids,
                )
