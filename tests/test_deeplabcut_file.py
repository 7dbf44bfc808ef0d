"""deeplabcut.csv has every detection."""

from dataclasses import replace

import pandas

from datamodules.skeletons import Skeleton
from experiments.inference import deeplabcut_file
from experiments.inference.results import Results
from tests.test_budget import frame


def write_table(path, tracks_by_frame, header_count=4):
    """Return the x column of each individual. A detection's x is its track, or minus its number if it has none."""
    results = Results(Skeleton("point", ("nose",)), None)
    for index, tracks in enumerate(tracks_by_frame):
        animals = [(track, "", track or -number) for number, track in enumerate(tracks, start=1)]
        results.append(replace(frame(index, *animals), frame=index))
    notes = deeplabcut_file.write_deeplabcut(path, results, tracked=True)
    table = pandas.read_csv(path, header=list(range(header_count)), index_col=0).xs("x", axis=1, level="coords")
    return {column[1]: values.fillna(0).tolist() for column, values in table.items()}, notes


def test_untracked_detections_get_further_individuals(tmp_path):
    columns, notes = write_table(tmp_path / "a.csv", [[1, 0, 0], [], [0, 1]])
    assert (columns, notes) == ({"track_1": [1, 0, 1], "other_1": [-2, 0, -1], "other_2": [-3, 0, 0]}, [])


def test_one_animal_keeps_the_single_animal_form_before_its_track_is_confirmed(tmp_path):
    assert write_table(tmp_path / "a.csv", [[0], [], [1]], header_count=3)[0] == {"nose": [-1, 0, 1]}


def test_more_than_100_tracks_each_have_an_individual(tmp_path):
    columns, _ = write_table(tmp_path / "a.csv", [[track] for track in range(1, 151)])
    assert {name: sum(values) for name, values in columns.items()} == {f"track_{n}": n for n in range(1, 151)}


def test_past_the_size_limit_short_tracks_share_individuals_one_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(deeplabcut_file, "MIN_NAMED_TRACKS", 1)
    monkeypatch.setattr(deeplabcut_file, "MAX_NAMED_CELLS", 0)
    columns, (note,) = write_table(tmp_path / "a.csv", [[1, 2], [1, 3], [1, 3, 2], [1, 4]])
    assert columns == {"track_1": [1] * 4, "other_1": [2, 0, 2, 4], "other_2": [0, 3, 3, 0]}
    assert "3 shortest tracks" in note
