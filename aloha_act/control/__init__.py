"""The one road to the motors, as plain NumPy classes that take the time as an argument.

A source proposes; the `Gate` admits, ensembles and limits; the controller's `Guard` checks again.
The nodes, `collect` and `eval` all call these same classes. Times are in seconds.
"""
