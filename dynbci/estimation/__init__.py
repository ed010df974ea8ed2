"""Parameters, likelihoods, predictions, fits, posteriors and evidences."""
