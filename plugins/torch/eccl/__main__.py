"""Implements `python -m eccl`. PyTorch takes seconds to import, so only `build` imports it."""

import argparse
import ctypes
import sys

from eccl import LIBRARY


def build() -> None:
    from eccl import cache, compiler

    folders = cache.shared_folder_first()
    try:
        print(cache.find(folders[:1]) or cache.build(folders))
    except compiler.BuildError as error:
        sys.exit(str(error))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m eccl", description="ECCL for PyTorch")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("build", help="compile for the installed PyTorch now, not on first use")
    status = commands.add_parser("status", help="show what the ranks of your jobs are doing")
    status.add_argument("--json", action="store_true", help="for programs")
    options = parser.parse_args()
    if options.command == "build":
        build()
    elif ctypes.CDLL(LIBRARY).ecclWriteJobStatus(sys.stdout.fileno(), int(options.json)):
        sys.exit(1)  # the library has logged the cause


if __name__ == "__main__":
    main()
