"""The sampling observer's likelihood, psychometric curves and staircases."""
