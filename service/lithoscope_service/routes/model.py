"""What the model is: its card, its prototypes and their pictures, and the phantoms to try it on."""

from collections.abc import Callable
from importlib.resources import files
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Query, Response
from pydantic import BaseModel, Field
from starlette.convertors import IntegerConvertor, register_url_convertor

from lithoscope import InputError
from lithoscope.bundle import manifest as schema
from lithoscope.drawing.generated import PrototypeRenderer
from lithoscope.explain.evidence import image_url
from lithoscope.image.geometry import Box
from lithoscope.result import Descriptors, ModelInfo
from lithoscope.serving import ServedModel
from lithoscope.stones import STONES, find_label
from lithoscope_service.http.admission import ServiceDep, run_job
from lithoscope_service.runtime.service import Service

router = APIRouter(tags=["Model"])

_PRIVATE = {"Cache-Control": "private, no-cache"}  # it may be a patient's image
_SCENES = [*(stone.label for stone in STONES), "mixed", "empty"]
# Not a Literal, since another name is a 404.
Scene = Annotated[
    str, Path(description="A type's label, two types, or no stone.", json_schema_extra={"enum": [*_SCENES]})
]
Number = Annotated[int, Path(description="The prototype's `number` within its class.")]
Rank = Annotated[int, Path(description="The place in the prototype's `neighbours`, from 1.")]
ClassName = Annotated[str, Path(description="A class's label, name or subtype, in any letter case.")]


class ModelCard(ModelInfo):
    device: str = Field(description="The device really in use.", json_schema_extra={"enum": ["cpu", "cuda"]})
    generated: bool = Field(description="Whether the prototypes' pictures are drawn by the model.")
    contrastive: bool = Field(
        description="Whether descriptors contrast two classes, which leaves `perturbations` unused."
    )
    stones: bool = Field(description="Whether its classes are types of stone.")
    classes: list[schema.ClassInfo] = Field(description="The types that it was taught.")
    warnings: list[str] = Field(description="What limits the trust that this model deserves.")
    description: str | None = Field(description="What the images are; null until `lithoscope describe` says.")
    data: dict[str, dict[str, int]] = Field(description="Images by split and class.")
    contributors: schema.Contributors | None = Field(description="Who gave them; null in an older bundle.")
    results: dict[str, schema.SplitResults] = Field(description="What export measured, by split.")
    calibration: schema.Calibration = Field(description="How its probabilities and thresholds were fitted.")
    preprocessing: schema.Preprocessing = Field(description="How a frame becomes tiles.")
    perturbations: schema.Perturbations = Field(description="The changes behind the descriptors.")
    recipe: dict[str, Any] = Field(description="The settings that it was trained with.")
    finder: schema.FinderResults | None = Field(description="How its stone finder did; null if not measured.")
    created: str | None = Field(description="When it was exported, in UTC; null in an older bundle.")
    software: str | None = Field(description="The version of Lithoscope that exported it; null likewise.")
    seed: int = Field(description="The random seed of its training.")


class Neighbour(BaseModel):
    """A place in another training image that is among the nearest to a prototype."""

    label: str = Field(description="That image's class.")
    similarity: float = Field(description="Of that place to the prototype.")
    image_url: str | None = Field(description="Null if export left the source views out.")


class Prototype(BaseModel):
    id: str = Field(examples=["UA-1"], description="Its class's label and its number.")
    label: str = Field(description="The class that it belongs to.")
    number: int = Field(description="Its number within that class.")
    name: str | None = Field(description="What an expert calls it, if one has named it.")
    whole: bool = Field(description="Whether it is a whole stone, and no region of one.")
    image_url: str = Field(
        examples=["/prototypes/UA/1.png?model=0a1b2c3d4e5f"],
        description="The path of its picture, from the service's root.",
    )
    weight: float = Field(
        description="What a unit of similarity adds to its own class's logit, or its share of a mixture."
    )
    descriptors: dict[str, Descriptors] = Field(description="Under `global`, as in a result.")
    source_url: str | None = Field(description="The training tile that it comes from; null if left out.")
    source_box: Box | None = Field(description="Where it lies, in pixels of that picture.")
    samples_url: str | None = Field(description="Null unless it is generated. It takes `truncation`.")
    interpolation_url: str | None = Field(description="Likewise. It needs `to`.")
    neighbours: list[Neighbour] = Field(description="The nearest first; empty if export recorded none.")
    tiles: dict[str, int] | None = Field(
        description="By class, the training tiles whose likeliest source it is. Only a ProtoFlow has them."
    )


