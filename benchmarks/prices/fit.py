"""Least squares in log time, and how well a set of prices does."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]

PRICE = re.compile(r'\{"(\w+)", ([\d.e-]+), ([\d.e-]+)\}')
# A price moves by a factor of e for the gain of this many timings that are each 10% closer.
STIFFNESS = 6 * 0.1**2
# Errors beyond this are taken for the machine's noise, and count less.
OUTLIER = 0.1


@dataclass(frozen=True)
class Samples:
    work: Vector  # by timing and price: the seconds that a price of one cycle adds
    seconds: Vector
    groups: NDArray[np.int64]  # timings of one layer share one

    def where(self, chosen: NDArray[np.bool_]) -> "Samples":
        return Samples(self.work[chosen], self.seconds[chosen], self.groups[chosen])

    def errors(self, prices: Vector) -> Vector:
        errors: Vector = np.log(self.work @ prices / self.seconds)
        return errors

    def scatter(self, prices: Vector) -> float:
        """The typical error, apart from the machine's overall speed."""
        return float(np.std(self.errors(prices)))

    def regret(self, prices: Vector) -> float:
        """How much slower each layer's cheapest plan is than its fastest, as a geometric mean."""
        estimates = self.work @ prices
        ratios = []
        for group in np.unique(self.groups):
            times = self.seconds[self.groups == group]
            if len(times) > 2:
                ratios.append(times[np.argmin(estimates[self.groups == group])] / times.min())
        return float(np.exp(np.mean(np.log(ratios))) - 1)


def fit(samples: Samples, prior: Vector) -> Vector:
    """Gauss-Newton steps on the prices' logarithms. The first price is the unit, and stays."""
    # Only differences between one layer's plans decide anything, so each layer's mean counts less.
    same = samples.groups[:, None] == samples.groups[None, :]
    centre = np.eye(len(same)) - 0.7 * same / same.sum(axis=1)
    shifts = np.zeros(len(prior))  # the first is the machine's overall speed
    prices = prior
    for _ in range(60):
        errors = centre @ (samples.errors(prices) + shifts[0])
        slopes = samples.work * prices / (samples.work @ prices)[:, None]
        slopes[:, 0] = 1
        slopes = centre @ slopes
        weighted = slopes.T * (OUTLIER / np.maximum(abs(errors), OUTLIER))
        pull = STIFFNESS * (np.arange(len(prior)) > 0)
        shifts -= 0.5 * np.linalg.solve(
            weighted @ slopes + np.diag(pull), weighted @ errors + pull * shifts
        )
        prices = prior * np.exp(np.concatenate([[0], shifts[1:]]))
    return prices


def read_prices(header: str, column: int) -> dict[str, float]:
    return {match[1]: float(match[2 + column]) for match in PRICE.finditer(header)}


def with_prices(header: str, column: int, prices: dict[str, float]) -> str:
    def line(match: re.Match[str]) -> str:
        numbers = [match[2], match[3]]
        numbers[column] = f"{float(f'{prices[match[1]]:.2g}'):g}"
        return f'{{"{match[1]}", {numbers[0]}, {numbers[1]}}}'

    return PRICE.sub(line, header)
