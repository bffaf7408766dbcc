"""tegula's fuzzers. docs/internals/fuzzing.md describes them."""
