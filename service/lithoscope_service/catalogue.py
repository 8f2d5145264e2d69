"""What the model is: `/model`, and its prototypes under `/prototypes`."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from lithoscope import InputError
from lithoscope.decision import last_layer, model_info
from lithoscope.explanation import image_url
from lithoscope.manifest import Calibration, ClassInfo, Manifest, Perturbations, Preprocessing, SplitResults
from lithoscope.result import Descriptors, ModelInfo
from lithoscope.stones import find_stone
from lithoscope_service.problems import documented
from lithoscope_service.state import Current

router = APIRouter(tags=["Model"])


class ModelCard(ModelInfo):
    device: str = Field(description="The device really in use: cpu or cuda.", examples=["cpu"])
    classes: list[ClassInfo]
    warnings: list[str] = Field(description="What limits the trust that this model deserves.")
    data: dict[str, dict[str, int]] = Field(description="Images by split and class.")
    results: dict[str, SplitResults]
    calibration: Calibration
    preprocessing: Preprocessing
    perturbations: Perturbations
    recipe: dict[str, Any]
    seed: int


class Prototype(BaseModel):
    id: str = Field(examples=["UA-1"])
    label: str
    number: int
    image_url: str = Field(examples=["/prototypes/UA/1.png?model=0a1b2c3d4e5f"])
    weight: float = Field(description="What a unit of similarity adds to its own class's logit.")
    descriptors: dict[str, Descriptors] = Field(description="Under `global`, as in a result.")


class ClassPrototypes(ClassInfo):
    model: ModelInfo
    prototypes: list[Prototype]


class Gallery(BaseModel):
    model: ModelInfo
    classes: list[ClassPrototypes]


@router.get("/model")
async def model_card(service: Current) -> ModelCard:
    """The model card: what it was trained on, what was measured, and its limits."""
    facts = {name: value for name, value in service.engine.manifest if name in ModelCard.model_fields}
    return ModelCard(**facts, device=service.engine.network.device)


@router.get("/prototypes")
async def gallery(service: Current) -> Gallery:
    """Every class with its prototypes: the reference cases that answers point to."""
    manifest = service.engine.manifest
    return Gallery(
        model=model_info(manifest), classes=[_describe(entry, manifest) for entry in manifest.classes]
    )


# A label may hold a slash, so this route must come before the next.
@router.get(
    "/prototypes/{name:path}/{number:int}.png",
    response_class=Response,
    responses={200: {"content": {"image/png": {}}}} | documented(404, 422),
)
async def picture(
    service: Current,
    name: str,
    number: int,
    model: Annotated[str | None, Query(description="Gives a 404 unless this model is being served.")] = None,
) -> Response:
    """A prototype's picture: the place in a training image that it is."""
    bundle = service.engine.bundle
    if model not in (None, bundle.manifest.id):
        raise InputError("other_model", "The link is to another model than the one being served.")
    label = _find_class(name, bundle.manifest).label
    for prototype in bundle.manifest.prototypes:
        if (prototype.label, prototype.number) == (label, number):
            headers = {"Cache-Control": "private, no-cache"}  # it may be a patient's image
            return Response(bundle.files[prototype.picture], headers=headers, media_type="image/png")
    raise InputError("no_such_prototype", "The class has no prototype of that number.")


@router.get("/prototypes/{name:path}", responses=documented(404, 422))
async def class_prototypes(service: Current, name: str) -> ClassPrototypes:
    """One class's prototypes. A class goes by label, name or subtype, in any case."""
    return _describe(_find_class(name, service.engine.manifest), service.engine.manifest)


def _find_class(name: str, manifest: Manifest) -> ClassInfo:
    stone = find_stone(name)
    for entry in manifest.classes:
        if entry.label.casefold() == (stone.label if stone else name).casefold():
            return entry
    labels = ", ".join(entry.label for entry in manifest.classes)
    raise InputError("no_such_class", f"The model has no such class. Its classes are: {labels}.")


def _describe(entry: ClassInfo, manifest: Manifest) -> ClassPrototypes:
    weights = last_layer(manifest)[0][manifest.classes.index(entry)]
    prototypes = [
        Prototype(
            id=prototype.id,
            label=prototype.label,
            number=prototype.number,
            image_url=image_url(prototype, manifest),
            weight=weight,
            descriptors={"global": prototype.descriptors},
        )
        for prototype, weight in zip(manifest.prototypes, weights, strict=True)
        if prototype.label == entry.label
    ]
    return ClassPrototypes(**dict(entry), model=model_info(manifest), prototypes=prototypes)
