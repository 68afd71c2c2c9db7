"""Tests gpuenv on a machine with a GPU, and saves every raw output. It needs no network, uv or root."""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

from bench import Bench, Failed, Skipped
from steps import all_steps


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/hardware-check", description=__doc__)
    add = parser.add_argument
    add("--python", default="python3", help="a Python that has CuPy; it is not changed (default: python3)")
    add(
        "--out",
        type=Path,
        default=Path("hardware-results"),
        metavar="DIR",
        help="a new or empty folder (default: %(default)s)",
    )
    add("--seconds", type=float, default=570, help="the time limit of the whole run (default: 570)")
    options = parser.parse_args()
    if not shutil.which(options.python):
        parser.error(
            f"--python {options.python}: there is no such program; for an environment, name its bin/python"
        )
    if os.path.lexists(options.out) and not (options.out.is_dir() and not any(options.out.iterdir())):
        parser.error(f"{options.out} exists and is not an empty folder; name another with --out")
    if not options.seconds > 0:
        parser.error("--seconds must be above 0")
    return options


def run_steps(bench: Bench) -> list[str]:
    verdicts = []
    with (bench.out / "summary.txt").open("w", buffering=1) as summary:
        for name, step in all_steps(bench):
            try:
                verdict, detail = "passed", step()
            except Skipped as reason:
                verdict, detail = "skipped", str(reason)
            except Failed as reason:
                verdict, detail = "failed", str(reason)
            verdicts.append(verdict)
            for stream in (sys.stdout, summary):
                print(f"{verdict:<8}{name}: {detail}", file=stream, flush=True)
    return verdicts


def main() -> None:
    options = parse_arguments()
    python = os.path.abspath(shutil.which(options.python))
    try:
        options.out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="hardware-check-") as scratch:
            verdicts = run_steps(Bench(python, options.out.resolve(), Path(scratch), options.seconds))
    except (OSError, Failed) as error:
        print(f"hardware-check: {error}", file=sys.stderr)
        sys.exit(2)
    counts = ", ".join(f"{verdicts.count(verdict)} {verdict}" for verdict in ("passed", "failed", "skipped"))
    print(f"{counts}. The raw outputs are in {options.out}.")
    sys.exit("failed" in verdicts)


if __name__ == "__main__":
    main()
