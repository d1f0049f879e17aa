"""Models of the risk of an event.

Each gives a score, a risk by the horizon that rises with it, and a cut-off on that risk (`base`, `calibration`).
`table` is the fit that Cox, logistic and SVM models share, `stack` builds on other models' scores, `calibrated`
makes a risk model of any other estimator, and `published` and `napls` take a formula in place of a fit.
"""
