"""Plot the paper's Figures 2 to 4 (densities, correlations, weights) in the current directory."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from nid_stream.priors import GeneralizedGamma, InverseGaussian, Stable

SIMPLEX_CORNERS = np.array([[0, 0], [1, 0], [0.5, 0.75**0.5]])
ALPHAS = np.array([0.77, 0.70, 0.97, 0.46, 0.02, 0.44, 0.90, 0.33, 0.97, 0.45])


def plot_densities(output_directory: Path, sample_count: int = 300_000) -> None:
    """Plot Figure 2: sampled densities on the simplex, with alpha = (2, 2, 4)."""
    panels = {
        "(a) Gamma, λ = 1": GeneralizedGamma(8, 0, 1),
        "(b) stable, γ = 0.75": Stable(0.75),
        "(c) inverse Gaussian, λ = 0.01": InverseGaussian(8, 0.01),
        "(d) Gamma, λ = 10": GeneralizedGamma(8, 0, 10),
        "(e) stable, γ = 0.4": Stable(0.4),
        "(f) inverse Gaussian, λ = 4": InverseGaussian(8, 4),
    }
    figure = Figure((8, 4.8), layout="constrained")
    for (title, prior), axes in zip(panels.items(), figure.subplots(2, 3).flat, strict=True):
        points = prior.sample([2, 2, 4], sample_count, rng=0) @ SIMPLEX_CORNERS
        axes.hexbin(*points.T, gridsize=40, extent=(0, 1, 0, 0.87), bins="log", mincnt=1)
        axes.fill(*SIMPLEX_CORNERS.T, fill=False, linewidth=0.5)
        axes.set_title(title, fontsize=10)
        axes.set_aspect("equal")
        axes.axis("off")
    figure.savefig(output_directory / "densities.png", dpi=80)


def plot_correlations(output_directory: Path, sample_count: int = 200_000) -> float:
    """Plot Figure 3, every pair's sample correlation. Return the fraction that is positive."""
    rates, gammas = np.geomspace(0.01, 10, 7), np.linspace(0.1, 0.9, 7)
    panels = [
        ("Gamma", "λ", rates, [GeneralizedGamma(ALPHAS.sum(), 0, lam) for lam in rates]),
        ("inverse Gaussian", "λ", rates, [InverseGaussian(ALPHAS.sum(), lam) for lam in rates]),
        ("stable", "γ", gammas, [Stable(gamma) for gamma in gammas]),
    ]
    figure, pairs, coefficients = Figure((8, 2.8), layout="constrained"), np.triu_indices(10, 1), []
    axes_row = figure.subplots(1, 3, sharey=True)
    for (title, name, values, priors), axes in zip(panels, axes_row, strict=True):
        coefficients.append(
            [np.corrcoef(prior.sample(ALPHAS, sample_count, rng=0).T)[pairs] for prior in priors]
        )
        axes.plot(values, coefficients[-1], color="C0", linewidth=0.5)
        axes.axhline(0, color="black", linewidth=0.8)
        axes.set(title=title, xlabel=name, xscale="log" if name == "λ" else "linear")
    axes_row[0].set(ylabel="correlation")
    figure.savefig(output_directory / "correlations.png", dpi=80)
    return float(np.mean(np.array(coefficients) > 0))


def plot_weights(output_directory: Path) -> None:
    """Plot Figure 4: the weights against each family's parameter, with alpha0 = 1."""
    figure = Figure((8, 2.8), layout="constrained")
    stable_axes, inverse_gaussian_axes = figure.subplots(1, 2)
    gammas, rates = np.linspace(0.01, 0.99, 50), np.linspace(0, 10, 100)
    stable_axes.plot(gammas, [Stable(gamma).weights for gamma in gammas], label=["v", "v1", "v2"])
    stable_axes.set(title="stable", xlabel="γ")
    stable_axes.legend()
    inverse_gaussian_axes.plot(rates, [InverseGaussian(1, lam).weights for lam in rates])
    inverse_gaussian_axes.set(title="inverse Gaussian", xlabel="λ")
    figure.savefig(output_directory / "weights.png", dpi=80)


if __name__ == "__main__":
    plot_densities(Path())
    plot_weights(Path())
    print(f"Positively correlated pairs: {plot_correlations(Path()):.1%}")
