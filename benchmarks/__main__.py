"""The one entry point: `python -m benchmarks COMMAND`, from the root of a checkout."""

import argparse
import gc
import importlib
import sys

from .harness import UsageError

COMMANDS = {
    "run": "time kernels, TriMul, LayerNorm and launches beside Triton, PyTorch and other installs",
    "corpus": "time other projects' kernels under tegula and Triton",
    "inductor": "time models under torch.compile, and the compiling of their kernels",
    "stages": "time each stage of TriMul against its floor, and try other configs",
    "first-call": "time the import and the first launch in a new process",
    "plot": "plot a block's or TriMul's times from the JSON of `run`",
    "ptx": "record the kernels' PTX without a GPU, and compare it with an earlier record",
    "compile-time": "see how compile time grows with a kernel, and how soon Ctrl-C stops it",
    "simulator": "time the simulator",
    "leaks": "watch the memory of many launches and compilations",
}


def main() -> int:
    command = sys.argv.pop(1) if sys.argv[1:] else "--help"
    if command not in COMMANDS:
        print("usage: python -m benchmarks COMMAND [--help]\n")
        print(*(f"  {name:14}{text}" for name, text in COMMANDS.items()), sep="\n")
        return 0 if command in ("-h", "--help") else 2
    gc.disable()  # Collecting would take a quarter of the time of torch's import.
    module = importlib.import_module(f"benchmarks.{command.replace('-', '_')}")
    gc.freeze()
    gc.enable()
    parser = argparse.ArgumentParser(
        f"python -m benchmarks {command}",
        description=module.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    try:
        return module.main(parser) or 0
    except UsageError as error:
        parser.error(str(error))


if __name__ == "__main__":
    sys.exit(main())
