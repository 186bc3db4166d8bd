"""A topic's predictive weight for the next token, under a generalised Gamma prior.

Given the variable u of the paper's equation 14, the z_i are independent, and a topic that holds
n tokens takes one more with the ratio of two successive moments of its tilted law. That ratio is
n + a - gamma·E[tables | n, a], where a = alpha·(1 + u)^gamma and the tables are the jumps of z_i
that the tokens came from. The last term is the discount.
"""

import functools
import math

import numpy as np

from nid_stream.compute.jit import inlined

Array = np.ndarray

# The table of discounts has a row for each token count and a column for each log a.
_MAX_TABLE_TOKENS = 128
_MIN_LOG_A, _LOG_A_STEP, _LOG_A_POINTS = -10.0, 0.25, 73


@functools.lru_cache(16)
def build_discount_table(gamma: float) -> Array:
    """Tabulate gamma·E[tables | n, a], from the recurrence between moments and cumulants."""
    table = np.zeros((_MAX_TABLE_TOKENS + 1, _LOG_A_POINTS))
    if gamma == 0:
        return table
    a = np.exp(_MIN_LOG_A + _LOG_A_STEP * np.arange(_LOG_A_POINTS))
    cumulants = np.cumprod([1, *(1 - gamma / np.arange(1, _MAX_TABLE_TOKENS + 1))])  # over (n - 1)!
    moments = np.ones((_MAX_TABLE_TOKENS + 2, _LOG_A_POINTS))  # over n!
    for n in range(_MAX_TABLE_TOKENS + 1):
        moments[n + 1] = a * (cumulants[n::-1] @ moments[: n + 1]) / (n + 1)
        table[n] = n + a - (n + 1) * moments[n + 1] / moments[n]
    return table


@inlined
def interpolate_discount(table: Array, n: float, log_a: float) -> tuple[float, float]:
    """Return the interpolated discount of `n` tokens, and the last token's contribution to it."""
    scale = 1.0
    if n > _MAX_TABLE_TOKENS:  # beyond the first table, the discount is homogeneous in n and a
        scale = n / _MAX_TABLE_TOKENS
        n, log_a = _MAX_TABLE_TOKENS, log_a - math.log(scale)
    position = min(max((log_a - _MIN_LOG_A) / _LOG_A_STEP, 0.0), _LOG_A_POINTS - 1.001)
    # Clamp the integer indices too, so that NaN cannot cause an out-of-bounds read.
    row = min(max(int(n), 0), _MAX_TABLE_TOKENS - 1)
    column = min(max(int(position), 0), _LOG_A_POINTS - 2)
    row_fraction, column_fraction = n - row, position - column
    previous = (
        table[row - 1, column] * (1 - column_fraction)
        + table[row - 1, column + 1] * column_fraction
    )
    lower = table[row, column] * (1 - column_fraction) + table[row, column + 1] * column_fraction
    upper = (
        table[row + 1, column] * (1 - column_fraction)
        + table[row + 1, column + 1] * column_fraction
    )
    first_discount = table[1, column]
    discount = first_discount + scale * (lower + (upper - lower) * row_fraction - first_discount)
    return discount, (lower - previous) * (1 - row_fraction) + (upper - lower) * row_fraction


@inlined
def solve_tilted_mass(
    gamma: float, mass: float, discount: float, length: float, initial: float
) -> float:
    """Return m = mass·(1 + u)^gamma at the mode of log u, where (m - discount)·u = length + 1."""
    if mass == 0:
        return max(discount, 1e-15)
    lower_bound = max(discount * (1 + 1e-6), mass)
    value = max(initial, lower_bound)
    for _ in range(50):  # Newton's method on an increasing concave function converges from below
        excess = value - discount
        error = math.log(value / mass) - gamma * math.log(1 + (length + 1) / excess)
        step = error / (1 / value + gamma * (length + 1) / (excess * (excess + length + 1)))
        value = max(value - step, discount + excess / 8, lower_bound)
        if abs(error) < 1e-3 or value - discount == excess:
            break
    return value
