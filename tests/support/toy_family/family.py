import numpy as np
import torch
from torch import nn

from lithoscope.bundle.folder import GRAPH
from lithoscope.bundle.session import Network
from lithoscope.drawing.canvas import to_png
from lithoscope_training.core.family import ExportedModel, Family, PrototypeNetwork, prototype_info
from lithoscope_training.core.trainer import Trainer
from lithoscope_training.export.graph import check_agreement, tiles_to_onnx
from support.toy_family.recipe import GRID
from support.toy_family.serving import ToyHead

GAIN = 10.0


class ToyNetwork(PrototypeNetwork):
    def __init__(self, classes):
        super().__init__()
        self.colours = nn.Parameter(torch.full((classes, 3), 0.5))

    def forward(self, pixels):
        cells = nn.functional.avg_pool2d(pixels.permute(0, 3, 1, 2) / 255, pixels.shape[1] // GRID)
        similarity = (-(cells[:, None] - self.colours[..., None, None]).square().sum(dim=2)).exp()
        return similarity, cells


class ToyFamily(Family):
    def build(self, state):
        return ToyNetwork(len(state.classes))

    def train(self, network, job):
        schedule, optimiser = job.state.recipe.schedule, torch.optim.Adam([network.colours], 0.02)
        trainer = Trainer(network, job, colours=optimiser)
        for step in range(job.state.steps_done, schedule.steps):
            batch = np.random.default_rng([job.state.seed, step]).choice(job.tiles.train, schedule.batch_size)
            scores = network(torch.from_numpy(job.tiles.pixels.read(batch)))[0].amax(dim=(2, 3))
            loss = nn.functional.cross_entropy(GAIN * scores, torch.from_numpy(job.tiles.labels[batch]))
            trainer.descend({"cross-entropy": loss}, optimiser, f"step {step}")
            trainer.save_last(step + 1, best=step + 1 == schedule.steps)

    def export(self, checkpoint, dataset, *, source_views):
        state, network = checkpoint.state, self.load(checkpoint)
        size, colours = state.preprocessing.input_size, (255 * network.colours).clamp(0, 255).byte().numpy()
        swatches = [np.full((size, size, 3), colour) for colour in colours]
        prototypes = [prototype_info(state, owner, 1) for owner in range(len(colours))]
        files = {info.picture: to_png(swatch) for info, swatch in zip(prototypes, swatches, strict=True)}
        files[GRAPH] = tiles_to_onnx(network, size)
        check_agreement(network, Network(files[GRAPH], "cpu"), swatches)
        recipe = state.recipe.model_dump(mode="json")
        return ExportedModel(files, ToyHead(gain=GAIN), prototypes, state.preprocessing, recipe)


FAMILY = ToyFamily()
