"""Builds segmented documents for the tests of stages."""

from pga.core.document import Document, Edu


def make_segmented_document(*sentences):
    """Each sentence is a list of EDU texts."""
    document = Document("id", "")
    for sentence_index, edu_texts in enumerate(sentences):
        for edu_text in edu_texts:
            start = len(document.text)
            document.edus.append(Edu(start, start + len(edu_text), sentence_index))
            document.text += edu_text
    return document
