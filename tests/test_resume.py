import resource
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch

from experiments import evaluate, fit
from experiments.runs import recorder
from tests.commands import error_of, finish, quick_flags, read, start, wait_until


def assert_ends_as(unbroken, flags, output):
    assert not (output / "result.json").exists()
    for checkpoint in output.glob("checkpoints/*.ckpt"):
        assert torch.load(checkpoint, weights_only=True)["global_step"] % 8 == 0
    assert fit.main(flags) == 0
    weights = [torch.load(run / "checkpoints/best.ckpt", weights_only=True)["state_dict"] for run in (output, unbroken)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert read(output / "result.json")["metrics"] == read(unbroken / "result.json")["metrics"]
    assert timeless(output) == timeless(unbroken)


def timeless(run):
    rows = [line.split(",") for line in (run / "metrics.csv").read_text().splitlines()]
    return [row[:2] + row[3:] for row in rows]


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGKILL, -9), (signal.SIGTERM, 143), (signal.SIGINT, 130)])
def test_a_stopped_run_resumes_exactly(finished_run, rendered, tmp_path, capsys, stop, code):
    flags = quick_flags(rendered, tmp_path)
    process = start("fit", *flags)
    wait_until((tmp_path / "checkpoints/last.ckpt").exists, process)
    process.send_signal(stop)
    returned, _, err = finish(process)
    assert (returned, "Traceback" in err) == (code, False), err
    assert "not a finished run" in error_of(evaluate.main, ["--run", tmp_path], capsys)
    assert_ends_as(finished_run, flags, tmp_path)
    assert "Resuming from step" in capsys.readouterr().out


class Killed(BaseException):
    pass


@contextmanager
def dying_in_write(monkeypatch, name, nth):
    replace, seen = Path.replace, []

    def die(source, target):
        seen.append(Path(target).name)
        if seen.count(name) == nth:
            raise Killed
        return replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", die)
        with pytest.raises(Killed):
            yield


WRITES = [("config.yaml", 1), ("last.ckpt", 1), ("best.ckpt", 2), ("metrics.csv", 3), ("last.ckpt", 4)]


@pytest.mark.parametrize(("name", "nth"), [*WRITES, ("predictions-test.json", 1), ("result.json", 1)])
def test_a_run_that_dies_in_any_write_resumes_exactly(finished_run, rendered, tmp_path, monkeypatch, name, nth):
    with dying_in_write(monkeypatch, name, nth):
        fit.main(quick_flags(rendered, tmp_path))
    # Workers must not change the samples either.
    assert_ends_as(finished_run, quick_flags(rendered, tmp_path, "--data.workers", nth % 2), tmp_path)


def test_a_run_resumed_between_validations_keeps_their_rhythm(rendered, tmp_path, monkeypatch):
    flags = {name: quick_flags(rendered, tmp_path / name, "--trainer.check_val_every_n_epoch", 3) for name in "ab"}
    assert fit.main(flags["a"]) == 0
    monkeypatch.setattr(recorder, "SAVE_EVERY_SECONDS", 0)
    with dying_in_write(monkeypatch, "metrics.csv", 3):
        fit.main(flags["b"])
    assert_ends_as(tmp_path / "a", flags["b"], tmp_path / "b")
    assert [bool(row[-1]) for row in timeless(tmp_path / "b")[1:]] == [False, False, True, True]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux, to limit a running process")
def test_a_full_disk_keeps_the_last_checkpoint(finished_run, rendered, tmp_path):
    flags = quick_flags(rendered, tmp_path)
    process = start("fit", *flags)
    last = tmp_path / "checkpoints/last.ckpt"
    wait_until(last.exists, process)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (last.stat().st_size // 2,) * 2)
    code, _, err = finish(process)
    assert (code, "could not be written" in err, "Traceback" in err) == (1, True, False), err
    assert sorted(file.name for file in last.parent.iterdir()) == ["best.ckpt", "last.ckpt"]
    assert_ends_as(finished_run, flags, tmp_path)
