"""The solvers of ℓ1 problems."""
