"""What every input is to a prediction."""

from collections.abc import Generator

from experiments.inference.poses import Frame


class Source:
    """Frames in order. Damage does not raise: it is listed in `problems`.

    Attributes:
        step: The usual seconds between the frames that it gives. None for images that are no sequence.
        expected: About how many it gives, where that is known.
        end: The time at which its last frame ends, once it has been read.
    """

    def __init__(self) -> None:
        self.step: float | None = None
        self.expected: int | None = None
        self.end: float | None = None
        self.problems: list[str] = []
        self.notes: list[str] = []

    def __iter__(self) -> Generator[Frame, None, None]:
        raise NotImplementedError

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
