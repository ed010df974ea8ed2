"""Factorial families and group-level model selection."""
