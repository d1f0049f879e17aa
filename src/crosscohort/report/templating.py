"""The HTML templates. They escape all that they are given."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from crosscohort.errors import count
from crosscohort.report import words


def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"words": words, "count": count}
    return environment
