"""Designs, trials, reading files and model-free summaries."""
