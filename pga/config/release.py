"""The validated options of a release."""

from dataclasses import dataclass
from typing import Literal

from pga.core.errors import ErrorCode, PgaError

ReleaseFormat = Literal["hub", "brio", "preferences"]
PairBy = Literal["rouge", "score", "faithfulness"]

_FORMATS_BY_OPTION = {
    "push": ("hub", "preferences"),
    "with_text": ("hub",),
    "candidates": ("brio",),
    "pair_by": ("preferences",),
    "margin": ("preferences",),
    "pairs": ("preferences",),
    "prompt": ("preferences",),
}


def check_min_faithfulness(min_faithfulness: float | None) -> None:
    # NaN fails both comparisons.
    if min_faithfulness is not None and not 0 <= min_faithfulness <= 1:
        raise PgaError(
            f"`min_faithfulness` must be from 0 to 1, but is {min_faithfulness}.",
            ErrorCode.INVALID_SETTING,
        )


@dataclass(frozen=True, kw_only=True)
class ReleaseOptions:
    """None selects the format's default."""

    format: ReleaseFormat = "hub"
    output: str | None = None
    push: str | None = None
    public: bool = False
    with_text: bool = False
    min_faithfulness: float | None = None
    candidates: int | None = None
    pair_by: PairBy | None = None
    margin: float | None = None
    pairs: int | None = None
    prompt: str | None = None

    def __post_init__(self) -> None:
        check_min_faithfulness(self.min_faithfulness)
        for name, formats in _FORMATS_BY_OPTION.items():
            value = getattr(self, name)
            if value is not None and value is not False and self.format not in formats:
                raise PgaError(
                    f"`{name}` does not apply to `format={self.format}`.", ErrorCode.INVALID_SETTING
                )
        if self.public and not self.push:
            raise PgaError("`public` needs `push`.", ErrorCode.INVALID_SETTING)
