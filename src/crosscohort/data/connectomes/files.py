"""Each person's own files: matrices, time series or images, read on all cores."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController

from crosscohort.data.connectomes import series
from crosscohort.data.connectomes.matrices import Matrix, read_matrix
from crosscohort.data.connectomes.runs import Run, assemble
from crosscohort.data.connectomes.storage import Connectomes, Storage
from crosscohort.data.images import bids, motion
from crosscohort.data.images.pipeline import Imaging
from crosscohort.data.people import People
from crosscohort.data.templates import find_files
from crosscohort.data.text import file_and_part, require_file
from crosscohort.errors import InputError, Problems
from crosscohort.wording import count, some

THREADS = ThreadpoolController()
WORTH_WORKERS = 10**8  # bytes


def read_files(storage: Storage, people: People, wanted: np.ndarray) -> Connectomes:
    template, part = file_and_part(Path(), storage.source)
    paths = _own_files(storage, template.as_posix(), people, wanted)
    tasks, method, read_too = PLANS[storage.key](storage, people, paths, part)
    problems, runs = Problems(), _each(tasks, [path for own in paths.values() for path in own], storage)
    usable, unfit, moved = {}, dict[int, str](), np.full(len(wanted), np.nan)
    for row, own in paths.items():
        with problems.gather():
            judged = [_judged(run, storage) for run in _checked([next(runs) for _ in own])]
            if objection := next((run.unfit for run in judged if run.unfit), ""):
                unfit[row] = objection
            usable[row] = [run for run in judged if not run.unfit]
            moved[row] = np.mean([run.motion for run in usable[row]] or np.nan)
    problems.raise_any()
    if not (usable := {row: own for row, own in usable.items() if own}):
        raise InputError(f"No scan of {storage.source} is of use: {some(dict.fromkeys(unfit.values()))}.")
    if max(map(len, usable.values())) > 1:
        method += " A person's runs were averaged in Fisher z."
    found, (edges, layout) = np.isin(np.arange(len(wanted)), list(usable)), assemble(list(usable.values()), storage)
    files = [*(path for own in paths.values() for path in own), *read_too]
    return Connectomes(found, edges, replace(layout, method=method.strip()), files, moved, unfit)


def _own_files(storage: Storage, template: str, people: People, wanted: np.ndarray) -> dict[int, list[Path]]:
    """The files of each wanted row that has any."""
    problems, owners, key = Problems(), dict[Path, str](), storage.key
    found = {row: own for row, own in enumerate(find_files(storage.folder, template, people)) if own and wanted[row]}
    if not found:
        raise InputError(
            f"No file matches {storage.folder / template} for any id, such as {some(people.ids[wanted], 2)}."
        )
    for row, paths in found.items():
        identifier, shared = people.ids[row], next((path for path in paths if path in owners), None)
        if shared and owners[shared] == identifier:
            problems.add(f"Two scans of id {identifier} match {shared}. Put {{session}} into `{key}`.")
        elif shared:
            problems.add(f"Ids {owners[shared]} and {identifier} both match {shared}. Each needs a file of their own.")
        elif len(paths) > 1 and not storage.average_runs:
            problems.add(
                f"Id {identifier} matches both {paths[0]} and {paths[1]}. Make `{key}` more specific or, if these are "
                "runs, set average_runs = true."
            )
        with problems.gather():
            list(map(require_file, paths))
        owners |= dict.fromkeys(paths, identifier)
    problems.raise_any()
    return found


def _each(tasks: list[Callable[[], Run]], paths: list[Path], storage: Storage) -> Iterator[Run | InputError]:
    """The first is read here, and tells how much room all will take."""
    if isinstance(first := _attempt(tasks[0]), Run):
        storage.require_room(len(tasks), len(first.edges))
    is_slow = sum(path.stat().st_size for path in paths) > WORTH_WORKERS
    advance = storage.progress(f"reading {count(len(tasks), 'file')}", len(tasks) - 1) if is_slow else lambda _: None
    others = []
    for run in Parallel(storage.jobs if is_slow else 1, return_as="generator")(map(delayed(_attempt), tasks[1:])):
        others.append(run)
        advance(1)
    others.reverse()
    return (others.pop() if place else first for place in range(len(tasks)))  # so that each is freed in its turn


def _attempt(task: Callable[[], Run]) -> Run | InputError:
    try:
        with THREADS.limit(limits=1):  # sums keep one order, whatever the number of workers
            return task()
    except InputError as error:
        return error


def _checked(runs: list[Any]) -> list[Run]:
    if problems := [problem for run in runs if isinstance(run, InputError) for problem in run.problems]:
        raise InputError(*problems)
    return runs


def _judged(run: Run, storage: Storage) -> Run:
    return run._replace(unfit=run.unfit or motion.objection(run.motion, storage.max_motion, storage.needs_motion))


Plan = tuple[list[Callable[[], Run]], str, list[Path]]  # a task for each file, what they do, and what else they read


def _of_matrices(storage: Storage, people: People, paths: dict[int, list[Path]], part: str) -> Plan:
    files = [path for own in paths.values() for path in own]
    return [partial(_matrix, path, part) for path in files], "", _motion_tables(files)


def _matrix(path: Path, part: str) -> Run:
    return Run.of(str(path), read_matrix(path, part))._replace(motion=motion.beside(path))


def _of_series(storage: Storage, people: People, paths: dict[int, list[Path]], part: str) -> Plan:
    files = [path for own in paths.values() for path in own]
    axis = storage.time_axis or series.time_axis(files, part, len(storage.atlas.names) if storage.atlas else None)
    method = "Edges were Pearson correlations of the nodes' time series."
    return [partial(_series, path, part, axis) for path in files], method, _motion_tables(files)


def _motion_tables(files: list[Path]) -> list[Path]:
    return list(filter(None, map(bids.motion_table, files)))


def _series(path: Path, part: str, axis: str) -> Run:
    grid = series.read_series(path, part, axis)
    return _correlated(path, grid.values, grid.columns)._replace(motion=motion.beside(path))


def _correlated(path: Path, signals: np.ndarray, labels: tuple[str, ...] | None) -> Run:
    signals = series.uncensored(signals)
    if len(signals) < series.FEWEST_VOLUMES:
        return Run(str(path), np.empty(0), unfit=f"the scan has fewer than {series.FEWEST_VOLUMES} usable volumes")
    return Run.of(str(path), Matrix(series.correlate(signals), labels, "r"))


def _of_images(storage: Storage, people: People, paths: dict[int, list[Path]], part: str) -> Plan:
    assert storage.imaging
    parcellations = storage.imaging.parcellations(storage.folder, people, list(paths))
    pairs = [(path, parcellations[row]) for row, own in paths.items() for path in own]
    read_too = [*parcellations.values(), *(own for path, _ in pairs for own in bids.companions(path))]
    return [partial(_image, *pair, storage.imaging) for pair in pairs], storage.imaging.method, read_too


def _image(path: Path, parcellation: Path, imaging: Imaging) -> Run:
    scan = imaging.denoised(path, parcellation)
    if scan.unfit:
        return Run(str(path), np.empty(0), unfit=scan.unfit)
    return _correlated(path, scan.signals, scan.labels)._replace(motion=scan.motion)


PLANS = {"connectomes": _of_matrices, "timeseries": _of_series, "images": _of_images}
