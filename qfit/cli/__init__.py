"""The ``qfit`` command. Each command's module has ``add_arguments(parser)`` and ``run(args)``.

Those modules import NumPy and the rest only inside functions, so that help is immediate.
"""

import argparse
import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

import qfit

from . import compile, demo, fit, spectrum, states, study, superstat, tail
from .arguments import Parser, positive_integer
from .output import BAD_INPUT, NO_ESTIMATE, check_outputs, in_flags, say

if TYPE_CHECKING:
    from numba.core.event import Event

_INTERRUPTED, _BROKEN_PIPE = 130, 141  # a shell's codes for SIGINT and SIGPIPE
_COMMANDS = {
    "fit": fit,
    "tail": tail,
    "spectrum": spectrum,
    "states": states,
    "superstat": superstat,
    "study": study,
    "demo": demo,
    "compile": compile,
}
_EPILOG = """\
examples:
  qfit demo
  qfit fit prices.csv --column close --log-returns --plot fit.png
  qfit fit --help

exit codes:
  0  done
  1  the data has no estimate
  2  a wrong argument, or input that cannot be read
"""


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:  # type: ignore[override]
        from importlib import metadata

        try:
            print("qfit", metadata.version("qfit-tsallis"))
        except metadata.PackageNotFoundError:
            print("qfit (not installed, so without a version)")
        parser.exit()


def build_parser() -> Parser:
    parser = Parser(prog="qfit", description=qfit.__doc__.splitlines()[0], epilog=_EPILOG)
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module in _COMMANDS.items():
        title, _, examples = (module.__doc__ or "").partition("\n\n")
        summary = title[:1].lower() + title[1:-1]
        command = commands.add_parser(name, help=summary, description=title, epilog=examples)
        command.add_argument(
            "--workers", type=positive_integer, metavar="N", help="threads (default: all cores)"
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


@contextmanager
def _announcing_compilation() -> Iterator[None]:
    from numba.core import event

    class Announcer(event.Listener):
        said = False

        def on_start(self, started: "Event") -> None:
            if started.data["dispatcher"].py_func.__module__.startswith("qfit.") and not self.said:
                self.said = True
                say("compiling for the first time; the code is kept for later runs")

        def on_end(self, ended: "Event") -> None:
            pass

    with event.install_listener("numba:compile", Announcer()):
        yield


def _inputs(args: argparse.Namespace) -> list[str]:
    if "files" not in args:
        return []
    from .reading import shards

    return [file for path in args.files or ["-"] for file in (path, *shards(path))]


def _run(args: argparse.Namespace) -> int:
    check_outputs(args, _inputs(args))
    workers = qfit.set_workers(args.workers) if args.workers else nullcontext()
    with workers, _announcing_compilation(), warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: say(f"warning: {message}")  # type: ignore
        code: int = args.run(args)
    sys.stdout.flush()
    return code


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code. `argv` defaults to the program's arguments."""
    if argv is None:
        argv = sys.argv[1:]
        # Collecting among the libraries' objects, as they load and at exit, is a third of a run.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show
    try:
        return _run(build_parser().parse_args(argv or ["--help"]))
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt:
        say("interrupted")
        return _INTERRUPTED
    except BrokenPipeError:
        # The reader, such as `head`, has left. Python would flush again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except OSError as error:
        say(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except MemoryError:
        say("error: out of memory; give less data at a time, or a .npy file")
    except (ValueError, ImportError) as error:
        say(f"error: {in_flags(error)}")
        if isinstance(error, qfit.FitError):
            return NO_ESTIMATE
    return BAD_INPUT
