"""The options that several commands share. Typer derives each flag from its parameter's name."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from pga.config import settings
from pga.config.presets import DATASET_PRESETS

if TYPE_CHECKING:
    from pga.readers.corpus import Corpus

# Typer's minimum is inclusive, so this stands for "above 0".
MIN_POSITIVE = 1e-12
MIN_SOURCE_LIMIT = 16


def make_option(
    panel: str,
    help_text: str,
    minimum: float | None = None,
    maximum: float | None = None,
    flag: str | None = None,
    **typer_options: Any,
) -> Any:
    """Declare an option under `panel` in the help. `flag` omits a boolean's --no- form."""
    flags = [flag] if flag else []
    return Option(
        *flags, help=help_text, min=minimum, max=maximum, rich_help_panel=panel, **typer_options
    )


data_option = partial(make_option, "Data", show_default=False)
model_option = partial(make_option, "Models: a directory, s3://... or a hub name", metavar="MODEL")
llm_option = partial(make_option, "A chat model: --abstractor llm:MODEL")
decoding_option = partial(make_option, "Decoding")
run_option = partial(make_option, "Run")

BASE_MODEL_OPTION = model_option("The encoder-decoder checkpoint to start from.")

Run = Annotated[str, Argument(help="A run's directory, or s3://...")]
Split = Annotated[str | None, data_option("Read only this split.")]
Limit = Annotated[int | None, data_option("Read only the first N rows.", minimum=1)]
KeepColumn = Annotated[list[str] | None, data_option("Copy this column to the output. Repeatable.")]
Output = Annotated[
    str | None, data_option("A directory or s3://... Default: a name under $PGA_OUTPUT or ./runs.")
]
Segmenter = Annotated[str | None, model_option("Replaces the shipped segmenter.")]
Abstractor = Annotated[
    str | None, model_option("The summarizer. Default: bart-large-cnn, or the data set's.")
]
LlmUrl = Annotated[str | None, llm_option("The endpoint's URL. Put any key in OPENAI_API_KEY.")]
Grounding = Annotated[
    settings.Grounding,
    decoding_option(
        "strict only shortens the source's sentences; off lets the abstractor write freely. "
        "auto is strict for the default recipe."
    ),
]
MaxLength = Annotated[int | None, decoding_option("A summary's maximum length, in tokens.")]
Precision = Annotated[settings.Precision, run_option("auto selects the fastest for the hardware.")]
Gpus = Annotated[int | None, run_option("Use at most N GPUs.", minimum=0)]
Seed = Annotated[int, run_option("Seeds every random draw.")]
Perl = Annotated[
    bool,
    Option("--perl", help="Add the Perl ROUGE-1.5.5 that papers publish (needs rouge-metric)."),
]
BertScore = Annotated[bool, Option("--bertscore", help="Add BERTScore, by roberta-large.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]

_INPUT_HELP = "JSON, Parquet, CSV, TSV or text: a file, directory or quoted glob, local or s3://..."
_DATASET_HELP = "sample, cnndm, xsum, nyt, tweetsumm, or a hub data set as NAME[:CONFIG]."


@dataclass
class CorpusOptions:
    """The corpus that a command reads."""

    input: Annotated[str | None, data_option(_INPUT_HELP)] = None
    dataset: Annotated[str | None, data_option(_DATASET_HELP)] = None
    split: Split = None
    limit: Limit = None
    text_column: Annotated[
        str | None, data_option("The column of texts. Default: document, article or text.")
    ] = None
    reference_column: Annotated[
        str | None,
        data_option("The column of references. Default: reference, highlights or summary."),
    ] = None
    id_column: Annotated[str | None, data_option("The column of ids. Default: id.")] = None

    @property
    def preset(self) -> str | None:
        return self.dataset if self.dataset in DATASET_PRESETS else None

    def to_corpus(self, keep_columns: list[str] | None = None) -> "Corpus":
        from pga.readers.columns import Columns
        from pga.readers.corpus import Corpus

        columns = Columns(
            text=self.text_column,
            reference=self.reference_column,
            id=self.id_column,
            passthrough=tuple(keep_columns or ()),
        )
        return Corpus(
            input=self.input,
            dataset=self.dataset,
            split=self.split,
            limit=self.limit,
            columns=columns,
        )


@dataclass
class JobOptions:
    """Where a job writes its run, and on what hardware."""

    output: Output = None
    precision: Precision = "auto"
    gpus: Gpus = None
    retry_failed: Annotated[
        bool, run_option("Retry the run's failed documents.", flag="--retry-failed")
    ] = False
    dry_run: Annotated[
        bool, run_option("Check the job and show its input, but run no model.", flag="--dry-run")
    ] = False

    def to_run_options(self) -> settings.RunOptions:
        return settings.RunOptions(
            output=self.output,
            max_gpus=self.gpus,
            retry_failed=self.retry_failed,
            dry_run=self.dry_run,
        )


@dataclass
class ModelOptions:
    """The models and decoding settings that `generate` and `rerank` share."""

    segmenter: Segmenter = None
    abstractor: Abstractor = None
    reranker: Annotated[
        str,
        model_option("consensus, or a checkpoint that ranks by length-normalized likelihood."),
    ] = settings.CONSENSUS_RERANKER
    verifier: Annotated[
        str | None,
        model_option("An entailment model that scores faithfulness. Default: a lexical score."),
    ] = None
    samples: Annotated[
        int | None,
        decoding_option("Unguided samples that steer plans and rank candidates. Default: 32."),
    ] = None
    min_length: Annotated[
        int | None,
        decoding_option("A summary's minimum length, in tokens. Lowered for a short text."),
    ] = None
    max_length: MaxLength = None
    seed: Seed = 0

    def to_settings(self, **other_settings: Any) -> settings.GenerationSettings:
        return settings.GenerationSettings(
            segmenter=self.segmenter,
            abstractor=self.abstractor or "",
            reranker=self.reranker,
            verifier=self.verifier,
            samples=self.samples,
            min_length=self.min_length,
            max_length=self.max_length,
            seed=self.seed,
            **other_settings,
        )
