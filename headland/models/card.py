"""The fields of a model's STAC MLM card that Headland acts on."""

import codecs
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import AliasPath, BaseModel, BeforeValidator, Field, ValidationError, model_validator

from headland.errors import InputError

CARD_FORMAT = 1
_TOO_DARK = 0.026  # As bright as 8-bit imagery gets at the usual scale of 0.0001.


def _property(name: str, *deeper: str | int) -> AliasPath:
    return AliasPath("properties", name, *deeper)


def _band_name(band: object) -> object:
    return band.get("name") if isinstance(band, dict) else band


BandName = Annotated[str, BeforeValidator(_band_name)]


class FamiliarSpectra(BaseModel, frozen=True):
    """An observation farther than `radius` from every centre is unlike the training data."""

    bands: list[str]
    centres: list[list[float]] = Field(min_length=1, max_length=1024)
    radius: float

    def count_strange(self, reflectance: np.ndarray, bands: list[str]) -> int:
        spectra = reflectance[[bands.index(band) for band in self.bands]].T
        if spectra.max() < _TOO_DARK:  # Water is near a centre, but no whole block is this black.
            return len(spectra)
        squares = ((spectra[:, None] - np.array(self.centres, np.float32)) ** 2).sum(axis=2)
        return int((squares.min(axis=1) > self.radius**2).sum())


class Card(BaseModel, frozen=True):
    format_version: int = Field(validation_alias=_property("headland:format_version"))
    kind: Literal["series"] = Field(validation_alias=_property("headland:kind"))
    name: str = Field(validation_alias=_property("mlm:name"))
    meaning: str = Field(validation_alias=_property("headland:meaning"))
    bands: list[BandName] = Field(validation_alias=_property("mlm:input", 0, "bands"))
    optional_bands: list[str] = Field([], validation_alias=_property("headland:optional_bands"))
    familiar: FamiliarSpectra | None = Field(
        None, validation_alias=_property("headland:familiar_spectra")
    )
    encoder: str = Field(validation_alias=AliasPath("assets", "encoder", "href"))
    head: str = Field(validation_alias=AliasPath("assets", "head", "href"))

    @property
    def required_bands(self) -> list[str]:
        return [band for band in self.bands if band not in self.optional_bands]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.format_version > CARD_FORMAT:
            raise ValueError(f"its format, {self.format_version}, needs a newer Headland")
        if twice := [band for band in self.bands if self.bands.count(band) > 1]:
            raise ValueError(f"it lists the band {twice[0]} twice")
        # The log describes every look by these three.
        needed = {"green", "red", "nir", *(self.familiar.bands if self.familiar else ())}
        if missing := sorted(needed - set(self.required_bands)):
            raise ValueError(f"its required bands must include {', '.join(missing)}")
        if self.familiar and {len(c) for c in self.familiar.centres} != {len(self.familiar.bands)}:
            raise ValueError("each familiar spectrum needs one number for each band")
        return self


def parse_card(text: bytes, origin: str) -> Card:
    try:
        return Card.model_validate_json(text.removeprefix(codecs.BOM_UTF8))
    except ValidationError as error:
        fault = error.errors()[0]
        place = "".join(f"{part}: " for part in fault["loc"])
        reason = fault["msg"].removeprefix("Value error, ")
        raise InputError(f"The model card {origin} is not usable: {place}{reason}.") from None
