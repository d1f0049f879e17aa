"""The models that study files and model files can name."""

from crosscohort.models.contract import ConnectomeRegressor
from crosscohort.models.cpm import CPM
from crosscohort.models.kernel_ridge import KernelRidge

KINDS: dict[str, type[ConnectomeRegressor]] = {"cpm": CPM, "kernel_ridge": KernelRidge}


def kind_of(model: object) -> str | None:
    return next((name for name, kind in KINDS.items() if type(model) is kind), None)
