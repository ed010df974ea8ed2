"""The built-in latencies."""

import numpy as np
from scipy.special import gammainc, gammaincinv, ndtr

from dynbci.observers.grid import Array
from dynbci.observers.parameters import Parameter
from dynbci.observers.plugins import Latency, register

MEDIAN = Parameter("latency_median", (0.008, 2.0), (0.1, 0.4), log=True, unit="time")
SHAPE = Parameter("latency_shape", (0.02, 2.0), (0.15, 0.5), log=True)


def lognormal(time: Array, duration: float, latency_median: float, latency_shape: float) -> Array:
    """`latency_shape` is the SD of the log."""
    return ndtr(np.log(time / latency_median) / latency_shape)


def draw_lognormal(
    rng: np.random.Generator, size: int, duration: float, latency_median: float, latency_shape: float
) -> Array:
    return rng.lognormal(np.log(latency_median), latency_shape, size)


def gamma(time: Array, duration: float, latency_median: float, latency_shape: float) -> Array:
    """`latency_shape` is the SD over the mean."""
    order = latency_shape**-2
    return gammainc(order, time * gammaincinv(order, 0.5) / latency_median)


def draw_gamma(
    rng: np.random.Generator, size: int, duration: float, latency_median: float, latency_shape: float
) -> Array:
    order = latency_shape**-2
    return rng.gamma(order, latency_median / gammaincinv(order, 0.5), size)


def uniform(time: Array, duration: float) -> Array:
    return np.minimum(time / duration, 1.0)


def draw_uniform(rng: np.random.Generator, size: int, duration: float) -> Array:
    return rng.uniform(0, duration, size)


register(
    Latency(lognormal, draw=draw_lognormal, parameters=[MEDIAN, SHAPE]),
    Latency(gamma, draw=draw_gamma, parameters=[MEDIAN, SHAPE]),
    Latency(uniform, draw=draw_uniform),
)
