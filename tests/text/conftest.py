import pytest

from pga.text.tokenizer import Tokenizer
from tests import tiny

HF_TOKENIZER_FACTORIES = {"bart": tiny.make_bart_tokenizer, "pegasus": tiny.make_pegasus_tokenizer}


@pytest.fixture(scope="module", params=HF_TOKENIZER_FACTORIES)
def hf_tokenizer(request):
    """A tiny tokenizer of each model family, with the EDU markers."""
    hf_tokenizer = HF_TOKENIZER_FACTORIES[request.param]()
    hf_tokenizer.add_tokens(["<e>", "</e>"])
    return hf_tokenizer


@pytest.fixture(scope="module")
def tokenizer(hf_tokenizer):
    return Tokenizer(hf_tokenizer)
