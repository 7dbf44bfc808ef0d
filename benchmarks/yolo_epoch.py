"""`yolo-parity` for a few epochs, which shows the speed but not yet the accuracy."""

from argparse import Namespace
from typing import Any

from benchmarks import yolo_parity

EPOCHS = 3


def measure(arguments: Namespace) -> dict[str, Any]:
    return yolo_parity.measure(Namespace(data=arguments.data, epochs=arguments.epochs or EPOCHS))
