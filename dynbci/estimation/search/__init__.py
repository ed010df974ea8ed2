"""Finding the maximum of any likelihood."""
