"""Walk the three-phase schedule, keeping a checkpoint after every step and the best projected model."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil
from typing import Any, Literal

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from lithoscope.image.arrays import FloatArray
from lithoscope.io.terminal import console, track
from lithoscope_training.core.device import SINGLE_PROCESS, ProcessGroup
from lithoscope_training.core.family import TrainingJob
from lithoscope_training.core.metrics import balanced_accuracy
from lithoscope_training.core.trainer import Trainer, require_finite, set_rates
from lithoscope_training.families.protopnet.losses import Objective
from lithoscope_training.families.protopnet.network import ProtoPNet
from lithoscope_training.families.protopnet.projection import drop_redundant, project, score_cached
from lithoscope_training.families.protopnet.recipe import ProtoPNetRecipe
from lithoscope_training.families.protopnet.start import start_head
from lithoscope_training.features.source import PLAIN, FeatureSource

_STATISTICS_TILES = 256
Fetch = Callable[[FloatArray, FloatArray, Generator], tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class Step:
    """An epoch, a projection, or the choice at a cycle's end."""

    phase: Literal["features", "projection", "last layer", "selection"]
    cycle: int
    epoch: int = 1
    trains_backbone: bool = False
    rate_factor: float = 1.0

    def __str__(self) -> str:
        epoch = f", epoch {self.epoch}" if self.phase in ("features", "last layer") else ""
        return f"cycle {self.cycle}, {self.phase}{epoch}"


