"""The version of each recipe's algorithm, which `settings.json` stores as `recipe_version`.

Increment a version when the same settings start to give different output. Runs and trainings of
another version are then rejected instead of being resumed under the changed algorithm.
"""

# The version of a `settings.json` that has no `recipe_version`.
INITIAL_RECIPE_VERSION = 1

RECIPE_VERSIONS = {
    "grounded": 2,
    "plan_guided": 2,
    "baseline": 2,
    "chat_model": 2,
    "rerank": 2,
    "prepare": 1,
    "dialog_heuristics": 1,
    "dialog_models": 1,
    "training_examples": 1,
    "training": 1,
    "dialog_training": 1,
    "dialog_experiment": 1,
}
