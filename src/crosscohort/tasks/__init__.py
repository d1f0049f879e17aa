"""A plan of tasks, and running it: here or on a cluster, and without repeating what is finished."""
