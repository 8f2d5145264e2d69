"""Stop a run whose numbers have broken, and say where."""

from torch import Tensor, nn

from lithoscope_training.errors import TrainingError


def require_finite(terms: dict[str, Tensor], network: nn.Module, step: object) -> None:
    broken = [name for name, value in terms.items() if not value.isfinite()]
    if not broken:
        return
    weights = [name for name, value in network.named_parameters() if not value.isfinite().all()]
    cause = f"the weights {weights[0]} are not finite" if weights else "the network's values overflowed"
    raise TrainingError(
        f"Training stopped at {step}: {' and '.join(broken)} turned NaN or infinite, because {cause}. "
        "Lower the recipe's learning rates, and check any weights that it starts from."
    )
