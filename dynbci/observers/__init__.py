"""The grid belief, rules, readouts, latencies and the observers that combine them."""
