"""Parcellated CIFTI files, whose axes carry the parcels' names."""

from pathlib import Path

from crosscohort.data.connectomes.grids import Grid
from crosscohort.data.images.files import axes_of, open_image
from crosscohort.data.text import reading
from crosscohort.errors import InputError


def read_pconn(path: Path) -> Grid:
    return _read(path, "Parcels", "a .pconn.nii file")


def read_ptseries(path: Path) -> Grid:
    return _read(path, "Series", "a .ptseries.nii file")


def _read(path: Path, first_axis: str, kind: str) -> Grid:
    image = open_image(path)
    if list(axes := axes_of(image)) != list(dict.fromkeys([first_axis, "Parcels"])):
        raise InputError(
            f"{path} is not {kind}. Name a .pconn.nii in `connectomes`, a .ptseries.nii in `timeseries`, and volumes "
            "or a .dtseries.nii in `images`."
        )
    with reading(path, kind):
        return Grid(image.get_fdata(), None, tuple(map(str, axes["Parcels"].name)))
