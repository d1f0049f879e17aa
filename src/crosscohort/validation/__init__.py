"""One engine for every model: who is tested how, the predictions, and how sure their scores are.

`protocol` holds the options, `enrolment` settles who takes part, and `planning` who is tested on whom.
`engine` makes the predictions, `estimates` scores them, and `assessment` adds p-values and checks of `confounds`.
`evaluate` runs all of that and returns `Findings`. `risk` adds what binary and time-to-event outcomes need.
"""
