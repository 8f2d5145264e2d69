"""Move each prototype onto the nearest cell of an unaugmented training tile, and drop the redundant ones."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from lithoscope.image.arrays import FloatArray
from lithoscope_training.core.checkpoint import Origin
from lithoscope_training.core.trainer import batches
from lithoscope_training.data.tiles import TileSet
from lithoscope_training.families.protopnet.losses import correlations
from lithoscope_training.families.protopnet.network import PrototypeHead
from lithoscope_training.families.protopnet.recipe import NetworkRecipe
from lithoscope_training.features.source import PLAIN, FeatureSource

_LAST_RESORT = 1e4  # further than any two cells lie apart
_COLOUR_WEIGHT = 0.3
_LIGHTNESS = 0.5  # it depends on the distance from the lamp, so it counts less than a* and b*

Penalty = Callable[[FloatArray], FloatArray]  # from tiles' indices to tile × cell × prototype
_COPY = 0.95  # correlation of two maps; well below what `evaluate` calls a copy, to hold on new images
_LEAST_USE = 0.05  # the share of its class's tiles that a prototype must be the best match of
_TILES = 512  # on which maps are correlated


@torch.no_grad()
def score_cached(
    head: PrototypeHead,
    source: FeatureSource,
    indices: FloatArray,
    view: int = PLAIN,
    penalty: Penalty | None = None,
) -> tuple[Tensor, FloatArray, FloatArray]:
    """Each is tile × prototype: the score, the distance to the nearest cell, and which cell that is.

    A `penalty` is added to the distances, but not to those behind the scores.
    """
    none = torch.empty(0, len(head.owners), device=head.owners.device)  # a process may have no tiles
    found = [(none, none, none.long())]
    for part in batches(source.processes.shard(indices), 32):
        features, counted = source.cached(part, view)
        d = head.distances(head.embed(features))
        reach = d.masked_fill(~counted[..., None], torch.inf)
        if penalty:
            reach += torch.from_numpy(penalty(part)).to(d)
        nearest, cell = reach.min(dim=1)
        found.append((head.scores(d, counted), nearest, cell))
    scores, distances, cells = (
        source.processes.gather_rows(indices, torch.cat(parts)) for parts in zip(*found, strict=True)
    )
    return scores, distances.cpu().numpy(), cells.cpu().numpy()


@torch.no_grad()
def project(
    head: PrototypeHead, source: FeatureSource, tiles: TileSet, recipe: NetworkRecipe, *, exact: bool = True
) -> list[Origin]:
    """With distinct sources, two prototypes share an image or a specimen only if their class has no other.

    A head that will not be served need not be `exact`, and takes its cells from the cache.
    """
    penalty = _reference_penalty(head, source, tiles) if recipe.clean_references else None
    _, distances, cells = score_cached(head, source, tiles.train, penalty=penalty)
    owners, kinds = head.owners.cpu().numpy(), head.kind.cpu().numpy()
    distances[tiles.labels[tiles.train, None] != owners] = np.inf

    samples = [tiles.sources[index][0] for index in tiles.train]
    images, specimens = np.array([s.digest for s in samples]), np.array([s.specimen for s in samples])
    chosen = (
        _choose(distances, kinds, images, specimens) if recipe.distinct_sources else distances.argmin(axis=0)
    )
    chosen_cells = cells[chosen, np.arange(len(owners))]
    z = head.embed(source.exact(tiles.train[chosen]) if exact else source.cached(tiles.train[chosen])[0])
    head.prototypes.copy_(head.at_own_scale(z[torch.arange(len(owners)), torch.from_numpy(chosen_cells)]))
    origins = [
        Origin(digest=images[tile], patch=tiles.sources[tiles.train[tile]][1], cell=cell, number=0)
        for tile, cell in zip(chosen, chosen_cells, strict=True)
    ]
    return numbered(origins, owners.tolist())


def _reference_penalty(head: PrototypeHead, source: FeatureSource, tiles: TileSet) -> Penalty:
    """Against cells that are not clean, or whose colour is unlike that of the prototype's usual matches.

    The cell that lies nearest to a learnt prototype is often a rare one, which no eye would call alike.
    """
    colours = tiles.colours.reshape(len(tiles.labels), -1, 3) * np.array([_LIGHTNESS, 1, 1])
    counted = tiles.cells[tiles.train].reshape(len(tiles.train), -1)
    colours /= np.sqrt(colours[tiles.train][counted].var(axis=0).sum() + 1)
    _, distances, cells = score_cached(head, source, tiles.train)
    whole = head.whole.cpu().numpy()
    own = tiles.labels[tiles.train, None] == head.owners.cpu().numpy()
    # A tile speaks for the prototype of its class that matches it best, and faintly for the others.
    weights = 1e-3 * own
    weights[np.arange(len(own)), np.where(own & ~whole, distances, np.inf).argmin(axis=1)] = 1
    usual = np.einsum("np,npc->pc", weights / weights.sum(axis=0), colours[tiles.train[:, None], cells])

    def penalty(indices: FloatArray) -> FloatArray:
        unclean = ~tiles.clean[indices].reshape(len(indices), -1, 1)
        gaps = np.square(colours[indices, :, None] - usual).sum(axis=-1)
        unclean = np.where(whole, ~tiles.intact[indices, None, None], unclean)
        return np.asarray(_LAST_RESORT * unclean + _COLOUR_WEIGHT * gaps * ~whole)

    return penalty


def numbered(origins: list[Origin], owners: list[int]) -> list[Origin]:
    """From 1, within each class."""
    return [
        origin.model_copy(update={"number": owners[: p + 1].count(owners[p])})
        for p, origin in enumerate(origins)
    ]


def _choose(
    distances: FloatArray, kinds: FloatArray, images: FloatArray, specimens: FloatArray
) -> FloatArray:
    """A tile for each prototype. The prototype that lies nearest to a tile chooses first."""
    chosen = np.full(len(kinds), -1)
    for p in np.argsort(distances.min(axis=0), kind="stable"):
        taken = chosen[(kinds == kinds[p]) & (chosen >= 0)]
        own = np.isfinite(distances[:, p])
        free = own & ~np.isin(images, images[taken])
        fresh, clean = ~np.isin(specimens, specimens[taken]), distances[:, p] < _LAST_RESORT
        best = next(m for m in (free & clean & fresh, free & clean, free & fresh, free, own) if m.any())
        chosen[p] = np.where(best, distances[:, p], np.inf).argmin()
    return chosen


@torch.no_grad()
def drop_redundant(
    head: PrototypeHead,
    origins: list[Origin],
    source: FeatureSource,
    tiles: TileSet,
    counts: Sequence[int] | None = None,
) -> list[Origin]:
    """A prototype goes if it nearly copies another, shares a sibling's specimen, or is seldom the best match.

    Gives the origins of the prototypes that stay. `counts` fixes how many those are for each of
    `head.kinds()`.
    """
    scores, labels = score_cached(head, source, tiles.train)[0].cpu(), tiles.labels[tiles.train]
    alike = _correlate_maps(head, source, tiles)
    kept: list[int] = []
    specimen_of = {sample.digest: sample.specimen for sample, _ in tiles.sources}
    specimens = np.array([specimen_of[origin.digest] for origin in origins])
    for kind, members in enumerate(head.kinds()):
        k, others = int(head.owners[members[0]]), [*kept, *range(members[-1] + 1, len(origins))]
        while len(members) > (counts[kind] if counts else 1):
            rows = alike[members][:, members + others]
            least, redundant = least_needed(scores[labels == k][:, members], rows, specimens[members])
            if not (redundant or counts):
                break
            # The sibling that is most like it takes over its weights.
            heir = members[rows[least, : len(members)].argmax()]
            head.last.weight[:, heir] += head.last.weight[:, members[least]]
            del members[least]
        kept += members
    head.keep(kept)
    return numbered([origins[p] for p in kept], head.owners.tolist())


def least_needed(scores: Tensor, alike: Tensor, specimens: FloatArray) -> tuple[int, bool]:
    """Of one class's M prototypes, and whether the class can do without it.

    `scores` is tiles × M. `alike` has their maps' correlations with each other, with −1 on the diagonal, and
    then with the other classes' prototypes.
    """
    use = torch.bincount(scores.argmax(dim=1), minlength=len(alike)) / len(scores)
    copies = (alike.amax(dim=1) >= _COPY).nonzero()[:, 0].tolist()
    repeats = [p for p, specimen in enumerate(specimens) if (specimens == specimen).sum() > 1]
    if copies or repeats:
        return min(copies or repeats, key=lambda p: use[p].item()), True
    return int(use.argmin()), bool(use.min() < _LEAST_USE)


def _correlate_maps(head: PrototypeHead, source: FeatureSource, tiles: TileSet) -> Tensor:
    indices = tiles.train[:: 1 + len(tiles.train) // _TILES]
    counted = torch.from_numpy(tiles.cells[indices]).flatten(1)
    maps = [torch.empty(0, counted.shape[1], len(head.owners))]  # a process may have no tiles
    maps += [head(*source.cached(part)).maps.cpu() for part in batches(source.processes.shard(indices), 32)]
    return correlations(source.processes.gather_rows(indices, torch.cat(maps))[counted]).fill_diagonal_(-1)
