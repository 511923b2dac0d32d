import pytest
from hypothesis import given
from hypothesis import strategies as st

from pga.text.grounding.deletions import (
    apply_deletions,
    find_optional_deletions,
    find_required_deletions,
    is_english,
)
from pga.text.grounding.sentences import has_end_punctuation


def get_shortened_texts(sentence):
    return {apply_deletions(sentence, [item]) for item in find_optional_deletions(sentence)}


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("But the ferry was late.", "The ferry was late."),
        ("However, iPhones were banned.", "iPhones were banned."),
        ("QUILLBECK (AP) -- The ferry was late.", "The ferry was late."),
        ("The board, however, refused.", "The board refused."),
        ("Ann Lee (pictured left) runs the ferry.", "Ann Lee runs the ferry."),
        ("The marsh floods [3], [4] in winter. [5]", "The marsh floods in winter."),
        ("The ferry\nwas   late", "The ferry was late."),
        ("Butter is made here.", "Butter is made here."),
        ("The Associated Press (AP) named him.", "The Associated Press (AP) named him."),
        ("But for the tide, it would have sunk.", "But for the tide, it would have sunk."),
        ("However you vote, fares will rise.", "However you vote, fares will rise."),
        ("Section 5(C) limits items[1] to [0, 1].", "Section 5(C) limits items[1] to [0, 1]."),
        ("So many boats sank.", "So many boats sank."),
    ],
)
def test_required_deletions_remove_references_to_the_page(sentence, expected):
    assert apply_deletions(sentence, find_required_deletions(sentence)) == expected


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("Ann Lee, who runs the ferry, won the vote.", "Ann Lee won the vote."),
        ("Ann Lee, 52, won the vote.", "Ann Lee won the vote."),
        ("The ferry - built in 1987 - was sold.", "The ferry was sold."),
        ("The ferry\u2014built in 1987\u2014was sold.", "The ferry was sold."),
        ("The ferry cost 14 million (18 million dollars).", "The ferry cost 14 million."),
        (
            "The board ordered a new ferry, which will carry 180 passengers.",
            "The board ordered a new ferry.",
        ),
        (
            "The board ordered a new ferry after the old one broke down.",
            "The board ordered a new ferry.",
        ),
    ],
)
def test_asides_and_tails_can_be_deleted(sentence, expected):
    assert expected in get_shortened_texts(sentence)


@pytest.mark.parametrize(
    ("sentence", "protected_text"),
    [
        ("The captain stole the money from the safe, police said.", "police said"),
        ("The captain stole the money from the safe, according to a report.", "according to"),
        ("The captain of the ferry was drunk on duty, a court heard on Monday.", "court heard"),
        ("The board will close the route in May if fares keep falling.", "if fares"),
        ("The board will close the old route, unless fares rise.", "unless"),
        ("It was the first time a ferry had crossed in under an hour.", "under an hour"),
        ("The harbour board did not buy the ferry because it was cheap.", "because"),
        ("The harbour board has banned all boats from the shallow channel.", "channel"),
        ("The captain told the board 'we will sail at dawn, or not at all' today.", "at all'"),
        ("The captain stole the money from the safe - police said.", "police said"),
        ("The captain stole the money from the safe (police say).", "police say"),
        (
            "The captain took bribes from the yard, lawyers allege in a long suit that was filed.",
            "allege",
        ),
        ("The captain is (allegedly) the owner of the yard.", "allegedly"),
        ("The board will close the yard in Leeds only after the talks end.", "only after"),
        ("The board will pay all of its crew a bonus, excluding captains.", "excluding"),
        ("You will lose your sailing licence for a year when you sail drunk.", "when you"),
        ("The new rules make it illegal to steer a ferry while drunk.", "while drunk"),
        ("The boat is not safe for children (under five) at night.", "under five"),
        ("The captain said he had never met the owner, before the vote.", "before the vote"),
        ("Fewer than ten people in the town died from the flood.", "from the flood"),
        ("The home side won the rowing match 3 - 1 on Saturday.", "3 - 1"),
        ("The flood in the valley killed between 20 and 30 people.", "and 30"),
        ("The captain said the marsh causes floods in town, which is false.", "false"),
    ],
    ids=lambda value: value[-25:],
)
def test_no_deletion_drops_attribution_a_condition_or_a_restriction(sentence, protected_text):
    assert all(protected_text in text for text in get_shortened_texts(sentence))


def test_a_list_is_not_cut_before_its_last_item():
    texts = get_shortened_texts("The new ferry will carry cars, heavy lorries and school buses.")
    assert texts == {"The new ferry will carry cars."}


def test_only_english_text_gets_optional_deletions():
    assert is_english("The minister did not visit the school in Berlin.")
    assert not is_english("Der Minister hat die Schule in Berlin in diesem Jahr nicht besucht.")


WORDS = ["the", "ferry", "But", "who", "in", "after", "not", "Lee,", "27,", "-", "(old)", "'new'"]


@given(st.lists(st.sampled_from(WORDS), min_size=1, max_size=25))
def test_every_result_is_a_punctuated_subsequence_of_whole_words(words):
    sentence = " ".join([*words, "sank."])
    for text in get_shortened_texts(sentence):
        remaining_words = iter(word.strip(",.").lower() for word in sentence.split())
        assert all(word.strip(",.").lower() in remaining_words for word in text.split())
        assert has_end_punctuation(text)
