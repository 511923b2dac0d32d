"""Parses one NYT article in NITF XML, with the filters and the split of Kedzie et al. (2018)."""

from enum import StrEnum
from xml.etree import ElementTree

from pga.core.errors import ErrorCode
from pga.readers.record import MAX_TEXT_CHARACTERS, TOO_LARGE_ERROR, Record, RecordError

_EXCLUDED_SECTIONS = {
    "Style",
    "Home and Garden",
    "Paid Death Notices",
    "Automobiles",
    "Real Estate",
    "Week in Review",
    "Corrections",
    "The Public Editor",
    "Editors' Notes",
}
_MIN_BODY_WORDS = 200
_MIN_ABSTRACT_AND_LEAD_WORDS = 100
# The test split is the last 18 months of the corpus: January 2006 to June 2007.
_VALIDATION_YEAR = 2005


class ExclusionReason(StrEnum):
    """The filter that excluded an article. In the note for the user, the value follows a count."""

    NO_ABSTRACT = "with no abstract"
    EXCLUDED_SECTION = "in an excluded section"
    SHORT_BODY = f"under {_MIN_BODY_WORDS} words"
    SHORT_ABSTRACT = f"with under {_MIN_ABSTRACT_AND_LEAD_WORDS} words of abstract and lead"


def get_split_for_year(year: str | None) -> str | None:
    if not year or not year.isdecimal():
        return None
    if int(year) < _VALIDATION_YEAR:
        return "train"
    return "validation" if int(year) == _VALIDATION_YEAR else "test"


def parse_nitf(content: bytes, location: str, split: str | None) -> Record | ExclusionReason:
    """If `split` is None, it is derived from the article's publication year."""
    if len(content) > MAX_TEXT_CHARACTERS:
        return Record(location, {}, split, TOO_LARGE_ERROR)
    # Most articles have no abstract, and this check avoids parsing them.
    if b"<abstract" not in content and b"</nitf>" in content:
        return ExclusionReason.NO_ABSTRACT
    try:
        root = ElementTree.fromstring(content)
    except (ElementTree.ParseError, LookupError, ValueError) as exception:
        message = f"the article is not valid XML ({exception})"
        return Record(location, {}, split, RecordError(message, ErrorCode.PARSE_ERROR))

    metadata = {tag.get("name"): tag.get("content", "") for tag in root.iterfind("head/meta")}
    blocks = {tag.get("class"): tag for tag in root.iterfind("body/body.content/block")}
    body = _join_paragraphs(blocks.get("full_text"))
    lead = _join_paragraphs(blocks.get("online_lead_paragraph"))
    abstract = _join_paragraphs(root.find("body/body.head/abstract"))
    sections = [section.strip() for section in metadata.get("online_sections", "").split(";")]
    if reason := _get_exclusion_reason(body, lead, abstract, sections):
        return reason

    doc_id_tag = root.find("head/docdata/doc-id")
    doc_id = None if doc_id_tag is None else doc_id_tag.get("id-string")
    split = split or get_split_for_year(metadata.get("publication_year"))
    error = None
    if not doc_id:
        error = RecordError("the article has no doc-id")
    elif not split:
        error = RecordError("the publication year is unknown")
    values = {
        "id": doc_id,
        "document": body,
        "reference": abstract,
        "sections": "; ".join(sections),
    }
    return Record(location, values, split, error)


def _get_exclusion_reason(
    body: str, lead: str, abstract: str, sections: list[str]
) -> ExclusionReason | None:
    if not abstract:
        return ExclusionReason.NO_ABSTRACT
    if _EXCLUDED_SECTIONS.intersection(sections):
        return ExclusionReason.EXCLUDED_SECTION
    if len(body.split(maxsplit=_MIN_BODY_WORDS)) < _MIN_BODY_WORDS:
        return ExclusionReason.SHORT_BODY
    if len(f"{abstract} {lead}".split()) < _MIN_ABSTRACT_AND_LEAD_WORDS:
        return ExclusionReason.SHORT_ABSTRACT
    return None


def _join_paragraphs(block: ElementTree.Element | None) -> str:
    if block is None:
        return ""
    paragraphs = block.findall("p") or [block]
    texts = ("".join(paragraph.itertext()).strip() for paragraph in paragraphs)
    return "\n".join(filter(None, texts))