def plan_steps(recipe: ProtoPNetRecipe) -> list[Step]:
    """A flat list, so that a run can resume at any step."""
    schedule, steps = recipe.schedule, []
    warmed = 0  # epochs since the warm-up, by which the rates fall
    for cycle in range(1, schedule.cycles + 1):
        warmup = schedule.warmup_epochs if cycle == 1 or schedule.warmup_every_cycle else 0
        for epoch in range(1, schedule.feature_epochs + 1):
            joint = epoch > warmup
            factor = schedule.decay ** (warmed // schedule.decay_every) if joint else 1.0
            steps.append(Step("features", cycle, epoch, joint and not recipe.backbone.frozen, factor))
            warmed += joint
        steps.append(Step("projection", cycle))
        steps += [Step("last layer", cycle, epoch) for epoch in range(1, schedule.last_layer_epochs + 1)]
        steps.append(Step("selection", cycle))
    return steps


class ProtoPNetTrainer(Trainer[ProtoPNet]):
    _SERVED = True

    def __init__(self, network: ProtoPNet, job: TrainingJob, source: FeatureSource) -> None:
        recipe = self._recipe = job.state.recipe_as(ProtoPNetRecipe)
        head, schedule, tiles = network.head, recipe.schedule, job.tiles
        network.to(memory_format=torch.channels_last)
        self._source = source
        self._epoch_tiles = len(tiles.train)  # it sets the number of batches in an epoch
        self._labels = torch.from_numpy(tiles.labels).to(job.device)
        weights = 1 / torch.bincount(self._labels[tiles.train])
        self._objective = Objective(head, recipe.loss, weights, masked=tiles.preprocessing.finds_stone)
        self._weights = torch.from_numpy(tiles.weights(by_specimen=recipe.loss.equal_specimens)).to(weights)
        self._rates = schedule.backbone_rate, schedule.addon_rate, schedule.prototype_rate
        self._counts: list[int] | None = None  # how many prototypes of each kind must stay
        # view × training tile × prototype, kept while only the last layer changes
        self._scores: Tensor | None = None
        groups: list[dict[str, Any]] = [
            {"params": network.backbone.parameters(), "weight_decay": schedule.weight_decay},
            {"params": nn.ModuleList(head.addons).parameters(), "weight_decay": schedule.weight_decay},
            {"params": [head.prototypes]},
        ]
        last_layer = torch.optim.Adam(head.last.parameters(), schedule.last_layer_rate)
        super().__init__(network, job, features=torch.optim.Adam(groups), last_layer=last_layer)

    def run(self) -> None:
        state = self._state
        phases: dict[str, Callable[[Step, Generator], str]] = {
            "features": self._train_features,
            "projection": self._project,
            "last layer": self._train_last_layer,
            "selection": self._select,
        }
        network = self._recipe.network
        if not state.steps_done and network.start == "regression" and network.addon == "normalised":
            first = self._source.cached(self._processes.shard(self._tiles.train)[:1])[0]
            require_finite({"the features": first.sum()}, self._network, "the start")
            start_head(self._network.head, self._source, self._tiles, self._weights, network)
        elif not state.steps_done and network.standardise:
            features, counted = self._source.cached(
                self._processes.shard(self._tiles.train)[:_STATISTICS_TILES]
            )
            self._network.head.standardise.fit(features[counted])
        self._processes.broadcast(self._network)
        steps = plan_steps(self._recipe)
        for index in range(state.steps_done, len(steps)):
            step = steps[index]
            report = phases[step.phase](step, np.random.default_rng([state.seed, index]))
            self._processes.broadcast(self._network)
            self._end_step(index + 1, f"[{index + 1}/{len(steps)}] {step}: {report}")

    def _end_step(self, steps_done: int, report: str) -> None:
        self.save_last(steps_done)
        console.print(report)

    def _train_features(self, step: Step, rng: Generator) -> str:
        network, source, optimiser = self._network, self._source, self._optimisers["features"]
        self._scores, self._state.origins = None, []
        set_rates(optimiser, self._rates, step.rate_factor)
        if step.trains_backbone:
            source.clear_cache()
        network.head.train()
        network.backbone.train(step.trains_backbone)  # a frozen one keeps its BatchNorm statistics
        fetch = source.live if step.trains_backbone else source.frozen
        losses = []
        for indices in track(self._shuffled(rng, self._processes), str(step).capitalize()):
            features, counted = fetch(indices, source.draw_views(len(indices), rng), rng)
            output = network.head(*self._drop_out(features, counted, rng))
            terms = self._objective.terms(output, self._labels[indices], self._weights[indices])
            losses.append(self.descend(terms | self._mixed_terms(fetch, rng), optimiser, step))
        network.eval()
        return f"loss {np.mean(losses):.3f}"

    def _mixed_terms(self, fetch: Fetch, rng: Generator) -> dict[str, Tensor]:
        """On half a batch of the mixed stones' tiles."""
        mixed = self._processes.shard(self._tiles.mixed)
        if not (len(mixed) and self._recipe.loss.local_weight):
            return {}
        indices = rng.choice(mixed, ceil(self._recipe.schedule.batch_size / 2 / self._processes.world_size))
        output = self._network.head(*self._drop_out(*fetch(indices, np.full(len(indices), PLAIN), rng), rng))
        allowed = torch.from_numpy(self._tiles.types[indices]).to(self._device)
        return {"mixed": self._objective.mixed_term(output, allowed)}

    def _drop_out(self, features: Tensor, counted: Tensor, rng: Generator) -> tuple[Tensor, Tensor]:
        """Hide some channels from a batch, and some cells of each tile, though never all of them."""
        schedule, mean = self._recipe.schedule, self._network.head.standardise.mean
        if share := schedule.channel_dropout:
            factors = torch.from_numpy((rng.random(len(mean)) >= share) / (1 - share)).to(mean)
            features = torch.addcmul(mean * (1 - factors), features, factors)
        if share := schedule.cell_dropout:
            left = counted & torch.from_numpy(rng.random(counted.shape) >= share).to(counted)
            counted = torch.where(left.any(dim=1, keepdim=True), left, counted)
        return features, counted

    def _project(self, step: Step, rng: Generator) -> str:
        self._scores = None
        total = torch.stack([p.sum() for p in self._network.parameters()]).sum()
        require_finite({"the last update": total}, self._network, step)
        head = self._network.head
        origins = project(head, self._source, self._tiles, self._recipe.network, exact=self._SERVED)
        if self._recipe.network.drop_redundant:
            before = head.prototypes, head.last.weight
            origins = drop_redundant(head, origins, self._source, self._tiles, self._counts)
            _replace_parameter(self._optimisers["features"], before[0], head.prototypes)
            _replace_parameter(self._optimisers["last_layer"], before[1], head.last.weight)
        self._state.origins = origins
        return f"{len(origins)} prototypes from {len({origin.digest for origin in origins})} images"

    def _train_last_layer(self, step: Step, rng: Generator) -> str:
        if self._scores is None:
            self._scores = torch.stack(
                [self._score(self._tiles.train, view) for view in self._source.fixed_views]
            )
        losses = []
        for indices in self._shuffled(rng, SINGLE_PROCESS):  # too little work to divide
            views = self._source.draw_views(len(indices), rng).clip(min=PLAIN)
            logits = self._network.head.last(self._scores[views, np.searchsorted(self._tiles.train, indices)])
            terms = self._objective.last_layer_terms(logits, self._labels[indices], self._weights[indices])
            losses.append(self.descend(terms, self._optimisers["last_layer"], step))
        return f"loss {np.mean(losses):.3f}"

    @torch.no_grad()
    def _select(self, step: Step, rng: Generator) -> str:
        val, state = self._tiles.val, self._state
        if not len(val):  # cross-fitting: a choice among cycles would be one more thing to cross-validate
            self.save_best()
            return "the latest cycle is kept"
        logits = self._network.head.last(self._score(val, PLAIN))
        terms = self._objective.last_layer_terms(logits, self._labels[val])
        require_finite(terms, self._network, step)
        accuracy = balanced_accuracy(self._tiles.labels[val], logits.argmax(dim=1).cpu().numpy())
        score = accuracy, -terms["cross-entropy"].item()
        if better := state.best is None or score > state.best:
            state.best = score
            self.save_best()
        return f"balanced accuracy {accuracy:.3f} on validation tiles" + (
            ", the best so far" if better else ""
        )

    def _score(self, indices: FloatArray, view: int) -> Tensor:
        return score_cached(self._network.head, self._source, indices, view)[0]

    def _shuffled(self, rng: Generator, processes: ProcessGroup) -> list[FloatArray]:
        """This process's part of an epoch's batches. They are even: a tiny one would upset BatchNorm."""
        schedule, tiles = self._recipe.schedule, self._tiles.train
        count, usual = (
            min(ceil(n / schedule.batch_size), n // processes.world_size)
            for n in (len(tiles), self._epoch_tiles)
        )
        # A small data set is gone through several times.
        wanted = usual * ceil(schedule.least_batches / usual)
        return [
            batch
            for _ in range(ceil(wanted / count))
            for batch in np.array_split(processes.shard(rng.permutation(tiles)), count)
        ][:wanted]


class RefitTrainer(ProtoPNetTrainer):
    """Trains a head on a part of the tiles, and saves nothing.

    It takes as many steps as the run on all the tiles did, so that its logits grow as large, and keeps as
    many prototypes of each class and scale: `counts`.
    """

    _SERVED = False

    def __init__(
        self,
        network: ProtoPNet,
        job: TrainingJob,
        source: FeatureSource,
        counts: list[int] | None,
        epoch_tiles: int,
    ) -> None:
        super().__init__(network, job, source)
        self._epoch_tiles, self._counts = epoch_tiles, counts

    def _end_step(self, steps_done: int, report: str) -> None:
        pass

    def save_best(self) -> None:
        pass


def _replace_parameter(optimiser: torch.optim.Optimizer, old: Tensor, new: Tensor) -> None:
    optimiser.state.pop(old, None)
    for group in optimiser.param_groups:
        group["params"] = [new if parameter is old else parameter for parameter in group["params"]]
