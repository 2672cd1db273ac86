"""A model folder, held in memory, so that a task can carry it to any worker."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from headland.errors import InputError
from headland.models.card import Card, parse_card

DEFAULT_MODEL = Path(__file__).parent / "default"
CARD_NAME = "card.json"
MAX_CARD_BYTES = 1_000_000
MAX_GRAPH_BYTES = 64_000_000


@dataclass(frozen=True)
class ModelFiles:
    card_json: bytes
    encoder: bytes
    head: bytes

    @cached_property
    def card(self) -> Card:
        return parse_card(self.card_json, CARD_NAME)

    @cached_property
    def digest(self) -> str:
        parts = (self.card_json, self.encoder, self.head)
        return hashlib.sha256(b"".join(hashlib.sha256(p).digest() for p in parts)).hexdigest()


def read_model(folder: Path | None = None) -> ModelFiles:
    """Read a model folder, or the default model."""
    folder = folder or DEFAULT_MODEL
    card_json = _read(folder, CARD_NAME, MAX_CARD_BYTES)
    card = parse_card(card_json, str(folder / CARD_NAME))
    encoder, head = (_read(folder, name, MAX_GRAPH_BYTES) for name in (card.encoder, card.head))
    return ModelFiles(card_json, encoder, head)


def _read(folder: Path, name: str, limit: int) -> bytes:
    path = folder / name
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise InputError(f"The model card in {folder} names {name}, which is outside its folder.")
    if not path.is_file():
        raise InputError(f"{folder} is not a model folder: it has no {name}.")
    if path.stat().st_size > limit:
        raise InputError(f"{path} is larger than the limit of {limit // 10**6} MB.")
    return path.read_bytes()
