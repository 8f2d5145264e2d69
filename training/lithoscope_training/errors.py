from lithoscope.errors import LithoscopeError


class TrainingError(LithoscopeError):
    """A recipe, a data set or a checkpoint cannot be used, or the run cannot go on."""


class DataError(TrainingError):
    """Everything that is wrong with a data set, reported together."""

    def __init__(self, problems: list[str]) -> None:
        super().__init__("The data cannot be used:\n" + "\n".join(f"  - {problem}" for problem in problems))
        self.problems = problems
