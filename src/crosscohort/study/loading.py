"""From a study to the cohorts and models that it describes."""

from pathlib import Path
from typing import Any, NamedTuple

from sklearn.base import clone

from crosscohort.data.cohort import Cohort
from crosscohort.data.connectomes import read_mask
from crosscohort.data.edges import Layout
from crosscohort.errors import InputError, Problems, suggest
from crosscohort.models.base.ukbb import PUBLISHED, load_base_model
from crosscohort.study.bases import PlannedBase, refuse_shared_people, with_bases
from crosscohort.study.cohorts import read_cohort, read_population
from crosscohort.study.file import Study
from crosscohort.validation.evaluate import Evaluation


class Loaded(NamedTuple):
    """The plan is made and nothing is fitted yet. A study of base models alone has no evaluation."""

    evaluation: Evaluation | None
    files: list[Path]
    bases: list[PlannedBase]


def load(study: Study) -> Loaded:
    problems, models, bases, files = Problems(), dict(study.models), [], [study.path]
    cohorts = _cohorts(study, problems, files)
    for name, options in study.base_models.items():
        with problems.gather(f"[base_models.{name}]"):
            base = PlannedBase(name, read_population(study, options.cohort, options.phenotypes, files), options.network)
            models = with_bases(models, study.models, {name: base.outline()})
            refuse_shared_people(base.population, cohorts)
            bases.append(base)
    for source in {getattr(model, "base", None) for model in study.models.values()} - {None, *study.base_models}:
        with problems.gather():
            models = with_bases(models, study.models, {str(source): _base_from(str(source), study, files)})
    for name, model in models.items():
        if cohorts and (layout := cohorts[0].layout):
            with problems.gather(f"[models.{name}]"):
                models[name] = _with_masks(model, study.path.parent, layout, files)
    problems.raise_any()
    evaluation = Evaluation(models, cohorts, study.protocol, study.adjust_for, study.seed) if models else None
    with problems.gather(str(study.path)):
        if evaluation:
            _ = evaluation.plan
            for analysis in study.analyses.values():
                analysis.check(evaluation)
        elif study.analyses:
            raise InputError("[analyses] need a model in [models].")
    problems.raise_any()
    return Loaded(evaluation, list(dict.fromkeys(files)), bases)


def _cohorts(study: Study, problems: Problems, files: list[Path]) -> list[Cohort]:
    cohorts, codings = [], {}
    for name, spec in study.cohorts.items():
        with problems.gather():
            if spec.outcome:
                cohort, values = read_cohort(study, name, spec.outcome, files)
                cohorts.append(cohort)
                if spec.inherits_positive and len(values) == 2 and all(map(str.isdigit, values)):
                    codings[values] = name
    if len(codings) > 1:
        ways = " and ".join(f"{'/'.join(sorted(values))} in '{name}'" for values, name in codings.items())
        problems.add(
            f"{study.path}: the event is coded {ways}. Give one of them its own outcome = {{ positive = ... }}."
        )
    return cohorts


def _base_from(source: str, study: Study, files: list[Path]) -> Any:
    path = study.path.parent / source
    if path.exists():
        files += sorted(own for own in path.iterdir() if own.is_file()) if path.is_dir() else [path]
    elif source.casefold().startswith("ukbb"):
        return load_base_model(source)
    elif not path.suffix:
        raise InputError(
            f"{study.path}: there is no base model '{source}'. {suggest(source, [*study.base_models, *PUBLISHED])}"
        )
    return load_base_model(path)


def _with_masks(model: Any, folder: Path, layout: Layout, files: list[Path]) -> Any:
    if not (masks := getattr(model, "masks", None)):
        return model
    files += [folder / name for name in masks.values()]
    return clone(model).set_params(masks={side: read_mask(folder / name, layout) for side, name in masks.items()})
