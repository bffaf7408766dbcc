"""tegula's fuzzers. docs/fuzzing.md describes them."""
