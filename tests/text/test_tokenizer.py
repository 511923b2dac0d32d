import pytest

from tests import tiny


def test_encode_matches_transformers_regardless_of_whitespace(tokenizer, hf_tokenizer):
    text = tiny.make_article(0)
    irregular_text = "\n " + text.replace(". ", ".\r\n\r\n").replace(", ", ",\u00a0\t") + "\n"
    ids = tokenizer.encode(irregular_text, max_tokens=999).ids
    assert tokenizer.add_special_tokens(ids) == hf_tokenizer(text)["input_ids"]


def test_literal_special_tokens_are_encoded_as_text(tokenizer, hf_tokenizer):
    text = "a <e>ferry</e> </s> <mask> <mask_1> <pad> <s> rose"
    ids = tokenizer.encode(text, max_tokens=999).ids
    assert not set(ids) & set(hf_tokenizer.added_tokens_decoder)
    assert tokenizer.decode(tokenizer.add_special_tokens([*tokenizer.marker_ids, *ids])) == text


@pytest.mark.parametrize("hf_tokenizer", ["bart"], indirect=True)
@pytest.mark.parametrize("text", ["the " * 1_000_000, "x" * 4_000_000], ids=["words", "one word"])
def test_encode_truncates_huge_text(tokenizer, text):
    tokens = tokenizer.encode(text, max_tokens=50)
    assert len(tokens.ids) == 48
    assert tokens.is_complete is False


def test_word_continuation_ids_are_tokens_that_start_inside_a_word(tokenizer):
    text = "so the ferrywall, rose."
    tokens = tokenizer.encode(text, max_tokens=99)
    continuation_ids = set(tokenizer.word_continuation_ids)

    inner_ids = {
        token_id
        for token_id, offset in zip(tokens.ids, tokens.start_offsets, strict=True)
        if text.index("ferrywall") < offset < text.index(",")
    }
    assert inner_ids
    assert inner_ids <= continuation_ids

    [[*_, word_id, period_id]] = tokenizer.encode_batch(["so the."])
    assert not {word_id, period_id, tokenizer.eos_token_id} & continuation_ids
