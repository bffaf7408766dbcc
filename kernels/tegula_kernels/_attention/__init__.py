"""Triangle attention: the attention itself, and the whole update of a pair tensor around it."""
