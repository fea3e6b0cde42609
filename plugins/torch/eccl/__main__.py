"""Implements `python -m eccl build`, which compiles the extension ahead of its first use."""

import argparse
import sys

from eccl import cache, compiler


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m eccl", description="ECCL for PyTorch")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("build", help="compile for the installed PyTorch now, not on first use")
    parser.parse_args()
    folders = cache.shared_folder_first()
    try:
        print(cache.find(folders[:1]) or cache.build(folders))
    except compiler.BuildError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
