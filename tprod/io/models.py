"""Fitted models as files, without pickle. docs/format.md has the layout."""

import io
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tprod.io import container
from tprod.io.arrays.numpy_files import decode_npy

KIND, VERSION = b"MODL", 1

Convert = Callable[[Any], Any]


def save_state(
    path: str | os.PathLike[str], model: str, state: Mapping[str, Any], describe: Convert
) -> None:
    """`describe` turns whatever is not JSON, a tuple or an array into a dict of such things."""
    with container.writing(Path(path), KIND, VERSION) as writer:

        def encode(value: Any) -> Any:
            if isinstance(value, np.ndarray):
                buffer = io.BytesIO()
                np.save(buffer, value, allow_pickle=False)
                writer.add(buffer.getvalue())
                return {"$array": len(writer.blocks) - 1}
            if isinstance(value, np.generic):
                return value.item()
            if isinstance(value, list | tuple):
                items = [encode(item) for item in value]
                return items if isinstance(value, list) else {"$tuple": items}
            if isinstance(value, Mapping):
                return {name: encode(item) for name, item in value.items()}
            is_plain = value is None or isinstance(value, str | int | float)
            return value if is_plain else encode(describe(value))

        writer.header = {"model": model, "state": encode(state)}


def model_in(path: str | os.PathLike[str]) -> str:
    with container.reading(Path(path), KIND, VERSION) as reader:
        return reader.header["model"]


@contextmanager
def loading_state(
    path: str | os.PathLike[str], model: str, rebuild: Convert
) -> Iterator[dict[str, Any]]:
    """The saved state. `rebuild` sees each dict, and undoes `describe`."""
    with container.reading(Path(path), KIND, VERSION) as reader:
        if reader.header["model"] != model:
            raise ValueError(f"its model is {reader.header['model']}, not {model}")

        def decode(value: Any) -> Any:
            if isinstance(value, list):
                return [decode(item) for item in value]
            if not isinstance(value, dict):
                return value
            if "$array" in value:
                block = reader.block(value["$array"])
                return decode_npy(io.BytesIO(block), len(block))
            if "$tuple" in value:
                return tuple(decode(value["$tuple"]))
            return rebuild({name: decode(item) for name, item in value.items()})

        yield decode(reader.header["state"])
