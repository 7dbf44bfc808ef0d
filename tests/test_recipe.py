from experiments import sweep
from experiments.config import resolve
from tests.commands import in_this_process, records


def test_the_table_has_each_rows_time_and_its_difference_from_the_papers_recipe(tmp_path):
    flags = ["--scale=demo", "--data.rendered_photos=10", "--data.batch_size=4", "--trainer.min_epoch_steps=1"]
    with in_this_process():
        assert sweep.main(["recipe", *flags, f"--output={tmp_path}"]) == 0
    reference, *others = rows = records(tmp_path, "recipe")
    assert (reference["row"], reference["difference"], len(others)) == ("Dynamic prompts", "", 3)
    assert all(row["difference"] for row in others)
    assert all(float(row["training_seconds"]) > 0 for row in rows)


def test_on_small_data_a_tuned_epoch_has_as_many_samples_as_the_papers():
    plain, tuned = (resolve(["ablation", *more], {"scale": "cpu"}) for more in ([], ["tuned"]))
    assert (
        tuned.trainer.min_epoch_steps * tuned.data.batch_size == plain.trainer.min_epoch_steps * plain.data.batch_size
    )
