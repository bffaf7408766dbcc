"""Workloads beside the corpus, from more projects. `--more` takes this folder."""
