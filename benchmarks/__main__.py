"""Time every feature beside its peers, and print the ratios: python -m benchmarks [NAME ...]"""

import argparse
import importlib
import shutil
import sys
from pathlib import Path

from benchmarks.harness import Figure, Yardstick

HERE = Path(__file__).parent
NAMES = [path.stem for path in sorted(HERE.glob("[a-z]*.py")) if "\ndef measure(" in path.read_text("utf-8")]


def describe(figure: Figure) -> str:
    limits = [
        f"{sign} {limit:g}" for sign, limit in ((">=", figure.at_least), ("<=", figure.at_most)) if limit
    ]
    verdict = f"{'met' if figure.met else 'SHORT of'} {' and '.join(limits)}" if limits else ""
    return f"{figure.ratio:8.3f}  {verdict:18}{figure.name}  [{figure.detail}]"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--yardstick", type=Path, default=HERE, help="a folder with another cliff.c to time against"
    )
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(NAMES)} (default: all)")
    options = parser.parse_args()
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"there is no benchmark {', '.join(sorted(unknown))}; choose from {', '.join(NAMES)}")

    if not (options.yardstick / "cliff.c").is_file():
        parser.error(f"there is no cliff.c in {options.yardstick}; leave --yardstick out to use tdlab's own")
    if not shutil.which("cc"):
        parser.error("the C baseline needs a compiler named cc; install gcc or clang")

    yardstick = Yardstick.measure(options.yardstick.resolve())
    print(f"C: plain {yardstick.plain / 1e6:.0f}, vector {(yardstick.vector or 0) / 1e6:.0f} M steps/s")
    short = 0
    for name in options.names or NAMES:
        print(f"\n{name}")
        for figure in importlib.import_module(f"benchmarks.{name}").measure(yardstick):
            print(describe(figure), flush=True)
            short += not figure.met
    print(f"\n{short} targets missed")
    return 1 if short else 0


if __name__ == "__main__":
    sys.exit(main())
