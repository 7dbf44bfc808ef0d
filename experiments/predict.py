"""Find poses and postures in an image, a folder of images or a video."""

import sys
from collections.abc import Sequence
from dataclasses import asdict, fields

from jsonargparse import Namespace

import experiments
from datamodules.errors import require
from experiments.command import Outcome, run_verb, verb_parser
from experiments.config import Flat
from experiments.inference.options import Options


def predict(arguments: Namespace, _flags: Flat) -> Outcome:
    require(arguments.output, "--output is empty: give a folder.")
    options = Options(**{field.name: arguments[field.name] for field in fields(Options)})
    from experiments.inference.results import Incomplete

    model = experiments.load(arguments.run, arguments.detector, arguments.device)
    print(model.title, flush=True)
    try:
        results = model.predict(arguments.input, arguments.output, arguments.boxes, **asdict(options))
    except Incomplete as error:
        print(f"Error: {error}", file=sys.stderr)
        return Outcome(error.results.summary, str(error.results), exit_code=1)
    return Outcome(results.summary, str(results))


def main(argv: Sequence[str] | None = None) -> int:
    parser = verb_parser("experiments.predict", __doc__)
    parser.add_argument("--run", required=True, metavar="DIR", help="A finished run's folder.")
    parser.add_argument("--input", required=True, metavar="PATH", help="An image, a folder of images, or a video.")
    parser.add_argument("--output", required=True, metavar="DIR", help="The folder for the results.")
    parser.add_argument("--boxes", metavar="FILE", help="COCO labels or results, with the boxes that a model needs.")
    parser.add_argument("--detector", metavar="DIR", help="Or a YOLO run that finds them. Else it is the whole frame.")
    parser.add_argument("--device", default="auto", help="cpu, cuda, cuda:1 and so on.")
    parser.add_argument("--overwrite", action="store_true", help="Replace the results that are in that folder.")
    parser.add_argument("--tolerant", action="store_true", help="Go on past the damaged places of a video.")
    parser.add_argument("--no-overlay", dest="overlay", action="store_false", help="Draw no overlay.")
    parser.add_class_arguments(Options, skip={"overwrite", "tolerant", "overlay"}, as_group=False, instantiate=False)
    return run_verb(parser, predict, argv)


if __name__ == "__main__":
    sys.exit(main())
