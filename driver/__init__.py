"""The `xcc` command: a drop-in C compiler driver, and the one place that runs the stages in order."""
