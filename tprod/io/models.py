"""Fitted models as files, without pickle. docs/format.md has the layout.

A model joins in by deriving from `Savable`, and by having a row in `tprod.loading`.
"""

import io
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import UnionType
from typing import Any, ClassVar, Self

import numpy as np

from tprod.arrays import extras, to_numpy
from tprod.arrays.libraries import is_torch
from tprod.io import container
from tprod.io.arrays.numpy_files import decode_npy

KIND, VERSION = b"MODL", 1

Convert = Callable[[Any], Any]


class Savable:
    """`save` and `load` for a scikit-learn estimator.

    The file holds its parameters, and the attributes that `_saved` names. Once they are back in
    place, `_check_loaded` refuses any that do not fit the others.
    """

    _saved: ClassVar[tuple[str, ...]] = ()
    _name_in_files: ClassVar[str | None] = None
    """By default the name of the class."""
    _conversions: ClassVar[tuple[Convert, Convert]]
    """The `describe` of `save_state`, and the `rebuild` of `loading_state`."""

    get_params: Callable[..., dict[str, Any]]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to a versioned, checksummed file, which `tprod.load` opens.

        Args:
            path: The file, which is written whole or not at all. It holds no code. An earlier
                model is replaced, and any other file is not.
        """
        from sklearn.utils.validation import check_is_fitted

        check_is_fitted(self)
        name = self._name_in_files or type(self).__name__
        save_state(path, name, self._state(), self._conversions[0])

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: str = "cpu") -> Self:
        """As `tprod.load`, but a model of any other class is refused."""
        with loading_state(path, cls._name_in_files or cls.__name__, cls._conversions[1]) as state:
            model = cls._from_state(state)
        model.device = device  # type: ignore[attr-defined]
        return model

    def _state(self) -> dict[str, Any]:
        parameters = self.get_params(deep=False)
        parameters.pop("device", None)  # A file must open on a machine without it.
        if isinstance(parameters.get("random_state"), np.random.RandomState | np.random.Generator):
            parameters["random_state"] = None  # It has done its work, and is not a value.
        state = {"parameters": parameters, **{name: getattr(self, name) for name in self._saved}}
        if hasattr(self, "feature_names_in_"):
            state["feature_names"] = self.feature_names_in_.tolist()
        return state

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        model = cls(**state["parameters"])
        for name in cls._saved:
            setattr(model, name, state[name])
        if "feature_names" in state:
            names = np.array(state["feature_names"], object)
            require_like("feature_names", names, Shaped((state["n_features_in_"],), "O"))
            model.feature_names_in_ = names  # type: ignore[attr-defined]
        model._check_loaded()
        return model

    def _check_loaded(self) -> None:
        """Call `_require` on every attribute in `_saved`."""
        raise NotImplementedError

    def _require(self, **expected: Any) -> None:
        """`require_like` for the attributes of these names."""
        require_like("", {name: getattr(self, name) for name in expected}, expected)


@dataclass(frozen=True)
class Shaped:
    """What is expected of a NumPy array, which may never hold NaN."""

    shape: tuple[int | str, ...]
    """A name stands for any length, but for the same one wherever it comes again."""
    kinds: str = "f"
    """NumPy's letters for the kinds of dtype that will do."""
    below: int | None = None
    """For indices, which must be from 0 to one less than this."""


def require_like(name: str, found: Any, expected: Any) -> None:
    """Refuse a loaded value that is not as expected. Broadcasting would often let it through.

    Args:
        expected: A `Shaped`; an array or tensor, whose shape and dtype `found` must have; a type;
            a set or range of choices; a dict, list or tuple of these; or else the very value.
    """
    _compare(name, found, expected, {})


def _compare(name: str, found: Any, expected: Any, lengths: dict[str, int]) -> None:
    parts: list[tuple[str, Any, Any]] = []
    if isinstance(expected, Shaped):
        _compare_array(name, found, expected, lengths)
        return
    if isinstance(expected, np.ndarray) or is_torch(expected):
        is_like = _summary(found) == _summary(expected)
    elif isinstance(expected, Mapping):
        is_like = isinstance(found, Mapping)
        if is_like and (odd := found.keys() ^ expected.keys()):
            key = min(odd, key=str)
            raise container.DamagedError(f"{name} {'has' if key in found else 'lacks'} {key!r}")
        if is_like:
            parts = [(f"{name}.{x}".lstrip("."), found[x], expected[x]) for x in expected]
    elif isinstance(expected, list | tuple):
        is_like = isinstance(found, list | tuple) and len(found) == len(expected)
        if is_like:
            parts = [(f"{name}[{i}]", found[i], one) for i, one in enumerate(expected)]
    elif isinstance(expected, type | UnionType):
        is_like = isinstance(found, expected)
    else:
        choices = expected if isinstance(expected, set | range) else [expected]
        is_like = isinstance(found, str | int | float | None) and found in choices
    if not is_like:
        raise container.DamagedError(f"{name} is {_summary(found)}, not {_summary(expected)}")
    for part in parts:
        _compare(*part, lengths)


