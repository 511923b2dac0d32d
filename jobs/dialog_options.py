"""The options that the dialog commands share."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated

from jobs.options import data_option, make_option

if TYPE_CHECKING:
    from pga.readers.dialog.corpus import DialogCorpus

_column_option = partial(make_option, "Columns")
_speaker_option = partial(make_option, "Speakers: a name, or a pattern with *. Repeatable")
_heuristic_option = partial(make_option, "Heuristics: lead, long or FILE.py:FUNCTION")

CustomerHeuristic = Annotated[str | None, _heuristic_option("Default: lead.")]
AgentHeuristic = Annotated[str | None, _heuristic_option("Default: long.")]


@dataclass
class DialogCorpusOptions:
    """The dialogs that a command reads."""

    input: Annotated[
        str | None, data_option("Dialogs with turns, a table of messages, or twcs.csv.")
    ] = None
    dataset: Annotated[str | None, data_option("tweetsumm, from $PGA_DATA/tweetsumm.")] = None
    labels: Annotated[str | None, data_option("A table of id, customer and agent.")] = None
    id_column: Annotated[str | None, _column_option("The column of dialog ids.")] = None
    text_column: Annotated[str | None, _column_option("The column of messages.")] = None
    speaker_column: Annotated[str | None, _column_option("The column of speakers.")] = None
    time_column: Annotated[str | None, _column_option("The column to sort messages by.")] = None
    agent: Annotated[list[str] | None, _speaker_option("A speaker who is an agent.")] = None
    customer: Annotated[list[str] | None, _speaker_option("A speaker who is a customer.")] = None
    ignore: Annotated[list[str] | None, _speaker_option("A speaker to skip, such as a bot.")] = None

    def to_corpus(self, split: str | None = None, limit: int | None = None) -> "DialogCorpus":
        from pga.readers.dialog.columns import DialogColumns
        from pga.readers.dialog.corpus import DialogCorpus
        from pga.readers.dialog.labels import LabelTable
        from pga.readers.dialog.speakers import Speakers

        columns = DialogColumns(
            text=self.text_column,
            id=self.id_column,
            speaker=self.speaker_column,
            time=self.time_column,
        )
        speakers = Speakers(
            agents=tuple(self.agent or ()),
            customers=tuple(self.customer or ()),
            ignored=tuple(self.ignore or ()),
        )
        return DialogCorpus(
            input=self.input,
            dataset=self.dataset,
            labels=LabelTable(self.labels, self.id_column) if self.labels else None,
            split=split,
            limit=limit,
            columns=columns,
            speakers=speakers,
        )
