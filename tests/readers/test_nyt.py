import tarfile

import pytest

from benchmarks.nitf import make_nitf_article, write_month_archive
from pga.core import parallel
from pga.core.errors import ErrorCode, PgaError
from pga.readers.corpus import Corpus
from tests.readers.input_files import read_documents, write_files

# These have exactly the minimum word counts: 200 for the body, and 100 for the other two together.
BODY = "Café & <b>\n" + "word " * 196 + "end"
ABSTRACT = "short " * 39 + "end"
LEAD = "lead " * 60
MONTHS = [(2004, 12), (2005, 1), (2005, 12), (2006, 1), (2007, 6)]
EXPECTED_ARTICLES = [
    ("1", "train"),
    ("2", "validation"),
    ("3", "validation"),
    ("4", "test"),
    ("5", "test"),
]


@pytest.fixture
def nyt_directory(tmp_path, monkeypatch):
    """Each month has one valid article, and one that each of the four filters excludes."""
    monkeypatch.setenv("PGA_DATA", str(tmp_path))
    directory = tmp_path / "nyt"
    excluded_articles = [
        make_nitf_article("a", BODY.removeprefix("Café "), ABSTRACT, LEAD),
        make_nitf_article("b", BODY, ABSTRACT, LEAD.removeprefix("lead ")),
        make_nitf_article("c", BODY, ABSTRACT, LEAD, sections="World; Editors' Notes"),
        make_nitf_article("d", BODY, "", LEAD * 2),
    ]
    for doc_id, (year, month) in enumerate(MONTHS, 1):
        valid_article = make_nitf_article(str(doc_id), BODY, ABSTRACT, LEAD)
        write_month_archive(directory, year, month, [*excluded_articles, valid_article])
    (directory / "nyt_corpus/README.txt").write_text("Not an article.")
    return directory


def read_articles(input=None, **options):
    """Return the id and the split of each article."""
    documents = read_documents(input, dataset="nyt", **options)
    return [(document.id, document.split) for document in documents]


def test_nyt_applies_filters_and_split(nyt_directory):
    with Corpus(dataset="nyt").materialize() as corpus:
        documents = corpus.read_documents(range(corpus.document_count))
    assert [(document.id, document.split) for document in documents] == EXPECTED_ARTICLES
    assert (documents[0].text, documents[0].reference) == (BODY, ABSTRACT)
    assert corpus.dataset == "nyt"
    assert corpus.notes[0].count(f" {len(MONTHS)} ") == 4
    assert read_articles(split="test") == EXPECTED_ARTICLES[3:]


def test_every_packaging_yields_same_articles(tmp_path, nyt_directory, s3_url, monkeypatch):
    data_directory = nyt_directory / "nyt_corpus/data"
    assert read_articles(data_directory / "2005/01.tgz") == EXPECTED_ARTICLES[1:2]

    for month_path in nyt_directory.rglob("*.tgz"):
        with tarfile.open(month_path) as archive:
            archive.extraction_filter = lambda member, _: member
            archive.extractall(tmp_path / "extracted" / month_path.parent.name)
    assert read_articles(tmp_path / "extracted") == EXPECTED_ARTICLES

    # One month exists only as XML files, and the others also as archives.
    first_month_path = data_directory / "2004/12.tgz"
    backup_path = first_month_path.rename(tmp_path / "backup")
    assert sorted(read_articles(tmp_path)) == EXPECTED_ARTICLES
    backup_path.rename(first_month_path)

    corpus_archive_path = nyt_directory / "nyt_corpus_LDC2008T19.tgz"
    with tarfile.open(corpus_archive_path, "w:gz") as archive:
        archive.add(nyt_directory / "nyt_corpus", "nyt_corpus")
    assert read_articles() == EXPECTED_ARTICLES
    assert read_articles(corpus_archive_path) == EXPECTED_ARTICLES

    # Read from S3, and parse in worker processes.
    write_files(s3_url, {"nyt/corpus.tgz": corpus_archive_path.read_bytes()})
    monkeypatch.setenv("PGA_DATA", s3_url)
    monkeypatch.setattr(parallel, "_MAX_SERIAL_SECONDS", 0)
    monkeypatch.setattr(parallel, "_count_cpus", lambda: 2)
    assert read_articles() == EXPECTED_ARTICLES


def test_invalid_xml_fails_one_article_and_corrupt_archive_stops_reading(nyt_directory):
    article = make_nitf_article("9", BODY, ABSTRACT, LEAD)
    month_path = write_month_archive(nyt_directory, 1990, 1, [article[:200], article])
    truncated, valid, *_ = read_documents(dataset="nyt")
    assert "1990/01.tgz/01/01/0000000.xml: the article is not valid XML" in truncated.error
    assert truncated.error_code == ErrorCode.PARSE_ERROR
    assert valid.id == "9"

    month_path.write_bytes(month_path.read_bytes()[:-5])
    with pytest.raises(PgaError, match=r"Cannot read .*1990/01.tgz") as raised:
        read_articles()
    assert raised.value.code == ErrorCode.CORRUPT_DATA


@pytest.mark.parametrize("is_variable_set", [False, True])
def test_missing_corpus_error_names_url_and_directory(monkeypatch, tmp_path, is_variable_set):
    monkeypatch.setenv("PGA_DATA", str(tmp_path) if is_variable_set else "")
    message = r"catalog.ldc.upenn.edu/LDC2008T19.*\$PGA_DATA/nyt"
    with pytest.raises(PgaError, match=message) as raised:
        read_articles()
    assert raised.value.code == ErrorCode.NOT_FOUND
