"""Argument parsing, output and exit codes that all commands share."""

from __future__ import annotations

import gc
import json
import os
import signal
import sys
from dataclasses import dataclass
from typing import Any, Callable, Mapping, NamedTuple, Sequence, TypeVar

from cap_core.errors import EXIT_BAD_INPUT, CapError
from cap_core.utils.public_keys import from_public, make_public_type, to_public
from cap_core.utils.settings import setting

T = TypeVar("T")


class CommandResult(NamedTuple):
    """The output of a command: `data` with `--json`, and `text` without."""

    data: dict[str, Any]
    text: str
    exit_code: int = 0


class PackageExtra(NamedTuple):
    """An optional dependency group of the package, and the modules that only it installs."""

    name: str
    purpose: str
    modules: tuple[str, ...]
    min_python: str = "3.10"


@dataclass(frozen=True)
class Command:
    """The options of every command."""

    json: bool = setting(False, "Print one JSON object, and nothing else, on standard output.")


def parse_command_line(
    options_type: type[T], args: Sequence[str] | None = None, *, default: T | None = None, prog: str | None = None
) -> T:
    """Parse a command line into a dataclass. The flags are the public keys of its fields.

    Args:
        options_type: The dataclass to build.
        args: The arguments, or None for `sys.argv[1:]`.
        default: An instance whose values replace the defaults of the fields.
        prog: The program name in the usage text.

    Raises:
        SystemExit: After printing the help or a usage error.
    """
    import tyro  # Imported lazily, because the nodes do not need it.

    defaults: dict[str, Any] = {} if default is None else {"default": to_public(default)}
    return from_public(options_type, tyro.cli(make_public_type(options_type), prog=prog, args=args, **defaults))


def parse_subcommand(
    commands: Mapping[str, type],
    args: Sequence[str] | None = None,
    *,
    prog: str | None = None,
    description: str | None = None,
) -> Any:
    """Like `parse_command_line`, but the first argument selects the dataclass from `commands`."""
    import tyro

    public_types = {name: make_public_type(command) for name, command in commands.items()}
    parsed = tyro.extras.subcommand_cli_from_dict(public_types, prog=prog, description=description, args=args)
    return next(from_public(commands[name], parsed) for name in commands if type(parsed) is public_types[name])


def run_cli(program: str, run: Callable[[], CommandResult], extra: PackageExtra) -> None:
    """Call `run`, print its result unless that is empty, and exit with its exit code.

    A `CapError`, or a missing module of `extra`, is printed without a traceback and exits with `EXIT_BAD_INPUT`.
    """
    as_json = "--json" in sys.argv[1:]
    original_stdout = os.fdopen(os.dup(sys.stdout.fileno()), "w", errors="backslashreplace")
    if as_json:  # Libraries and child processes also write to stdout, so redirect the descriptor to stderr.
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    try:
        result = _run_with_install_hint(run, extra)
    except CapError as error:
        print(f"{program}: {_escape_control_characters(str(error))}", file=sys.stderr)
        result = CommandResult({"error": str(error)}, "", EXIT_BAD_INPUT)
    except SystemExit as parser_exit:  # The parser has printed the usage or the help.
        message = f"The command line is invalid. See `{program} --help`." if parser_exit.code else None
        result = CommandResult({"error": message}, "", EXIT_BAD_INPUT if parser_exit.code else 0)
    except KeyboardInterrupt:
        result = CommandResult({"error": "Interrupted."}, "", 128 + signal.SIGINT)
    if result.data if as_json else result.text:
        output = json.dumps(result.data) if as_json else _escape_control_characters(result.text)
        print(output, file=original_stdout, flush=True)
    if "triton" not in sys.modules:  # Torch's optimizers import it, and it prints a leak report for frozen objects.
        gc.freeze()  # Otherwise the garbage collector spends seconds on the imported modules at exit.
    sys.exit(result.exit_code)


def _escape_control_characters(text: str) -> str:
    """Escape non-printable characters, so that text from a file cannot inject terminal escape sequences."""
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)


def _run_with_install_hint(run: Callable[[], CommandResult], extra: PackageExtra) -> CommandResult:
    try:
        return run()
    except ModuleNotFoundError as error:
        if error.name not in extra.modules:
            raise
        raise CapError(
            f"{extra.purpose} needs {error.name} and Python {extra.min_python} or later. "
            f"Reinstall CAP with the extra `{extra.name}`; in a checkout: pip install '.[{extra.name}]'"
        ) from None
