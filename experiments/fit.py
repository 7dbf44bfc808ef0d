"""Train a model into a run folder, then score its best checkpoint. Run again, it resumes."""

import sys
from collections.abc import Sequence
from pathlib import Path

from jsonargparse import Namespace

from experiments.command import Outcome, run_verb, verb_parser
from experiments.config import Flat, add_settings, resolve
from experiments.reports.text import describe_result


def fit(arguments: Namespace, flags: Flat) -> Outcome:
    settings = resolve(arguments.configs or [], flags)
    # Torch and Lightning take seconds to import, which `--help` and a mistyped setting should not wait for.
    from experiments.runs import launch, training
    from experiments.runs.folder import RunFolder
    from experiments.runs.run import plan_run

    run = plan_run(settings, RunFolder(Path(arguments.output)) if arguments.output else None)
    training.train(run, needs_model=True)
    if not launch.is_first_process():
        sys.exit(0)
    result = run.folder.read_result()
    return Outcome(result | {"run": str(run.folder.path)}, describe_result(result, run.folder))


def main(argv: Sequence[str] | None = None) -> int:
    parser = verb_parser("experiments.fit", __doc__)
    parser.add_argument(
        "--config",
        dest="configs",
        action="append",
        metavar="FILE",
        help="A YAML file or a shipped config's name; repeatable. Later wins: the first, the scale, the others, flags.",
    )
    parser.add_argument("--output", metavar="DIR", help="The run folder. By default results/DATA-SCALE/runs/IDENTITY.")
    add_settings(parser)
    return run_verb(parser, fit, argv)


if __name__ == "__main__":
    sys.exit(main())
