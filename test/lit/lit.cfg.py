"""Configures lit. Run it on the build tree: `lit build/test/lit`."""

import os

import lit.formats

config.name = "tegula"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_source_root = os.path.dirname(__file__)
config.environment["PATH"] = os.pathsep.join(
    [config.tegula_tools, config.llvm_tools, os.environ["PATH"]]
)
