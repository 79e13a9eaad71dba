"""The default model, and its solvers."""
