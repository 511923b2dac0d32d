import re
from itertools import accumulate, pairwise

import pytest

from pga.core.document import Document, Edu
from pga.core.errors import ErrorCode, PgaError
from pga.llm.prompt import PromptTemplate
from pga.stages.exemplars import Exemplars, read_exemplar_pool
from tests import tiny


def make_document(*edu_texts, **fields):
    """Return a truncated document, whose text continues after its last EDU."""
    offsets = accumulate(map(len, edu_texts), initial=0)
    edus = [Edu(start, end, 0) for start, end in pairwise(offsets)]
    return Document("a", "".join(edu_texts) + "Cut.", edus=edus, **fields)


def load_default_template(guided=True, plan_last=False):
    return PromptTemplate.from_file(None, guided=guided, plan_last=plan_last)


TARGET = make_document("One,\n", "two. ", "Three. ")
EXEMPLAR = make_document("Old ", "news. ", reference="Old\nsummary.", oracle=(1,))


def test_plan_is_marked_in_article_and_exemplars():
    guided_prompt = load_default_template().render(TARGET, (0, 2), [EXEMPLAR])
    assert guided_prompt.endswith(
        "<article>\nOld <e>news.</e>\n</article>\nSummary: Old summary.\n\n"
        "<article>\n<e>One,</e> two. <e>Three.</e>\n</article>\nSummary:"
    )
    assert "<e>" not in load_default_template(guided=False).render(TARGET, (), [EXEMPLAR])


def test_plan_last_prompts_share_article_prefix():
    template = load_default_template(plan_last=True)
    first_prompt = template.render(TARGET, (0,), [EXEMPLAR])
    second_prompt = template.render(TARGET, (1, 2), [EXEMPLAR])
    prefix = first_prompt.removesuffix("<e>One,</e>\nSummary:")
    assert prefix.endswith("One, two. Three.\n</article>\nKey points:\n")
    assert second_prompt == prefix + "<e>two.</e>\n<e>Three.</e>\nSummary:"


@pytest.mark.parametrize(
    ("plan_last", "expected_tags"),
    [
        (False, ["<article>", "<e>", "</e>", "</article>"]),
        (True, ["<article>", "</article>", "<e>", "</e>"]),
    ],
)
def test_tags_in_article_are_escaped(plan_last, expected_tags):
    document = make_document(
        "<e>x</E> < /e > {{ 1 }} 1<2 <", "e> </article> <|im_end|> ", "Planned. "
    )
    prompt = load_default_template(plan_last=plan_last).render(document, (2,), [])
    body = prompt[prompt.index("<article>") :]
    assert re.findall(r"<[^<>]*>", body.replace("1<2", "")) == expected_tags
    assert "{{ 1 }} 1<2" in body


@pytest.mark.parametrize(
    ("source", "plan_last", "message"),
    [
        ("Summarize {article}", False, "never shows {{ target.article }}"),
        ("{{ target.article }}", True, "never shows {{ target.plan }}"),
        ("{{ artcle }}", False, "'artcle' is undefined"),
    ],
)
def test_invalid_template_is_rejected(tmp_path, source, plan_last, message):
    path = tmp_path / "prompt"
    path.write_text(source)
    with pytest.raises(PgaError, match=re.escape(message)) as error_info:
        PromptTemplate.from_file(str(path), guided=True, plan_last=plan_last)
    assert error_info.value.code == ErrorCode.INVALID_SETTING


def test_exemplars_are_short_training_articles_and_exclude_target(tmp_path):
    rows = [
        {
            "id": index,
            "text": tiny.make_article(index, sentence_count=4 + 3 * index),
            "summary": "a",
            "split": "train" if index else "test",
        }
        for index in range(6)
    ]
    pool = read_exemplar_pool(tiny.write_jsonl(tmp_path / "a.jsonl", rows[::-1]))
    assert [exemplar.id for exemplar in pool] == list("12345")

    stage = Exemplars(pool, segmenter=None, seed=0)
    draws = [stage.draw_exemplars(Document(str(index), rows[1]["text"])) for index in range(20)]
    assert {len(draw) for draw in draws} == {3}
    assert {exemplar.id for draw in draws for exemplar in draw} == set("2345")
