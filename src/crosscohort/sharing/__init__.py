"""What sites send each other: aggregate-only summaries, their pooling, and their use as template populations."""
