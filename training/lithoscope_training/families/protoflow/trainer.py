"""Train the flow and its Gaussian mixtures together, keeping a checkpoint after every round."""

from math import ceil, cos, pi

import cv2
import numpy as np
import torch
from numpy.random import Generator
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional

from lithoscope.image.arrays import FloatArray, Pixels
from lithoscope.io.terminal import console, track
from lithoscope_training.core.family import TrainingJob
from lithoscope_training.core.metrics import balanced_accuracy, equal_weights
from lithoscope_training.core.trainer import Trainer, batches, require_finite, set_rates
from lithoscope_training.families.protoflow.network import ProtoFlow
from lithoscope_training.families.protoflow.recipe import FlowAugmentationRecipe, FlowLossRecipe, FlowRecipe
from lithoscope_training.features.augmentation import relight

_WARMUP_BATCHES = 50
_START_TILES = 200  # of each class
_BATCH = 128


class FlowTrainer(Trainer[ProtoFlow]):
    def __init__(self, network: ProtoFlow, job: TrainingJob) -> None:
        self._recipe = job.state.recipe_as(FlowRecipe)
        gaussians, schedule = network.mixtures, self._recipe.schedule
        self._rates = schedule.flow_rate, schedule.mean_rate, schedule.deviation_rate
        groups = (
            list(network.flow.parameters()),
            [gaussians.means, gaussians.shares],
            [gaussians.log_deviations],
        )
        self._optimiser = torch.optim.Adam([{"params": group} for group in groups], fused=True)
        super().__init__(network, job, flow=self._optimiser)

    def run(self) -> None:
        """The last round's model is kept, since the rates fall to nothing only then."""
        state, rounds = self._state, self._recipe.schedule.rounds
        if not state.steps_done:
            self._start(np.random.default_rng(state.seed))
        self._processes.broadcast(self._network)
        for index in range(state.steps_done, rounds):
            loss = self._train(index, np.random.default_rng([state.seed, index, self._processes.rank]))
            accuracy, bits = self._validate(index)
            self.save_last(index + 1, best=index + 1 == rounds)
            console.print(
                f"[{index + 1}/{rounds}] loss {loss:.3f}; on validation tiles, "
                f"balanced accuracy {accuracy:.3f} and {bits:.2f} bits per dimension"
            )

    @torch.no_grad()
    def _start(self, rng: Generator) -> None:
        network, tiles = self._network, self._tiles
        total = sum(tiles.pixels.read(part).sum(axis=0) for part in batches(tiles.train, _BATCH))
        network.mean_tile.copy_(torch.tensor(total / len(tiles.train)).round())
        network.flow(self._values(tiles.pixels.read(rng.permutation(tiles.train)[: 2 * _BATCH])), fit=True)
        for label in range(len(self._state.classes)):
            own = rng.permutation(tiles.train[tiles.labels[tiles.train] == label])[:_START_TILES]
            network.mixtures.start(label, network.flow(self._values(tiles.pixels.read(own))).z)

    def _train(self, index: int, rng: Generator) -> float:
        network, schedule, optimiser = self._network.train(), self._recipe.schedule, self._optimiser
        torch.manual_seed(rng.integers(2**63))
        size, train = ceil(schedule.batch_size / self._processes.world_size), self._tiles.train
        drawn = rng.choice(train, (schedule.batches, size), p=equal_weights(self._tiles.labels[train]))
        losses = []
        for step, indices in enumerate(track(drawn, f"Round {index + 1}"), index * schedule.batches):
            progress = step / (schedule.rounds * schedule.batches)
            factor = min(1, (step + 1) / _WARMUP_BATCHES) * (1 + cos(pi * progress)) / 2
            set_rates(optimiser, self._rates, factor)
            labels = torch.from_numpy(self._tiles.labels[indices]).to(self._device)
            terms = loss_terms(network, self._views(indices, rng), labels, self._recipe.loss, progress, rng)
            losses.append(self.descend(terms, optimiser, f"round {index + 1}", max_norm=1.0))
        network.eval()
        return float(np.mean(losses))

    def _views(self, indices: FloatArray, rng: Generator) -> Tensor:
        loss, changes, tiles = self._recipe.loss, self._recipe.augmentation, self._tiles.pixels.read(indices)
        twice = ceil(loss.consistency_share * len(tiles)) if loss.consistency_weight else 0
        first = [augment_view(tile, rng, changes, changes.probability) for tile in tiles]
        second = [augment_view(tile, rng, changes, 1) for tile in tiles[:twice]]
        return self._values(np.stack(first + second), fresh_noise=True)

    @torch.no_grad()
    def _validate(self, index: int) -> tuple[float, float]:
        network, tiles = self._network, self._tiles
        predicted, costs = [], []
        for part in batches(tiles.val, _BATCH):
            similarity, *_, bits, _ = network(torch.from_numpy(tiles.pixels.read(part)).to(self._device))
            densities = network.scale * similarity.unflatten(1, network.mixtures.shares.shape)
            predicted += densities.logsumexp(dim=2).argmax(dim=1).tolist()
            costs.append(bits)
        cost = torch.cat(costs).mean()
        require_finite({"the validation likelihood": cost}, network, f"round {index + 1}")
        return balanced_accuracy(tiles.labels[tiles.val], np.array(predicted)), cost.item()

    def _values(self, pixels: Pixels, *, fresh_noise: bool = False) -> Tensor:
        return self._network.values(torch.from_numpy(pixels).to(self._device), fresh_noise=fresh_noise)