class ClassPrototypes(schema.ClassInfo):
    model: ModelInfo = Field(description="The model being served.")
    prototypes: list[Prototype] = Field(description="This class's prototypes.")


class Gallery(BaseModel):
    model: ModelInfo = Field(description="The model being served.")
    neighbours_from_other_groups: bool = Field(
        description="Whether a prototype and its neighbours are known to be of different patients or "
        "specimens. False in an older bundle, and if images came without a group."
    )
    classes: list[ClassPrototypes] = Field(description="Every class, with its prototypes.")


class _ShortInteger(IntegerConvertor):
    regex = "[0-9]{1,9}"  # Starlette's own takes any number of digits, and `int` raises at over 4,300


register_url_convertor("short", _ShortInteger())


async def require_model(
    service: ServiceDep,
    model: Annotated[
        str | None, Query(description="A model's `id`. If another model is served, the request is refused.")
    ] = None,
) -> None:
    if model not in (None, service.model.manifest.id):
        raise InputError("other_model", "The service now has another model than the one that was asked for.")


async def _find_prototype(service: ServiceDep, name: ClassName, number: Number) -> schema.PrototypeInfo:
    label = _find_class(name, service.model.manifest).label
    for prototype in service.model.manifest.prototypes:
        if (prototype.label, prototype.number) == (label, number):
            return prototype
    raise InputError("no_such_prototype", "The class has no prototype of that number.")


PrototypeDep = Annotated[schema.PrototypeInfo, Depends(_find_prototype)]
_PICTURE: dict[str, Any] = {
    "dependencies": [Depends(require_model)],
    "response_class": Response,
    "response_description": "The picture.",
    "responses": {200: {"content": {"image/png": {}}}},
}


# A label may hold a slash, so the longer paths must come first.
@router.get("/prototypes/{name:path}/{number:short}/neighbours/{rank:short}.png", **_PICTURE)
async def neighbour_picture(service: ServiceDep, prototype: PrototypeDep, rank: Rank) -> Response:
    """One of the training patches nearest to a prototype. The nearest has rank 1."""
    neighbours = prototype.neighbours
    return _picture(service, neighbours[rank - 1].picture if 1 <= rank <= len(neighbours) else None)


@router.get("/prototypes/{name:path}/{number:short}/source.png", **_PICTURE)
async def source_picture(service: ServiceDep, prototype: PrototypeDep) -> Response:
    """The whole training tile that a prototype comes from."""
    return _picture(service, prototype.source)


@router.get("/prototypes/{name:path}/{number:short}/samples.png", **_PICTURE)
async def samples_picture(
    service: ServiceDep,
    prototype: PrototypeDep,
    truncation: Annotated[float, Query(ge=0, le=2, description="0 is the mean, and 1 its own spread.")] = 0.7,
    seed: Annotated[int, Query(ge=0, lt=2**32, description="The same seed draws the same samples.")] = 0,
) -> Response:
    """Generated by a ProtoFlow: a prototype's mean, with eight samples around it."""
    index = service.model.manifest.prototypes.index(prototype)
    return await _drawn(service, lambda renderer: renderer.samples(index, truncation, seed))


@router.get("/prototypes/{name:path}/{number:short}/interpolation.png", **_PICTURE)
async def interpolation_picture(
    service: ServiceDep,
    prototype: PrototypeDep,
    to: Annotated[
        str, Query(pattern=r"^.+-[0-9]{1,6}$", description="A prototype's `id`.", examples=["WW-1"])
    ],
) -> Response:
    """Generated by a ProtoFlow: seven even steps from a prototype's mean to another's."""
    name, _, number = to.rpartition("-")
    other = await _find_prototype(service, name, int(number))
    start, end = map(service.model.manifest.prototypes.index, (prototype, other))
    return await _drawn(service, lambda renderer: renderer.interpolation(start, end))


