import re

import pytest

from pga.core.document import Edu
from pga.text.grounding.compressions import Compression
from pga.text.grounding.readability import ReadabilityModel
from pga.text.grounding.references import Dependency, find_dependency
from pga.text.grounding.sentences import get_source_sentences

LINES = [
    "New ferry for the island",
    "The harbour board of Norrowmere ordered an electric ferry on Tuesday evening.",
    "Ann Lee has chaired harbour meetings for eleven difficult years.",
    "She promised lower fares for pupils until spring.",
    "She also thanked fishermen for their patience during talks.",
    "A maritime museum wants an old diesel boat for display.",
    "The museum expects crowds of summer visitors next year.",
    "Lee will retire after one final winter election.",
    "An electric ferry was ordered by Norrowmere on Tuesday.",
    "Engineers expect batteries to last twelve hard years.",
]
HEADING, LEAD, ANN_LEE, SHE, SHE_AGAIN, A_MUSEUM, THE_MUSEUM, LEE, REPEAT, NEUTRAL = range(10)


def split_into_sentences(text):
    """Return the source sentences of `text`, in which | ends a sentence."""
    pieces = text.split("|")
    starts = [len("".join(pieces[:index])) for index in range(len(pieces) + 1)]
    edus = [Edu(starts[index], starts[index + 1], index) for index in range(len(pieces))]
    return "".join(pieces), get_source_sentences("".join(pieces), edus)


@pytest.fixture(scope="module")
def model():
    text, sentences = split_into_sentences("\n|".join(LINES))
    compressions = [Compression(index, line, (index,), 0, True) for index, line in enumerate(LINES)]
    return ReadabilityModel(text, sentences, compressions)


def get_added_penalty(model, summary):
    return model.compute_penalty(summary) - model.compute_penalty(summary[:-1])


@pytest.mark.parametrize(
    ("with_antecedent", "without_antecedent"),
    [
        ([LEAD, ANN_LEE, SHE], [LEAD, SHE]),
        ([LEAD, ANN_LEE, SHE_AGAIN], [LEAD, SHE_AGAIN]),
        ([LEAD, A_MUSEUM, THE_MUSEUM], [LEAD, THE_MUSEUM]),
        ([LEAD, ANN_LEE, LEE], [LEAD, LEE]),
    ],
    ids=["pronoun", "run of pronouns", "definite subject", "surname"],
)
def test_reference_without_antecedent_is_penalized(model, with_antecedent, without_antecedent):
    resolved_penalty = get_added_penalty(model, with_antecedent)
    assert get_added_penalty(model, without_antecedent) > resolved_penalty + 0.02


def test_an_opening_phrase_can_refer_to_the_previous_sentence():
    assert (
        find_dependency("After that storm, the town built a wall.") is Dependency.PREVIOUS_SENTENCE
    )
    assert find_dependency("Earlier this week, the town built a wall.") is Dependency.NONE


def test_repetition_a_heading_and_a_missing_lead_are_penalized(model):
    assert model.compute_penalty([LEAD, REPEAT]) > model.compute_penalty([LEAD, NEUTRAL]) + 0.1
    assert model.compute_penalty([HEADING]) > model.compute_penalty([NEUTRAL]) + 0.1
    assert model.compute_penalty([ANN_LEE]) > model.compute_penalty([LEAD]) + 0.05


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "It sank.\n|Divers at work. |The wreck in May\n|It was raised.",
            [True, False, False, True],
        ),
        ("It sank.\n|Ann Lee, pictured, swam.\n|Ann Lee (pictured) swam.", [True, False, True]),
        ("'It sank. |We swam,' she said. |'It was cold,' he said.", [False, False, True]),
        ("The boys' boat didn't sink. |It was raised. |It was th", [True, True, False]),
        ("it sank\n|we swam\n|it was raised", [True, True, True]),
    ],
    ids=["caption", "picture", "quotation", "truncated", "no punctuation"],
)
def test_only_self_contained_running_text_is_eligible(text, expected):
    _, sentences = split_into_sentences(text)
    assert [sentence.is_eligible for sentence in sentences] == expected


@pytest.mark.parametrize(
    "text",
    [
        "Police deny |that he stole the money. |It is new. |It is fast.",
        "No\nAmerican sailors were hurt in the storm on Monday. |It is new. |It is fast.",
        "Myth:\nThe new ferry causes floods in the valley every year. |It is new. |It is fast.",
        " |The ferry sank.| \n|It is new. |It is fast.",
    ],
)
def test_a_sentence_in_pieces_stays_whole(text):
    joined_text, sentences = split_into_sentences(text)
    assert [sentence.is_eligible for sentence in sentences] == [True] * 3
    first_sentence = joined_text[sentences[0].start : sentences[0].end]
    assert first_sentence == joined_text.partition("It is")[0].strip()


def test_heading_that_the_segmenter_joined_to_a_sentence_is_excluded():
    body = "The harbour board ordered an electric ferry on Tuesday."
    text, sentences = split_into_sentences(f"Island News\n{body} |It is new. |It is fast.")
    assert text[sentences[0].start : sentences[0].end] == body

    wrapped_text, sentences = split_into_sentences(re.sub(" board ", " board\n", body))
    assert wrapped_text[sentences[0].start : sentences[0].end].split() == body.split()
