# `make lint` uses the versions in constraints.txt, so a commit is checked as CI checks it.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, mypy and import-linter
        entry: make lint
        language: system
        pass_filenames: false
        files: \.py$|^pyproject\.toml$
