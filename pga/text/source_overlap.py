"""How much of a summary's vocabulary its source contains."""

from pga.text.words import collect_vocabulary, get_stem, is_content_word


def compute_source_overlap(source: str, summary: str) -> float:
    """Return the fraction of the summary's distinct content words whose stem is in `source`.

    A summary of function words only is measured by those. One without words has overlap 0.
    """
    words = collect_vocabulary(summary)
    content_words = set(filter(is_content_word, words)) or words
    if not content_words:
        return 0.0
    source_stems = set(map(get_stem, collect_vocabulary(source)))
    return sum(get_stem(word) in source_stems for word in content_words) / len(content_words)
