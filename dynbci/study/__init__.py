"""Running many fits, their store, recovery and power."""