@router.get("/prototypes/{name:path}/{number:short}.png", **_PICTURE)
async def picture(service: ServiceDep, prototype: PrototypeDep) -> Response:
    """A prototype's picture: the place in a training image that it is, or its generated mean."""
    return _picture(service, prototype.picture)


def _picture(service: Service, file: str | None) -> Response:
    if file is None:
        raise InputError("no_such_picture", "The model's bundle does not hold this picture.")
    return Response(service.model.files[file], headers=_PRIVATE, media_type="image/png")


async def _drawn(service: Service, draw: Callable[[PrototypeRenderer], bytes]) -> Response:
    if not (renderer := service.model.renderer):
        raise InputError("no_such_picture", "Only a ProtoFlow model can draw its prototypes.")
    return Response(await run_job(service, lambda: draw(renderer)), headers=_PRIVATE, media_type="image/png")


@router.get("/model")
async def model_card(service: ServiceDep) -> ModelCard:
    """The model card: what it was trained on, what was measured, and its limits."""
    manifest = service.model.manifest
    facts = {name: value for name, value in manifest if name in ModelCard.model_fields}
    return ModelCard(
        **facts,
        device=service.model.device,
        generated=service.model.renderer is not None,
        contrastive=manifest.cues is not None,
        stones=manifest.stones,
    )


@router.get("/prototypes")
async def gallery(service: ServiceDep) -> Gallery:
    """Every class with its prototypes: the reference cases that answers point to."""
    model, contributors = service.model, service.model.manifest.contributors
    return Gallery(
        model=model.info,
        neighbours_from_other_groups=contributors is not None and not contributors.ungrouped,
        classes=[_describe(entry, model) for entry in model.manifest.classes],
    )


@router.get("/prototypes/{name:path}")
async def class_prototypes(service: ServiceDep, name: ClassName) -> ClassPrototypes:
    """One class's prototypes. A class goes by label, name or subtype, in any case."""
    return _describe(_find_class(name, service.model.manifest), service.model)


def _find_class(name: str, manifest: schema.Manifest) -> schema.ClassInfo:
    classes = {entry.label: entry for entry in manifest.classes}
    if (label := find_label(name, classes)) is not None:
        return classes[label]
    labels = ", ".join(classes)
    raise InputError("no_such_class", f"The model has no such class. Its classes are: {labels}.")


def _describe(entry: schema.ClassInfo, model: ServedModel) -> ClassPrototypes:
    prototypes = [
        _describe_prototype(prototype, weight, model)
        for prototype, weight in zip(model.manifest.prototypes, model.prototype_weights, strict=True)
        if prototype.label == entry.label
    ]
    return ClassPrototypes(**dict(entry), model=model.info, prototypes=prototypes)


def _describe_prototype(prototype: schema.PrototypeInfo, weight: float, model: ServedModel) -> Prototype:
    url, drawn = image_url(prototype, model.manifest), model.renderer is not None

    def under(part: str) -> str:
        return url.replace(".png?", f"/{part}.png?")

    return Prototype(
        id=prototype.id,
        label=prototype.label,
        number=prototype.number,
        name=prototype.name,
        whole=bool(prototype.whole),
        image_url=url,
        weight=weight,
        descriptors={"global": prototype.descriptors},
        source_url=prototype.source and under("source"),
        source_box=prototype.source_box,
        samples_url=under("samples") if drawn else None,
        interpolation_url=under("interpolation") if drawn else None,
        neighbours=[
            Neighbour(
                label=near.label,
                similarity=near.similarity,
                image_url=near.picture and under(f"neighbours/{rank}"),
            )
            for rank, near in enumerate(prototype.neighbours, 1)
        ],
        tiles=prototype.tiles,
    )


@router.get("/phantoms/{name}.jpg", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
def phantom(name: Scene) -> Response:
    """A rendered frame, not a real stone."""
    if name not in _SCENES:
        raise InputError("no_such_phantom", f"The phantoms are: {', '.join(_SCENES)}.")
    jpeg = (files("lithoscope") / "samples" / f"{name}.jpg").read_bytes()
    return Response(jpeg, headers={"Cache-Control": "private, max-age=3600"}, media_type="image/jpeg")
