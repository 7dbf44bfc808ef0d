"""Score a run on its own or other data, or score any tool's COCO results file against COCO labels."""

import sys
from collections.abc import Sequence
from pathlib import Path

from jsonargparse import Namespace

from datamodules.errors import require
from experiments.command import Outcome, run_verb, verb_parser
from experiments.config import Flat
from experiments.reports.text import describe_scores


def evaluate(arguments: Namespace, flags: Flat) -> Outcome:
    if arguments.run:
        require(
            not (arguments.annotations or arguments.predictions),
            "--run goes without --annotations and --predictions. For other data, pass --data.root.",
        )
        from experiments.runs.scoring import evaluate_run

        # Constants fitted to a cross-validation's held-out fold would flatter its scores.
        split = arguments.split or ("val" if arguments.calibrate and not flags else None)
        evaluation = evaluate_run(
            Path(arguments.run), flags.get("data.root"), split, arguments.skeleton, arguments.detector, arguments.device
        )
    else:
        require(
            arguments.annotations and arguments.predictions and not (flags or arguments.detector),
            "Pass either --run DIR [--data.root PATH] [--detector DIR], or --annotations FILE --predictions FILE.",
        )
        from experiments.runs.results_file import evaluate_file

        evaluation = evaluate_file(
            Path(arguments.annotations), Path(arguments.predictions), arguments.skeleton, arguments.split
        )
    if arguments.calibrate:
        evaluation.calibrate(Path(arguments.calibrate))
    scores = evaluation.scores()
    return Outcome(scores, describe_scores(scores))


def main(argv: Sequence[str] | None = None) -> int:
    parser = verb_parser("experiments.evaluate", __doc__)
    parser.add_argument("--run", metavar="DIR", help="A finished run's folder.")
    parser.add_argument("--data.root", metavar="PATH", help="Other data for it, with the same keypoints.")
    parser.add_argument("--detector", metavar="DIR", help="A YOLO run, whose boxes replace the labelled ones.")
    parser.add_argument(
        "--split",
        choices=["train", "val", "test"],
        help="By default val, or test for a fold or for data.test_species. Other data without splits is scored whole.",
    )
    parser.add_argument("--device", default="auto", help="cpu, cuda, cuda:1 and so on.")
    parser.add_argument("--annotations", metavar="FILE", help="A COCO label file. Its photos are not needed.")
    parser.add_argument("--predictions", metavar="FILE", help="A COCO results file, or a second labelling.")
    parser.add_argument("--skeleton", metavar="NAME", help="A skeleton's name or file. By default found by its names.")
    parser.add_argument("--calibrate", metavar="FILE", help="Write a skeleton with OKS's k fitted to these errors.")
    return run_verb(parser, evaluate, argv)


if __name__ == "__main__":
    sys.exit(main())
