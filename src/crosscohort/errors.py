"""A user's mistake, and the means to word it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """One or more problems with what the user gave, each with its place, cause and mend."""

    def __init__(self, *problems: str) -> None:
        self.problems = list(dict.fromkeys(problems))
        super().__init__(*self.problems)

    def __str__(self) -> str:
        return "\n".join(self.problems)


class Problems:
    """Gathers the problems of independent steps, so that the user hears of them all at once."""

    def __init__(self) -> None:
        self.found: list[str] = []

    def add(self, problem: str) -> None:
        self.found.append(problem)

    @contextmanager
    def gather(self, place: str = "") -> Iterator[None]:
        try:
            with located(place):
                yield
        except InputError as error:
            self.found += error.problems

    def raise_any(self) -> None:
        if self.found:
            raise InputError(*self.found)


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put the place in front of each problem that is raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(*(f"{place}: {problem}" if place else problem for problem in error.problems)) from None


def nearest(name: str, known: Iterable[object]) -> str | None:
    """The known name that `name` most likely misspells."""
    spellings = {str(option).casefold(): str(option) for option in known}
    matches = get_close_matches(name.casefold(), spellings, n=1)
    return spellings[matches[0]] if matches else None


def suggest(name: str, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known name, or else the choice."""
    known = list(known)
    match = nearest(name, known)
    return f"Did you mean '{match}'?" if match else f"Choose from {some(known, most=20)}."


def some(items: Iterable[object], most: int = 5) -> str:
    """The first few items, quoted, and a count of the rest."""
    quoted = [f"'{item}'" for item in items]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def count(number: int, one: str = "person", many: str = "") -> str:
    """'1 person', '2 people', '3 folds'."""
    return f"{number:,} {one if number == 1 else many or ('people' if one == 'person' else one + 's')}"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