def _compare_array(name: str, found: Any, expected: Shaped, lengths: dict[str, int]) -> None:
    _compare(name, found, np.ndarray, lengths)
    if found.ndim == len(expected.shape):
        for wanted, length in zip(expected.shape, found.shape, strict=True):
            if isinstance(wanted, str):
                lengths.setdefault(wanted, length)
    shape = tuple(lengths.get(x, x) if isinstance(x, str) else x for x in expected.shape)
    if found.shape != shape:
        raise container.DamagedError(f"{name} has shape {found.shape}, not {shape}")
    if found.dtype.kind not in expected.kinds:
        raise container.DamagedError(f"{name} cannot have dtype {found.dtype}")
    if found.dtype.kind in "fc" and np.isnan(found).any():
        raise container.DamagedError(f"{name} holds NaN")
    if expected.below is not None and ((found < 0) | (found >= expected.below)).any():
        raise container.DamagedError(f"{name} has entries outside 0 to {expected.below - 1}")


def _summary(value: Any) -> str:
    if isinstance(value, np.ndarray) or is_torch(value):
        return f"{value.dtype} of shape {tuple(value.shape)}"
    if isinstance(value, list | tuple | Mapping):
        return f"a {type(value).__name__} of {len(value)}"
    return value.__name__ if isinstance(value, type) else f"{value!r:.60}"


def save_state(
    path: str | os.PathLike[str], model: str, state: Mapping[str, Any], describe: Convert
) -> None:
    """`describe` turns whatever is not JSON, a tuple, an array or a tensor into a dict of those."""
    container.check_replaceable(Path(path), KIND)
    with container.writing(Path(path), KIND, VERSION) as writer:

        def encode(value: Any) -> Any:
            if isinstance(value, np.ndarray):
                buffer = io.BytesIO()
                np.save(buffer, value, allow_pickle=False)
                writer.add(buffer.getvalue())
                return {"$array": len(writer.blocks) - 1}
            if isinstance(value, np.generic):
                return value.item()
            if is_torch(value):
                return encode(_describe_tensor(value))
            if isinstance(value, list | tuple):
                items = [encode(item) for item in value]
                return items if isinstance(value, list) else {"$tuple": items}
            if isinstance(value, Mapping):
                return {name: encode(item) for name, item in value.items()}
            is_plain = value is None or isinstance(value, str | int | float)
            return value if is_plain else encode(describe(value))

        writer.header = {"model": model, "state": encode(state)}


def model_in(path: str | os.PathLike[str]) -> str:
    """The name of the model that a file holds."""
    with container.reading(Path(path), KIND, VERSION) as reader:
        require_like("model", reader.header["model"], str)
        return reader.header["model"]


@contextmanager
def loading_state(
    path: str | os.PathLike[str], model: str, rebuild: Convert, device: Any = "cpu"
) -> Iterator[dict[str, Any]]:
    """The saved state, with tensors on `device`. `rebuild` sees each dict, to undo `describe`."""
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
            decoded = {name: decode(item) for name, item in value.items()}
            return _rebuild_tensor(decoded, device) if "$tensor" in value else rebuild(decoded)

        yield decode(reader.header["state"])


def _describe_tensor(tensor: Any) -> dict[str, Any]:
    if str(tensor.dtype) == "torch.bfloat16":  # NumPy has none. float32 holds each of its values.
        return {"$tensor": to_numpy(tensor.float()), "bfloat16": True}
    return {"$tensor": to_numpy(tensor)}


def _rebuild_tensor(described: dict[str, Any], device: Any) -> Any:
    try:
        import torch
    except ImportError:
        raise extras.missing("torch", "opening a saved network") from None
    tensor = torch.tensor(described["$tensor"], device=device)
    return tensor.bfloat16() if described.get("bfloat16") else tensor
