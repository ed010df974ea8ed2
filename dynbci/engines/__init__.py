"""The trial simulator and the deterministic solvers, on plain arrays."""
