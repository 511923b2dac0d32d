"""The validated settings of generation, for articles and for dialogs."""

from dataclasses import dataclass
from typing import Literal, get_args

from pga.config.presets import DATASET_PRESETS, DEFAULT_MODEL
from pga.core.errors import ErrorCode, PgaError

CONSENSUS_RERANKER = "consensus"
CHAT_MODEL_PREFIX = "llm:"
DEFAULT_SAMPLE_COUNT = 32
# An attention mask leaves a small search space, so masked abstraction needs few beams.
MASKED_NUM_BEAMS = 2

Method = Literal["pga", "top-beam", "beam", "diverse-beam", "nucleus", "single", "temperature"]
Grounding = Literal["auto", "strict", "off"]
DialogMethod = Literal["top-beam", "pga"]
PromptLayout = Literal["marked", "plan-last"]
Precision = Literal["auto", "fp32", "bf16", "fp16", "int8"]

_MAX_CANDIDATES = 128
_MAX_SAMPLES = 256
_MAX_BEAMS = 64
_MAX_SUMMARY_TOKENS = 1024
_MAX_CHAT_CONCURRENCY = 1000

_CHAT_ONLY_METHODS = ("single", "temperature")
_BEAM_SEARCH_METHODS = ("top-beam", "beam", "diverse-beam")
_CHAT_ONLY_SETTINGS = (
    "llm_url",
    "llm_exemplars",
    "llm_prompt",
    "llm_layout",
    "llm_concurrency",
    "llm_rate",
)


def _make_error(message: str) -> PgaError:
    return PgaError(message, ErrorCode.INVALID_SETTING)


def _check_choice(name: str, value: object, literal_type: object) -> None:
    choices = get_args(literal_type)
    if value not in choices:
        raise _make_error(f"`{name}` is {value!r}; use one of {', '.join(choices)}.")


def _check_range(name: str, value: float | None, minimum: int, maximum: int) -> None:
    if value is not None and not minimum <= value <= maximum:
        raise _make_error(f"`{name}` is {value}; use {minimum} to {maximum}.")


