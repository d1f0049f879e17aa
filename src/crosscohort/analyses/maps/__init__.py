"""Brain maps: which connections carry a prediction (`haufe`), and whether cohorts agree on them (`tables`)."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
from pydantic import Field

from crosscohort.analyses.maps.haufe import Haufe, haufe_of
from crosscohort.analyses.maps.tables import MapTables, Spinner
from crosscohort.errors import InputError, suggest
from crosscohort.models.contract import ConnectomeRegressor
from crosscohort.models.routing import with_default
from crosscohort.validation.engine import Progress
from crosscohort.validation.evaluate import Evaluation
from crosscohort.validation.findings import COLUMNS, Ledger
from crosscohort.validation.options import Columns, Count, Options
from crosscohort.validation.trials import SPINS, generator


class Maps(Options):
    models: Columns = []
    permutations: Count = Field(2000, ge=0, le=100_000)
    spins: Count = Field(1000, ge=0, le=100_000)

    def check(self, evaluation: Evaluation) -> list[str]:
        """The models to map."""
        suited = [name for name, model in evaluation.models.items() if isinstance(model, ConnectomeRegressor)]
        if not suited:
            raise InputError("[analyses.maps] needs a cpm, kernel_ridge or meta_matching model.")
        for name in set(self.models) - set(suited):
            raise InputError(f"[analyses.maps]: '{name}' is no connectome model. {suggest(name, suited)}")
        cohort = next((own for own in evaluation.cohorts if own.atlas), None)
        if cohort is None or "network" not in cohort.atlas.nodes or cohort.atlas.nodes["network"].isna().any():
            raise InputError("[analyses.maps] needs an `atlas` that gives every node a `network`.")
        if not all(own.atlas.nodes.equals(cohort.atlas.nodes) for own in evaluation.cohorts if own.atlas):
            raise InputError("[analyses.maps] needs one `atlas` for all cohorts.")
        if (n_nodes := len(cohort.atlas.nodes)) * (n_nodes - 1) != 2 * cohort.X.shape[1]:
            raise InputError(f"The atlas has {n_nodes} nodes, which do not make {cohort.X.shape[1]:,} edges.")
        return self.models or suited

    def run(self, evaluation: Evaluation, jobs: int, progress: Progress) -> dict[str, pd.DataFrame]:
        nodes, ledger = next(own.atlas for own in evaluation.cohorts if own.atlas).nodes, Ledger()
        spinner = Spinner.of(nodes, self.spins, generator(evaluation.seed, SPINS))
        for name in self.check(evaluation):
            model = with_default(evaluation.models[name], "random_state", evaluation.seed)
            maps = {own.cohort: own for own in self._maps(evaluation, model, name, jobs, progress)}
            for table, rows in MapTables(nodes, maps, spinner, evaluation.plan.overlaps).all().items():
                ledger.add(table, {"model": name}, rows)
        return {name: ledger.table(name) for name in COLUMNS if name.startswith("map_")}

    def _maps(self, evaluation: Evaluation, model: Any, name: str, jobs: int, progress: Progress) -> Iterator[Haufe]:
        trials = [trial for trial in evaluation.plan.trials if trial.names["scheme"] == "cv"]
        advance = progress(f"{name}: brain maps", len(trials))
        for number, trial in enumerate(trials):
            yield haufe_of(model, trial, evaluation, self.permutations, evaluation.seed + number, jobs)
            advance(1)
