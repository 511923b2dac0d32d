"""The named data sets, with the decoding settings of Adams et al. (2023)."""

from dataclasses import dataclass

DEFAULT_MODEL = "facebook/bart-large-cnn"
TWEETSUMM = "tweetsumm"


@dataclass(frozen=True)
class DatasetPreset:
    """A data set's source, its decoding settings, and the terms that a release's card states."""

    title: str
    hub_name: str | None  # NAME or NAME:CONFIG; None if the data set is licensed
    terms: str
    citation: str
    model: str = DEFAULT_MODEL
    num_beams: int = 4
    min_length: int = 56
    max_length: int = 142
    length_penalty: float = 2.0
    rank_by: str = "mean"  # the mean of ROUGE that orders candidates: mean or harmonic
    is_abstractive: bool = False  # whether its references are too unlike the source for grounding


DATASET_PRESETS = {
    "cnndm": DatasetPreset(
        title="CNN/DailyMail",
        hub_name="abisee/cnn_dailymail:3.0.0",
        terms="The articles and their highlights belong to CNN and the Daily Mail. The data set's "
        "terms are at https://huggingface.co/datasets/abisee/cnn_dailymail.",
        citation="Hermann et al. (2015), Teaching Machines to Read and Comprehend; See, Liu and "
        "Manning (2017), Get To The Point: Summarization with Pointer-Generator Networks.",
    ),
    "nyt": DatasetPreset(
        title="The New York Times Annotated Corpus",
        hub_name=None,
        terms="The corpus is licensed by the Linguistic Data Consortium, as "
        "https://catalog.ldc.upenn.edu/LDC2008T19. Its text may not be passed on.",
        citation="Sandhaus (2008), The New York Times Annotated Corpus; Kedzie, McKeown and "
        "Daumé III (2018), Content Selection in Deep Learning Models of Summarization.",
        max_length=256,
    ),
    "xsum": DatasetPreset(
        title="XSum",
        hub_name="EdinburghNLP/xsum",
        terms="The articles and their summaries belong to the BBC. The data set's terms are at "
        "https://huggingface.co/datasets/EdinburghNLP/xsum.",
        citation="Narayan, Cohen and Lapata (2018), Don't Give Me the Details, Just the Summary!",
        model="google/pegasus-xsum",
        num_beams=8,
        min_length=11,
        max_length=62,
        length_penalty=0.6,
        rank_by="harmonic",
        is_abstractive=True,
    ),
}


# Licensed rows carry this column, so the licence survives conversion to another file format.
LICENCE_COLUMN = "licence"
LICENCES = {"nyt": "LDC2008T19"}


def is_licensed(dataset: str | None) -> bool:
    return dataset in LICENCES


def get_rank_by(dataset: str | None) -> str:
    """Return the mean of ROUGE that orders the data set's candidates, as in BRIO."""
    return DATASET_PRESETS[dataset].rank_by if dataset in DATASET_PRESETS else "mean"
