"""How long steps say how far they are."""

from collections.abc import Callable

Advance = Callable[[int], None]  # is told how many runs have just been finished
Progress = Callable[[str, int], Advance]  # starts a step, given its name and its number of runs


def silently(name: str, n_runs: int) -> Advance:
    return lambda _: None
