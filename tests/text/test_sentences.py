from pga.text.sentences import split_sentences


def test_sentences_do_not_end_at_abbreviations():
    text = 'Dr. Ames met U.S. Navy staff. "It rained." It cost 3.5m .\nnext line'
    assert split_sentences(text) == [
        "Dr. Ames met U.S. Navy staff.",
        '"It rained."',
        "It cost 3.5m .",
        "next line",
    ]
