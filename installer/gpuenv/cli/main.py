"""Runs one command, prints its result, and turns every error into a message and an exit code."""

import inspect
import json
import logging
import signal
import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, fields
from typing import Any, Protocol

from gpuenv._support.secrets import redacted
from gpuenv._support.set_aside import SET_ASIDE
from gpuenv.cli import views
from gpuenv.cli.command import Command
from gpuenv.cli.markdown import markdown_lines
from gpuenv.cli.parser import build_parser, completion_script
from gpuenv.cli.streams import lost_output, protect_streams
from gpuenv.cli.terminal import LiveProgress, LoggedProgress, PlainProgress, is_styled, write_lines
from gpuenv.errors import GpuenvError, bad_input, failure
from gpuenv.observer import SILENT
from gpuenv.report import Finding, Report

_INTERRUPTED = 130


class Result(Protocol):
    """What every function of the public API returns."""

    @property
    def findings(self) -> tuple[Finding, ...]: ...

    @property
    def exit_code(self) -> int: ...

    def to_json(self) -> dict[str, Any]: ...


@dataclass(frozen=True, kw_only=True)
class Output:
    """The options that choose what is printed. All other options are arguments of the command's function."""

    json: bool = False
    markdown: bool = False
    quiet: bool = False
    verbose: int = 0
    advisories: bool = False


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    _prepare_process()
    try:
        exit_code = _run(arguments)
        if lost := lost_output():
            write_lines(views.finding_lines(lost.findings), sys.stderr)
            return exit_code or 1
        return exit_code
    except KeyboardInterrupt as cause:
        error = failure("interrupted", "gpuenv was interrupted", fix="run the same command again")
        error.findings += getattr(cause, "findings", ())
        error.exit_code = _INTERRUPTED
    except OSError as cause:
        error = failure(
            "system-error",
            ": ".join(map(str, filter(None, (cause.filename2 or cause.filename, cause.strerror or cause)))),
        )
        error.findings += getattr(cause, "findings", ())
    except GpuenvError as cause:
        error = cause
    _print_error(error, arguments)
    return error.exit_code


def _prepare_process() -> None:
    protect_streams()
    # Slurm and CI stop a job with SIGTERM; clean up as after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # nohup ignores it
        signal.signal(signal.SIGHUP, signal.default_int_handler)


def _run(arguments: list[str]) -> int:
    options = vars(build_parser().parse_args(arguments))
    if "shell" in options:
        print(completion_script(options["shell"]))
        return 0
    command: Command = options.pop("command")
    given = [field.name for field in fields(Output) if field.name in options]
    output = Output(**{name: options.pop(name) for name in given})
    if output.json and output.markdown:
        raise bad_input("--json and --markdown cannot be used together", fix="give one of them")
    _start_logging(output.verbose)
    with closing(_progress_for(output)) as progress:
        result: Result = _call(command, options, output, progress)
    _print_result(result, command, output)
    return result.exit_code


def _start_logging(verbosity: int) -> None:
    if verbosity == 1:
        logging.basicConfig(format="%(message)s")
        logging.getLogger("gpuenv").setLevel(logging.INFO)
    elif verbosity > 1:
        logging.basicConfig(format="%(relativeCreated)7.0f ms  %(message)s")
        logging.getLogger("gpuenv").setLevel(logging.DEBUG)


def _call(command: Command, options: dict[str, Any], output: Output, progress: PlainProgress) -> Any:
    function = command.load_function()
    parameters = inspect.signature(function).parameters
    if "observer" in parameters:
        options["observer"] = SILENT if output.quiet and output.verbose < 2 else progress
    if "confirm" in parameters:
        options["confirm"] = progress.confirm
    return function(**options)


def _progress_for(output: Output) -> PlainProgress:
    announces = not (output.json or output.quiet)
    if output.verbose > 1:
        return LoggedProgress(announces=announces)
    if output.verbose or not is_styled(sys.stderr):
        return PlainProgress(announces=announces)
    return LiveProgress(announces=announces)


def _print_result(result: Result, command: Command, output: Output) -> None:
    if output.json:
        _print_json(result)
        return
    if isinstance(result, Report) and output.markdown:
        write_lines(markdown_lines(result), sys.stdout)
        return
    if isinstance(result, Report) and not output.advisories:
        result = views.fold_minor_advisories(result)
    lines = list(command.view(result))
    if output.quiet:
        urgent = [each for each in result.findings if each.severity == "error" or each.id == SET_ASIDE]
        lines = [*views.finding_lines(urgent), lines[command.summary_line]]
    write_lines(lines, sys.stdout)


def _print_error(error: GpuenvError, arguments: list[str]) -> None:
    # The error may be that the arguments do not parse, so they are searched as they were typed.
    if "--json" in arguments:
        _print_json(Report(findings=error.findings))
    elif "--markdown" in arguments:
        write_lines(markdown_lines(Report(findings=error.findings)), sys.stdout)
    else:
        write_lines(views.finding_lines(error.findings), sys.stderr)


def _print_json(result: Result) -> None:
    print(json.dumps(redacted(result.to_json()), indent=2), flush=True)
