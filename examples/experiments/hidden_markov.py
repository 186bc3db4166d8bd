"""Recover a hidden Markov model. Given a state, its past, future and present are three views."""

import bisect

import numpy as np
from three_views import match_columns, recover_mixture


def fit_hmm(symbols: np.ndarray, n_symbols: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return P(symbol | state) and P(next state | state), each with a column for each state."""
    one_hot = np.eye(n_symbols)[symbols]
    _, (_, future, present) = recover_mixture([one_hot[:-2], one_hot[2:], one_hot[1:-1]], k)
    return _normalize_columns(present), _normalize_columns(np.linalg.pinv(present) @ future)


def measure_errors(n: int, k: int = 3, n_symbols: int = 12, seed: int = 0) -> dict[str, float]:
    """Draw `n` symbols from a random model, and return the largest error of each parameter."""
    rng = np.random.default_rng(seed)
    emissions = rng.dirichlet(np.full(n_symbols, 0.3), k).T
    transitions = 0.6 * np.eye(k) + 0.4 * rng.dirichlet(np.ones(k), k).T
    bounds, states = transitions.cumsum(axis=0)[:-1].T.tolist(), [0]
    for draw in rng.random(n - 1).tolist():
        states.append(bisect.bisect(bounds[states[-1]], draw))
    symbols = rng.multinomial(1, emissions.T[states]).argmax(axis=1)

    estimated_emissions, estimated_transitions = fit_hmm(symbols, n_symbols, k)
    order = match_columns(estimated_emissions, emissions)
    return {
        "emissions": float(np.abs(estimated_emissions[:, order] - emissions).max()),
        "transitions": float(np.abs(estimated_transitions[order][:, order] - transitions).max()),
    }


def _normalize_columns(columns: np.ndarray) -> np.ndarray:
    return columns.clip(0) / columns.clip(0).sum(axis=0)


if __name__ == "__main__":
    print("Largest errors from 100,000 symbols:", measure_errors(100_000))
