"""Priors, posteriors, evidences and cross-validation, for any likelihood."""