def augment_view(tile: Pixels, rng: Generator, recipe: FlowAugmentationRecipe, probability: float) -> Pixels:
    """A flow would learn any blur or black border as real.

    Turns, flips and shifts by whole pixels lose nothing. Rotation and scaling blur a little.
    """
    if recipe.turns:
        tile = np.ascontiguousarray(np.rot90(tile, int(rng.integers(4)))[:: rng.choice([-1, 1])])
    if rng.random() >= probability:
        return tile
    size, (turn, zoom, *shift) = len(tile), rng.uniform(-1, 1, 4)
    matrix = cv2.getRotationMatrix2D([(size - 1) / 2] * 2, recipe.rotation * turn, 1 + recipe.scale * zoom)
    matrix[:, 2] += np.rint(recipe.shift * size * np.array(shift))
    tile = cv2.warpAffine(tile, matrix, (size, size), borderMode=cv2.BORDER_REFLECT)
    return relight(tile, rng, recipe.lighting) if recipe.lighting else tile


def loss_terms(
    network: ProtoFlow,
    values: Tensor,
    labels: Tensor,
    recipe: FlowLossRecipe,
    progress: float,
    rng: Generator,
) -> dict[str, Tensor]:
    """Cross-entropy + λ_CR · consistency + λ_DIV · diversity (the poster's Eq. 4), and two terms more.

    `values` holds a view of each labelled tile, and then a second view of the first few.
    Likelihoods are in bits per dimension. `progress` goes from 0 to 1 over the run.
    """
    count, gaussians = len(labels), network.mixtures
    z, log_det, _ = network.flow(values)
    by_class = gaussians.by_class(gaussians(z))
    bits = network.bits(by_class + log_det[:, None])
    # Left to the likelihood, a prototype that wins no tile learns nothing from the images.
    # This term moves no picture's z: it only makes each prototype fit an even share of its class.
    own = gaussians(z[:count].detach())[torch.arange(count), labels]
    shared = torch.from_numpy(assign_evenly(own.detach().cpu().numpy(), labels.cpu().numpy(), rng)).to(
        z.device
    )
    terms = {
        "cross-entropy": functional.cross_entropy(by_class[:count] / network.scale, labels),
        "likelihood": recipe.likelihood_weight * _mean_at(bits[:count], labels),
        "diversity": recipe.diversity_weight * gaussians.diversity(),
        "sharing": recipe.sharing_weight * _mean_at(network.bits(own), shared),
    }
    if second := len(values) - count:
        ramp = min(1.0, progress / recipe.consistency_ramp) if recipe.consistency_ramp else 1.0
        predicted = by_class[:second].argmax(dim=1)
        terms["consistency"] = ramp * recipe.consistency_weight * _mean_at(bits[count:], predicted)
    return terms


def assign_evenly(densities: FloatArray, labels: FloatArray, rng: Generator) -> FloatArray:
    """A prototype for each tile, from N × K log-densities: the likeliest choice that is even."""
    chosen = np.empty(len(labels), np.int64)
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        places = np.resize(rng.permutation(densities.shape[1]), len(rows))
        # A value that is not finite is reported by the trainer, with its cause.
        chosen[rows] = places[linear_sum_assignment(np.nan_to_num(densities[rows][:, places]), True)[1]]
    return chosen


def _mean_at(values: Tensor, columns: Tensor) -> Tensor:
    return values.gather(1, columns[:, None]).mean()
