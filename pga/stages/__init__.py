"""The pipeline stages: segmenter, sampler, planner, abstractors and re-rankers."""
