from collections import Counter

import pytest

from datamodules.errors import UserError
from datamodules.synthetic.anatomy import BUILDS
from experiments import evaluate, fit
from tests.commands import error_of, json_of, quick_flags, read
from tests.test_dataset import ids, load

FIRST, SECOND, THIRD = BUILDS


def species(labels):
    return Counter(labels.species[index].name for index in labels.species_index[labels.usable])


def animals(labels):
    return {(labels.photos[labels.photo_index[at]].id, *labels.boxes[at]) for at in labels.usable}


@pytest.fixture
def mixed(data, edit):
    """Each split has both of the first two species and a third, and the pairs in a photo differ."""

    def deal(content):
        for number, animal in enumerate(content["annotations"]):
            animal["category_id"] = number % 3 + 1
        for category in content["categories"][:2]:
            category["supercategory"] = "Bovidae"

    for split in ("train", "val", "test"):
        edit(split, deal)
    return data


def test_an_unseen_species_is_in_no_photo_of_train_or_val(mixed):
    whole, dataset = load(mixed), load(mixed, test_species=FIRST.upper())
    assert species(dataset.splits["test"]) == {FIRST: species(whole.splits["test"])[FIRST]}
    for name in ("train", "val"):
        labels = read(mixed / f"annotations/{name}.json")
        shown = {animal["image_id"] for animal in labels["annotations"] if animal["category_id"] == 1}
        assert ids(dataset)[name] == ids(whole)[name] - shown
    assert dataset.split_method == f"given splits; trained on the other species, tested on {FIRST.upper()}"


def test_a_family_stands_for_its_species_and_test_follows_train(mixed):
    whole = load(mixed)
    for names in ("bovidae", f"{FIRST}, {SECOND}", [FIRST, SECOND]):
        for name, labels in load(mixed, train_species=names).splits.items():
            assert species(labels) == {kind: species(whole.splits[name])[kind] for kind in (FIRST, SECOND)}


def test_without_a_test_split_the_tested_species_comes_from_val(mixed):
    (mixed / "annotations/test.json").unlink()
    dataset = load(mixed, test_species=SECOND)
    assert ids(dataset)["test"] | ids(dataset)["val"] == ids(load(mixed))["val"]
    assert (set(species(dataset.splits["test"])), ids(dataset)["test"] & ids(dataset)["val"]) == ({SECOND}, set())


def test_more_animals_a_species_add_to_fewer(mixed):
    whole, two, five = (load(mixed, per_species=count) for count in (None, 2, 5))
    assert list(species(five.splits["train"]).values()) == [5, 5, 5]
    assert animals(two.splits["train"]) < animals(five.splits["train"]) < animals(whole.splits["train"])
    assert animals(two.splits["train"]) != animals(load(mixed, per_species=2, split_seed=1).splits["train"])
    assert two.splits["val"].fingerprint == whole.splits["val"].fingerprint
    assert load(mixed, per_species=1000).fingerprint == whole.fingerprint != two.fingerprint


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train_species": FIRST + "s"}, f"data.train_species: .* Did you mean {FIRST}"),
        ({"test_species": "Bovids"}, "Did you mean bovidae"),
        ({"test_species": "yak"}, "no animal of the species yak. It has grazer, prowler, strider"),
        ({"test_species": f"Bovidae,{THIRD}"}, "split has no animal left"),
    ],
)
def test_a_bad_choice_is_explained(mixed, changes, message):
    with pytest.raises(UserError, match=message):
        load(mixed, **changes)


def test_a_few_shot_run_has_the_whole_runs_steps_and_is_scored_on_its_species(mixed, rendered, tmp_path, capsys):
    more = ["--trainer.max_epochs=1", "--trainer.min_epoch_steps=1", "--data.test_species", FIRST]
    whole = json_of(fit.main, quick_flags(mixed, tmp_path / "whole", *more), capsys)
    few = json_of(fit.main, quick_flags(mixed, tmp_path / "few", *more, "--data.per_species=2"), capsys)
    assert (few["data"]["animals"]["train"], few["steps"]) == (4, whole["steps"])
    assert whole["steps"] > 1
    scores = json_of(evaluate.main, ["--run", tmp_path / "few", "--split", "test"], capsys)
    assert (list(scores["per_species"]), scores["AP"]) == ([FIRST], few["metrics"]["test"]["AP"])
    other = ["--run", tmp_path / "few", "--data.root", rendered / "annotations/train.json", "--split", "test"]
    assert len(json_of(evaluate.main, other, capsys)["per_species"]) > 1
    detector = quick_flags(mixed, tmp_path / "yolo", *more, "--config", "pig-keypoints.yaml")
    assert "To test on unseen species" in error_of(fit.main, detector, capsys)
