"""The steps that need torch. A model's phantoms are in the folder `data` beside it."""

import numpy as np
import torch

from gpu.report import Unavailable
from gpu.serving import unseen_frames
from lithoscope.doctor.probe import TOLERANCE, largest_gap, sample_tiles
from lithoscope_training.config.recipes import make_recipe
from lithoscope_training.core.checkpoint import BEST, load_checkpoint, run_folder
from lithoscope_training.core.device import select_device
from lithoscope_training.core.family import family_of
from lithoscope_training.data.dataset import load_dataset
from lithoscope_training.export.bundle import export_bundle
from lithoscope_training.run import fit

SEED = 0


def start_cuda():
    if not torch.cuda.is_available():
        raise Unavailable(
            "torch finds no card" if torch.version.cuda else "this torch was built without CUDA"
        )
    select_device("cuda")
    return f"{torch.cuda.get_device_name()}, with CUDA {torch.version.cuda}"


def train(settings, model, device):
    recipe = make_recipe(settings)
    dataset = load_dataset(model.parent / "data", recipe, SEED)
    fit(dataset, recipe, SEED, run_folder(model), device=select_device(device))
    return f"{len(dataset.samples)} images"


def export(model, device, least_accuracy):
    best = load_checkpoint(run_folder(model) / BEST)
    dataset = load_dataset(model.parent / "data", best.state.recipe, SEED)
    manifest = export_bundle(best, dataset, model, source_views=True, device=device)
    (split, results), *_ = manifest.results.items()
    words = f"balanced accuracy {results.balanced_accuracy:.2f} on {results.images} images ({split})"
    if not results.balanced_accuracy >= least_accuracy:
        raise AssertionError(f"it has not learnt: {words}")
    return words


@torch.no_grad()
def compare(model, device):
    """It shows CUDA's arithmetic beside the CPU's even where ONNX Runtime was built without CUDA."""
    best = load_checkpoint(run_folder(model) / BEST)
    network = family_of(best.state.recipe).load(best)
    frames = unseen_frames(model.parent)[:4]
    tiles = torch.from_numpy(np.stack(sample_tiles(frames, best.state.preprocessing.input_size)))
    expected = [output.numpy() for output in network(tiles)]
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        outputs = network.to(device)(tiles.to(device))
    gap = largest_gap([output.cpu().numpy() for output in outputs], expected)
    if gap > TOLERANCE:
        raise AssertionError(f"the outputs differ by {gap:.1e}")
    return f"outputs within {gap:.0e} of the CPU's"
