"""The `tprod` command. Each subcommand imports the library only when it runs, so help is quick."""

import contextlib
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import tprod
from tprod.cli import (
    compression,
    demo,
    faces,
    graph,
    options,
    pca,
    recover,
    signals,
    svd,
    train,
    vnn,
)
from tprod.cli.output import printable
from tprod.runtime import compiling

# torch has no class of its own for the host's memory.
_OUT_OF_MEMORY = ("out of memory", "can't allocate memory")

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("demo")(demo.run)
app.command("svd")(svd.run)
app.command("compress")(compression.compress)
app.command("decompress")(compression.decompress)
app.command("info")(compression.info)
app.add_typer(faces.app, name="faces")
app.command("train")(train.train)
app.command("classify")(train.classify)
app.add_typer(graph.app, name="graph")
app.command("vnn")(vnn.run)
app.command("pca")(pca.run)
app.command("recover")(recover.run)


@app.callback(invoke_without_command=True)
def _start(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """t-product and star-M tensor algebra. Try: tprod demo"""
    if version:
        print(tprod.__version__)
        raise typer.Exit
    options.help_without_command(context)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. A user's mistake ends in one line on stderr and a non-zero status.

    Without `arguments` the command is the process's own, and takes charge of its signals.
    """
    if hasattr(sys.stdout, "reconfigure"):
        # Names stay distinct in any code page, and a closed pipe is met before the exit.
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        with (
            signals.unwinding() if arguments is None else contextlib.nullcontext(),
            compiling.only_from(compiling.FEWEST_ENTRIES_ONCE),
        ):
            return app(arguments, prog_name="tprod", standalone_mode=False) or 0
    except typer.TyperException as error:
        return _fail(getattr(error, "format_message", error.__str__)(), 2)
    except (ValueError, OSError, ImportError) as error:
        return _fail(str(error), 1)
    except (MemoryError, RuntimeError) as error:
        if str(error).startswith("Symlink loop"):  # Later Pythons make this an OSError.
            return _fail(str(error), 1)
        if isinstance(error, RuntimeError) and not any(x in str(error) for x in _OUT_OF_MEMORY):
            raise
        return _fail(f"there is not enough memory. {error}", 1)


def _fail(message: str, status: int) -> int:
    print("tprod: error:", printable(" ".join(message.split())), file=sys.stderr)
    try:
        print(end="", flush=True)
    except OSError:  # On a full disk, Python would try again at exit and complain at length.
        sys.stdout = None
    return status
