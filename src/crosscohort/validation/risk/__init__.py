"""What binary and time-to-event outcomes add to the engine.

`lineup` readies the models, and `panel` fits them on a split, stacks last. `engine` does so for a trial's
partitions, and `carried` applies whole-cohort models to other people, with their updates. `estimates` and
`assessment` score the risks, `cohorts` and `algorithms` compare, and `evaluate` runs it all.
"""
