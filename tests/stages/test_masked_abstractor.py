from pga import Summarizer
from pga.core.document import Plan
from pga.engine.engine import Engine
from pga.engine.models.transformer import Transformer
from pga.engine.search.rewards import Rewards
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.run_stages import run_stages
from pga.stages.cached_features import encode_documents
from pga.stages.masked_abstractor import MaskedAbstractor
from pga.stages.sampler import Sampler
from tests.stages.documents import make_segmented_document


def make_document():
    return make_segmented_document(
        ["the ferry rose, ", "we said. "], ["old wall. "], ["nobody came."]
    )


def test_masked_abstractor_penalizes_context_and_masks_other_tokens(tiny_settings, monkeypatch):
    calls = []
    original_search = Engine.rewarded_beam_search

    def record_search(engine, requests, limits, **options):
        requests = list(requests)
        calls.append((requests, options["num_beams"]))
        return original_search(engine, requests, limits, **options)

    monkeypatch.setattr(Engine, "rewarded_beam_search", record_search)
    stage = Summarizer(**tiny_settings).pipeline.find_stage(MaskedAbstractor)
    document = make_document()
    document.samples = ["nobody came"]
    document.plans = [Plan((0,), -1.0)]
    run_stages([stage], [document], batch_size=1)
    assert [(candidate.plan, candidate.beam) for candidate in document.candidates] == [((0,), 0)]
    [([request], num_beams)] = calls
    assert num_beams == 2

    # Identify the request's tokens by matching its hidden states to the whole document's.
    tokenizer = stage.model.tokenizer
    token_ids = tokenizer.add_special_tokens(tokenizer.encode(document.text, 128).ids)
    [encoding] = encode_documents(stage.model, [document], BatchCache())
    visible_states = request.encoder_output.last_hidden_state
    is_same_state = (visible_states[:, None] == encoding.encoder_output.last_hidden_state).all(2)
    source_positions = is_same_state.nonzero()[:, 1]
    positions, bias = request.cross_attention_mask
    assert len(source_positions) == len(positions)

    unpenalized_ids = [token_ids[index] for index in source_positions[positions[bias == 0]]]
    context_ids = [token_ids[index] for index in source_positions[positions[bias < 0]]]
    assert tokenizer.decode(unpenalized_ids) == "the ferry rose,"
    assert (unpenalized_ids[0], unpenalized_ids[-1]) == (token_ids[0], token_ids[-1])
    assert tokenizer.decode(context_ids) == "we said. nobody came."

    rewarded_sequences = [token_ids[1:4], *tokenizer.encode_batch(document.samples)]
    expected_rewards = Rewards.from_sequences(rewarded_sequences, 1)
    assert set(expected_rewards.keys) <= set(request.rewards.keys)


def test_masked_abstractor_reuses_the_encoder_pass_for_every_beam_count(tiny_settings, monkeypatch):
    encoded_sequences = []
    original_encode = Transformer._encode_batch

    def record_encode(transformer, sequences, output_layers):
        encoded_sequences.extend(sequences)
        return original_encode(transformer, sequences, output_layers)

    monkeypatch.setattr(Transformer, "_encode_batch", record_encode)
    pipeline = Summarizer(**tiny_settings).pipeline
    document = make_document()
    # These need 8, 2 and 8 beams, and so two searches.
    document.plans = [Plan((0,), -1.0, 4), Plan((1, 2), -2.0), Plan((3,), -3.0, 4)]
    stages = [pipeline.find_stage(Sampler), pipeline.find_stage(MaskedAbstractor)]
    run_stages(stages, [document], batch_size=1)
    assert [candidate.plan for candidate in document.candidates] == [(0,), (1, 2), (3,)]
    assert len(encoded_sequences) == 1
