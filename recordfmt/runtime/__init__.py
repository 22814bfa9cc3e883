"""What all the datasets of a process share: threads, fork hooks, timing and warnings.

`executor.Executor` starts every thread, and `budget` says how many there may be. Two patterns are built on it:
`serial` runs a writer's tasks in order, and `ahead` computes a loop's next results while the loop is busy.
`processes` runs a user's code in worker processes, to which `pickling` sends it. `sqlite` opens every database.
"""
