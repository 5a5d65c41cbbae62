"""The `tprod` command. Each subcommand imports the library only when it runs, so help is quick."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import tprod
from tprod.cli import compression, demo, faces, graph, recover, svd, train, vnn
from tprod.cli.output import printable

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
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
app.command("recover")(recover.run)


@app.callback(invoke_without_command=True)
def _start(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """t-product and ⋆M tensor algebra. Try: tprod demo"""
    if version or context.invoked_subcommand is None:
        print(tprod.__version__ if version else context.get_help())
        raise typer.Exit


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. A user's mistake ends in one line on stderr and a non-zero status."""
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")  # A legacy code page has no ⋆.
    try:
        return app(arguments, prog_name="tprod", standalone_mode=False) or 0
    except typer.TyperException as error:
        return _fail(getattr(error, "format_message", error.__str__)(), 2)
    except (ValueError, OSError, ImportError) as error:
        return _fail(str(error), 1)
    except MemoryError as error:
        return _fail(f"there is not enough memory. {error}", 1)


def _fail(message: str, status: int) -> int:
    print("tprod: error:", printable(" ".join(message.split())), file=sys.stderr)
    return status
