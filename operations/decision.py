"""Who changes something, and why. Both go on the record."""

from dataclasses import dataclass

from ..store.errors import OperatorError

_LONGEST_NOTE = 1000


@dataclass(frozen=True)
class Decision:
    actor: str
    note: str | None = None

    def __post_init__(self) -> None:
        if len(self.note or "") > _LONGEST_NOTE:
            raise OperatorError(f"A note can have at most {_LONGEST_NOTE} characters.")

    def require_note(self) -> None:
        if not (self.note or "").strip():
            raise OperatorError("Say why in a note (--note). It goes on the record with your name.")
