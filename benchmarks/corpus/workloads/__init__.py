"""One module for each family of projects. Their kernels are never part of this repository."""
