"""Everything that shapes a ProtoPNet run. The defaults are the `paper` recipe; others override them."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from lithoscope_training.config.recipes import (
    AugmentationRecipe,
    BackboneRecipe,
    Base,
    BaseRecipe,
    Count,
    ExportRecipe,
    Name,
    Positive,
    Rate,
    Section,
    Share,
)


class NetworkRecipe(Section):
    input_size: Annotated[int, Field(ge=32)] = 224
    cell_size: Annotated[int, Field(ge=4)] = 32
    isolated_cells: bool = False
    addon: Annotated[Literal["sigmoid", "normalised"], Name] = "sigmoid"
    dimensions: Positive = 128
    prototypes_per_class: Positive = 3
    whole_prototypes: Count = 0
    start: Annotated[Literal["random", "regression"], Name] = "random"
    regression_penalty: Annotated[float, Field(gt=0)] = 0.03
    appearance_weight: Rate = 0.3
    pooled_cells: Positive = 1
    epsilon: Annotated[float, Field(gt=0, lt=1)] = 0.01
    class_weight: Annotated[float, Field(gt=0)] | None = None
    cross_class_weight: float = -0.5
    bias: bool = False
    standardise: bool = False
    distinct_sources: bool = True
    clean_references: bool = False
    drop_redundant: bool = False

    @property
    def counts(self) -> list[int]:
        """A class's prototypes at each scale. Only isolated cells need the whole tile beside them."""
        whole = [self.whole_prototypes] if self.whole_prototypes and self.isolated_cells else []
        return [self.prototypes_per_class, *whole]


class LossRecipe(Section):
    name: Annotated[Literal["ce", "protopnet", "cic", "ppic"], Name] = "cic"
    icnn: Annotated[Literal["released", "printed"], Name] = "released"
    neighbours: Annotated[int, Field(ge=2)] | None = None
    icnn_weight: Rate = 1.0
    cluster_weight: Rate = 0.8
    separation_weight: Rate = 0.08
    l1_weight: Rate = 1e-4
    margin: Rate = 0.0
    margin_weight: Rate = 1.0
    correlation_weight: Rate = 0.0
    local_weight: Rate = 0.0
    equal_specimens: bool = False


class ScheduleRecipe(Section):
    cycles: Positive = 3
    feature_epochs: Count = 10
    warmup_epochs: Count = 5
    warmup_every_cycle: bool = False
    last_layer_epochs: Count = 20
    batch_size: Positive = 80
    least_batches: Positive = 1
    backbone_rate: Rate = 1e-4
    addon_rate: Rate = 3e-3
    prototype_rate: Rate = 3e-3
    last_layer_rate: Rate = 1e-4
    weight_decay: Rate = 1e-3
    channel_dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    cell_dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    decay_every: Positive = 5
    decay: Share = 0.1


class ProtoPNetRecipe(BaseRecipe):
    family: Literal["protopnet"] = "protopnet"
    base: Base = "paper"
    backbone: BackboneRecipe = BackboneRecipe()
    network: NetworkRecipe = NetworkRecipe()
    loss: LossRecipe = LossRecipe()
    schedule: ScheduleRecipe = ScheduleRecipe()
    augmentation: AugmentationRecipe = AugmentationRecipe()
    export: ExportRecipe = ExportRecipe()

    @property
    def cell_size(self) -> int:
        """A cell cannot be finer than the stride of the deepest stage."""
        return max(self.network.cell_size, 2 << max(self.backbone.stages))

    @property
    def grid(self) -> int:
        return self.network.input_size // self.cell_size

    @property
    def two_scales(self) -> bool:
        return len(self.network.counts) > 1

    @property
    def least_images(self) -> int:
        """One for each prototype, unless a class may keep fewer."""
        most = max(self.network.counts)
        return min(most, NetworkRecipe().prototypes_per_class) if self.network.drop_redundant else most

    @property
    def cross_fits(self) -> bool:
        """Training a head again is cheap only where all its features are cached."""
        cached = self.backbone.frozen and (self.augmentation.views > 0 or not self.augmentation.probability)
        return cached and self.data.folds > 1

    @model_validator(mode="after")
    def _check_grid(self) -> Self:
        if self.network.input_size % self.cell_size:
            raise ValueError(f"network.input_size must be a multiple of the cell size, {self.cell_size}")
        return self


RECIPE = ProtoPNetRecipe
