"""Connectome-based predictive modelling.

`estimator` is the scikit-learn class and `plain` the method in float64 NumPy. `batched` gives the same
answers for many runs at once, and for variants of a model; `sums` drives the compiled kernels
in `tiles`, `pearson`, `spearman` and `strengths`.
"""

from crosscohort.models.cpm.estimator import CPM

__all__ = ["CPM"]
