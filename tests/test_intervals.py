import copy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from datamodules.formats.coco import parse_coco
from datamodules.formats.coco_results import read_results
from experiments.files import write_json
from lightning_modules.metrics.average_precision import THRESHOLDS, Matches, match
from lightning_modules.metrics.intervals import (
    count_effective_units,
    paired_difference,
    photo_draws,
    resampled_ap,
    sample_units,
)
from tests.test_scores import pycocotools_scores, random_case


@pytest.mark.parametrize("seed", range(3))
def test_a_resample_scores_as_pycocotools_does_on_copied_photos(seed, tmp_path):
    content, results = random_case(seed)
    for result, score in zip(results, np.random.default_rng(seed).random(len(results)), strict=True):
        result["score"] = score
    write_json(tmp_path / "results.json", results)
    labels = parse_coco(Path("labels.json"), content)
    draws = photo_draws(len(labels.photos), 4)
    found = resampled_ap(match(labels, read_results(tmp_path / "results.json", labels)).values(), draws)
    for counts, ap in zip(draws, found, strict=True):
        ids = [photo.id for photo, count in zip(labels.photos, counts, strict=True) for _ in range(count)]
        animals, guesses = (
            [record | {"image_id": new} for new, old in enumerate(ids) for record in rows if record["image_id"] == old]
            for rows in (content["annotations"], results)
        )
        copied = copy.deepcopy(content) | {"images": [{"id": id_} for id_ in range(len(ids))], "annotations": animals}
        assert ap == pytest.approx(pycocotools_scores(copied, guesses)["AP"])


def test_without_photo_noise_it_is_the_paired_t_interval():
    first, second = np.array([70.0, 71.5, 70.4]), np.array([69.0, 69.2, 69.9])
    found = paired_difference(*(np.tile(side[:, None], 50) for side in (first, second)))
    assert found[1:] == pytest.approx(stats.ttest_rel(first, second).confidence_interval())


def simulated_exclusions(trials, seeds, seed_noise, own_taste, gap=0.0, photos=80):
    """How often the interval excludes zero, between two models that are alike but for `gap`.

    Photos vary in difficulty, each model finds some photos easier than the other does (`own_taste`), each training
    comes out better or worse as a whole (`seed_noise`), and each prediction has noise of its own.
    """
    rng, draws, index = np.random.default_rng(0), photo_draws(photos, 100), np.arange(photos)
    excluded = 0
    for _ in range(trials):
        ease, sides = rng.normal(1.5, 0.7, photos), []
        for shift in (gap, 0):
            taste = rng.normal(shift, own_taste, photos)
            runs = []
            for _ in range(seeds):
                quality = ease + taste + rng.normal(0, seed_noise) + rng.normal(0, 0.3, photos)
                order = np.argsort(-quality + rng.normal(0, 0.5, photos))
                hits = (1 / (1 + np.exp(-quality[order])) >= THRESHOLDS[:, None])[None]
                runs.append(resampled_ap([Matches(hits, ~hits, order, np.ones((1, photos), bool), index)], draws))
            sides.append(np.array(runs))
        difference = paired_difference(*sides)
        excluded += difference.low > 0 or difference.high < 0
    return excluded / trials


CASES = {
    "seeds dominate": (3, 0.15, 0.0),
    "photos dominate": (3, 0.0, 0.5),
    "both": (3, 0.05, 0.3),
    "prediction noise alone": (3, 0.0, 0.0),
    "one seed that is like any other": (1, 0.0, 0.3),
}


@pytest.mark.parametrize(
    ("case", "trials", "bounds"),
    [
        ("both", 400, (0.02, 0.09)),
        *(pytest.param(case, 2000, (0.025, 0.075), marks=pytest.mark.slow) for case in CASES),
    ],
)
def test_between_equal_models_it_excludes_zero_one_time_in_twenty(case, trials, bounds):
    rate = simulated_exclusions(trials, *CASES[case])
    print(f"{case}: {rate:.1%}")
    assert bounds[0] <= rate <= bounds[1]


def test_it_finds_a_real_gap_and_one_seed_is_fooled_by_seed_noise():
    assert simulated_exclusions(40, *CASES["both"], gap=0.4) > 0.9
    assert simulated_exclusions(100, 1, 0.15, 0.0) > 0.25


def simulate_false_winner_rate(trials, frame_counts, seeds, resamples_videos=True):
    """Return how often one of two equal models wins, when each finds some videos easier than the other does."""
    rng, videos = np.random.default_rng(0), np.repeat(np.arange(len(frame_counts)), frame_counts)
    image_count = len(videos)
    units = videos if resamples_videos else np.arange(image_count)
    weights, winner_count = sample_units(units, 100), 0
    for _ in range(trials):
        ease, sides = rng.normal(1.5, 0.5, len(frame_counts))[videos], []
        for _ in range(2):
            preference, runs = rng.normal(0, 0.4, len(frame_counts))[videos], []
            for _ in range(seeds):
                quality = ease + preference + rng.normal(0, 0.3, image_count)
                order = np.argsort(-quality + rng.normal(0, 0.5, image_count))
                hits = (1 / (1 + np.exp(-quality[order])) >= THRESHOLDS[:, None])[None]
                species = [Matches(hits, ~hits, order, np.ones((1, image_count), bool), np.arange(image_count))]
                runs.append(resampled_ap(species, weights))
            sides.append(np.array(runs))
        difference = paired_difference(*sides, count_effective_units(species, units))
        winner_count += difference.low is not None and (difference.low > 0 or difference.high < 0)
    return winner_count / trials


VIDEO_CASES = {
    "5 videos": ([16] * 5, 1),
    "12 videos": ([8] * 12, 1),
    "12 videos, 3 seeds": ([8] * 12, 3),
    "12 videos of 2 to 30 frames": ([2, 2, 3, 3, 4, 5, 6, 8, 10, 12, 16, 30], 1),
    "30 videos": ([4] * 30, 1),
}


@pytest.mark.parametrize(
    ("case", "trials", "bounds"),
    [
        ("12 videos", 400, (0.02, 0.09)),
        *(pytest.param(case, 2000, (0.025, 0.075), marks=pytest.mark.slow) for case in VIDEO_CASES),
    ],
)
def test_resampling_videos_gives_a_false_winner_one_time_in_twenty(case, trials, bounds):
    rate = simulate_false_winner_rate(trials, *VIDEO_CASES[case])
    print(f"{case}: {rate:.1%}")
    assert bounds[0] <= rate <= bounds[1]


def test_resampling_the_frames_of_videos_gives_false_winners():
    rate = simulate_false_winner_rate(100, *VIDEO_CASES["12 videos"], resamples_videos=False)
    print(f"12 videos, frames resampled: {rate:.1%}")
    assert rate > 0.25


@pytest.mark.parametrize("frame_counts", [[30] * 3, [90, *[1] * 9]])
def test_too_few_effective_videos_give_no_winner(frame_counts):
    assert simulate_false_winner_rate(50, frame_counts, 1) == 0


def test_one_seed_on_few_units_has_the_interval_of_a_t_test():
    differences = np.array([1.0, 4.0, -2.0, 3.0, 0.5, 2.0])
    means = sample_units(np.arange(6), 200_000) @ differences / 6
    interval = paired_difference(means[None], np.zeros((1, len(means))), unit_count=6)[1:]
    assert interval == pytest.approx(stats.ttest_1samp(differences, 0).confidence_interval(), abs=0.02)
