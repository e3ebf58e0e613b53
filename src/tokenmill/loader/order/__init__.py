"""Which windows each step of a run has. These are pure functions of the options, with no torch.

plan      cuts the order into `steps`, of a `step_size`
order     gives each position a draw: a source, by `mixture` and `schedule`, and its cursor
turns     lets the lanes of a streamed mixture take turns
picker    gives each draw a window, by `passes` and `shuffle`, or one of its `pieces`
lanes     sorts a streamed step's rows, so that each rank keeps to its own row groups
run       changes a plan under way; `resume` goes on from a `state`
"""
