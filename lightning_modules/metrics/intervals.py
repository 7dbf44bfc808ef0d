"""The confidence interval of a difference in AP, over the seeds and over a split's images or videos."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from datamodules.labels import Array
from lightning_modules.metrics.average_precision import Matches, average_precision

RESAMPLES = 1000
MIN_UNIT_COUNT = 5
"""With fewer effective units, the bootstrap has too few distinct resamples to estimate a variance."""
BLOCK_PREDICTIONS = 20_000
"""Resamples are scored in blocks of about this many predictions in all, which fit the processor's cache."""


class Difference(NamedTuple):
    """A mean difference and its 95% interval, which is None where there are too few units."""

    mean: float
    low: float | None = None
    high: float | None = None


def photo_draws(photos: int, resamples: int = RESAMPLES) -> Array:
    """(1 + R, P) how often each photo counts: once in the first row, then in R bootstrap resamples.

    The draws depend on the number of photos alone, which pairs the resamples of all the runs on one split.
    """
    drawn = np.random.default_rng(0).multinomial(photos, np.full(photos, 1 / photos), resamples)
    return np.vstack([np.ones(photos), drawn]).astype(np.int32)


def sample_units(image_units: Array, resamples: int = RESAMPLES) -> Array:
    """Return (1 + R, P) the weight of each image when the units `image_units` (P,), numbered from 0, are resampled."""
    return photo_draws(image_units.max() + 1, resamples)[:, image_units]


def count_effective_units(species: Iterable[Matches], image_units: Array) -> float:
    """Return Kish's effective number of units, which is lower where a few units have most of the instances."""
    image_indices = np.concatenate([matches.animal_photos[matches.counted[0]] for matches in species])
    sizes = np.bincount(image_units[image_indices])
    return float(sizes.sum() ** 2 / np.square(sizes).sum())


def resampled_ap(species: Iterable[Matches], draws: Array) -> Array:
    """The AP in percent for each row of `draws`, as if each photo stood in the split that many times."""
    sums, present = np.zeros((2, len(draws)))
    for matches in species:
        totals = draws[:, matches.animal_photos[matches.counted[0]]].sum(axis=1)
        block = max(1, BLOCK_PREDICTIONS // max(1, len(matches.photos)))
        for start in range(0, len(draws), block):
            rows = slice(start, start + block)
            copies, total = draws[rows, None, matches.photos], totals[rows, None].clip(1)
            sums[rows] += average_precision(copies * matches.hits[0], copies * matches.false_alarms[0], total).mean(1)
        present += totals > 0
    return 100 * sums / present.clip(1)


def paired_difference(scores: Array, reference: Array, unit_count: float = np.inf) -> Difference:
    """From two models' (seeds, 1 + R) resampled scores, paired by seed and by resample.

    Seeds and photos are crossed random effects, as readers and cases are in the Obuchowski-Rockette model. The spread
    between seeds already holds the photo noise that is each seed's own, so the bootstrap adds only what the seeds
    share: their covariance. The degrees of freedom are Hillis's. One seed leaves the photos' variance alone.

    A bootstrap over `unit_count` units underestimates their variance by a factor of (n - 1) / n, and its estimate has
    n - 1 degrees of freedom. Satterthwaite's formula combines these with the seeds'.
    """
    differences = scores - reference
    observed, covariance, seeds = differences[:, 0], np.cov(differences[:, 1:]), len(differences)
    mean = float(observed.mean())
    if unit_count < MIN_UNIT_COUNT:
        return Difference(mean)
    seed_variance = observed.var(ddof=1) / seeds if seeds > 1 else 0.0
    unit_variance = max(0.0, covariance[~np.eye(seeds, dtype=bool)].mean()) if seeds > 1 else float(covariance)
    unit_variance /= 1 - 1 / unit_count
    variance = seed_variance + unit_variance
    uncertainty = seed_variance**2 / max(1, seeds - 1) + unit_variance**2 / (unit_count - 1)
    freedom = variance**2 / uncertainty if uncertainty else np.inf
    margin = float(stdtrit(freedom, 0.975) * np.sqrt(variance))
    return Difference(mean, mean - margin, mean + margin)
