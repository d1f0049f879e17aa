"""Base models, which turn a connectome into many predicted phenotypes.

`model` is the frozen model and its file. `training` makes one from a population, as a `ridge` or a `network`.
`ukbb` converts the published ones, which `unpickle` reads without running anything in them.
"""