@dataclass(frozen=True)
class GenerationSettings:
    """The keywords of `Summarizer`. None defers to the preset, the checkpoint or the recipe."""

    method: Method = "pga"
    candidates: int = 16
    grounding: Grounding = "auto"
    segmenter: str | None = None
    planner: str | None = None
    abstractor: str = ""
    reranker: str = CONSENSUS_RERANKER
    verifier: str | None = None
    min_overlap: float = 0.2
    samples: int | None = None
    beams: int | None = None
    min_length: int | None = None
    max_length: int | None = None
    precision: Precision = "auto"
    seed: int = 0
    preset: str | None = None
    plan_nucleus: float | None = None
    llm_url: str | None = None
    llm_exemplars: str | None = None
    llm_prompt: str | None = None
    llm_layout: PromptLayout | None = None
    llm_concurrency: int | None = None
    llm_rate: float | None = None

    @property
    def chat_model_name(self) -> str | None:
        """MODEL if the abstractor is `llm:MODEL`, and otherwise None."""
        abstractor = str(self.abstractor)
        if abstractor.startswith(CHAT_MODEL_PREFIX):
            return abstractor.removeprefix(CHAT_MODEL_PREFIX)
        return None

    def is_grounded(self, is_abstractor_marked: bool) -> bool:
        """Resolve `grounding`. "auto" is strict unless another setting asks for free decoding."""
        if self.grounding != "auto":
            return self.grounding == "strict"
        is_abstractive = bool(self.preset and DATASET_PRESETS[self.preset].is_abstractive)
        return not (is_abstractor_marked or is_abstractive or self._find_free_decoding_setting())

    def __post_init__(self) -> None:
        if self.preset and self.preset not in DATASET_PRESETS:
            choices = ", ".join(DATASET_PRESETS)
            raise _make_error(f"The preset is {self.preset!r}; use one of {choices}.")
        if not self.abstractor:
            default = DATASET_PRESETS[self.preset].model if self.preset else DEFAULT_MODEL
            object.__setattr__(self, "abstractor", default)

        _check_choice("method", self.method, Method)
        _check_choice("precision", self.precision, Precision)
        _check_choice("grounding", self.grounding, Grounding)
        if self.grounding == "strict" and (setting := self._find_free_decoding_setting()):
            raise _make_error(f"{setting} decodes freely, which `grounding=strict` forbids.")
        self._check_ranges()
        if self.beams and self.method not in ("pga", "top-beam"):
            raise _make_error(
                f"`beams` does not apply to `method={self.method}`. Use `candidates`."
            )
        if self.plan_nucleus is not None and not (
            0 < self.plan_nucleus <= 1 and self.method == "pga"
        ):
            raise _make_error("`plan_nucleus` needs `method=pga`, and a value above 0 and up to 1.")

        if self.chat_model_name is None:
            self._reject_chat_settings()
        else:
            self._check_chat_settings()

    def _find_free_decoding_setting(self) -> str | None:
        """Return a setting that grounded generation cannot apply, as an error message names it."""
        if self.chat_model_name is not None:
            return "`abstractor=llm:MODEL`"
        if self.method != "pga":
            return f"`method={self.method}`"
        if self.beams is not None:
            return "`beams`"
        return None if self.plan_nucleus is None else "`plan_nucleus`"

    def _check_ranges(self) -> None:
        _check_range("candidates", self.candidates, 1, _MAX_CANDIDATES)
        _check_range("samples", self.samples, 0, _MAX_SAMPLES)
        _check_range("min_overlap", self.min_overlap, 0, 1)
        _check_range("beams", self.beams, 1, _MAX_BEAMS)
        _check_range("min_length", self.min_length, 0, _MAX_SUMMARY_TOKENS)
        length_limit = _MAX_SUMMARY_TOKENS
        if self.chat_model_name:  # The endpoint enforces its own limit.
            length_limit = max(length_limit, self.max_length or 0)
        _check_range("max_length", self.max_length, 4, length_limit)
        _check_range("llm_concurrency", self.llm_concurrency, 1, _MAX_CHAT_CONCURRENCY)

    def _reject_chat_settings(self) -> None:
        for name in _CHAT_ONLY_SETTINGS:
            if getattr(self, name) is not None:
                raise _make_error(f"`{name}` needs `abstractor=llm:MODEL`.")
        if self.method in _CHAT_ONLY_METHODS:
            raise _make_error(f"`method={self.method}` needs `abstractor=llm:MODEL`.")

    def _check_chat_settings(self) -> None:
        if not self.chat_model_name or not self.llm_url:
            raise _make_error(
                "A chat model needs `abstractor=llm:MODEL` and `llm_url`. "
                "There is no default endpoint."
            )
        sets_beam_options = self.beams is not None or self.min_length is not None
        if self.method in _BEAM_SEARCH_METHODS or sets_beam_options:
            raise _make_error(
                "A chat model supports neither beam search, `beams` nor `min_length`. "
                "Its methods are pga, single, temperature and nucleus."
            )
        if self.llm_layout is not None:
            _check_choice("llm_layout", self.llm_layout, PromptLayout)
        if self.llm_rate is not None and not self.llm_rate > 0:
            raise _make_error(f"`llm_rate` is {self.llm_rate}; use a number above 0.")


@dataclass(frozen=True)
class DialogSettings:
    """The keywords of `DialogSummarizer`. Without a `model`, heuristics extract the summaries."""

    model: str | None = None
    method: DialogMethod = "pga"
    candidates: int = 8
    customer_heuristic: str | None = None
    agent_heuristic: str | None = None
    prefix: bool = True
    precision: Precision = "auto"
    seed: int = 0

    def __post_init__(self) -> None:
        _check_choice("method", self.method, DialogMethod)
        _check_choice("precision", self.precision, Precision)
        _check_range("candidates", self.candidates, 1, _MAX_CANDIDATES)
        if self.model and (self.customer_heuristic or self.agent_heuristic):
            raise _make_error(
                "`customer_heuristic` and `agent_heuristic` apply only without `model`. "
                "Remove the heuristic or the model."
            )


@dataclass(frozen=True)
class RunOptions:
    """Where a job writes its run and what it may use. None of these changes the rows."""

    output: str | None = None
    max_gpus: int | None = None
    retry_failed: bool = False
    dry_run: bool = False  # check the input and the output, but run no model and write nothing
