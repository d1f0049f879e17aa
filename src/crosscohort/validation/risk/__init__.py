"""What binary and time-to-event outcomes add to the engine.

`lineup` and `checks` ready the models, and `panel` fits them on a split, stacks last. `engine` does so for a trial's
partitions and `finished` for whole cohorts, whose models `carried` applies to other people. `estimates` and
`assessment` score the risks, `cohorts` and `algorithms` compare, and `evaluate` runs it all.
"""
