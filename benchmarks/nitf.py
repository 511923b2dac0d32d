"""Writes synthetic articles in the layout of the NYT corpus."""

import io
import tarfile
from collections.abc import Iterable
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr


def make_nitf_article(
    doc_id: str, body: str, abstract: str, lead: str = "", sections: str = "World"
) -> bytes:
    """Each line of `body`, `abstract` and `lead` becomes a paragraph."""
    abstract_element = f"<abstract>{_format_paragraphs(abstract)}</abstract>" if abstract else ""
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE nitf SYSTEM "nitf-3-3.dtd">
<nitf><head><title>A headline</title>
<meta content={quoteattr(sections)} name="online_sections"/>
<docdata><doc-id id-string="{doc_id}"/></docdata></head>
<body><body.head><hedline><hl1>A headline</hl1></hedline>{abstract_element}</body.head>
<body.content><block class="lead_paragraph"><p>The printed lead.</p></block>
<block class="online_lead_paragraph">{_format_paragraphs(lead)}</block>
<block class="full_text">{_format_paragraphs(body)}</block></body.content></body></nitf>
""".encode()


def write_month_archive(root: Path, year: int, month: int, articles: Iterable[bytes]) -> Path:
    path = root / f"nyt_corpus/data/{year}/{month:02d}.tgz"
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for index, content in enumerate(articles):
            member = tarfile.TarInfo(f"{month:02d}/01/{index:07d}.xml")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


def _format_paragraphs(text: str) -> str:
    return "".join(f"\n<p>{escape(line)}</p>" for line in text.splitlines())
