import pytest

from experiments import sweep
from tests.commands import in_this_process, read, records, sweep_flags


def test_each_model_is_compared_with_the_bare_tower_on_as_many_animals(rendered, tmp_path):
    with in_this_process():
        assert (
            sweep.main(["few-shot", *sweep_flags(rendered, tmp_path, "--data.batch_size=16", "--data.image_size=32")])
            == 0
        )
    rows = {row["row"]: row for row in records(tmp_path, "few-shot")}
    assert len(rows) == 16
    for count in ("10", "30", "100", "all"):
        bare = rows[f"CLIP without prompts, animals={count}"]
        assert not bare["difference"]
        for model in ("ResNet-50", "CLAMP", "Dynamic prompts"):
            row = rows[f"{model}, animals={count}"]
            assert float(row["difference"]) == pytest.approx(float(row["AP"]) - float(bare["AP"]))
    results = [read(file) for file in tmp_path.glob("runs/*/result.json")]
    assert len({result["steps"] for result in results}) == 1
    assert len({result["data"]["animals"]["train"] for result in results}) > 1
    assert (tmp_path / "tables/few-shot.png").stat().st_size
