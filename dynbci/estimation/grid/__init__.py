"""The likelihood, predictions and simulations of the dynamic and static observers."""
