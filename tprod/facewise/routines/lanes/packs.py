"""A pack: one real or complex number from each of eight faces, which acts like a single number.

With these definitions numba compiles `a * b + c` on packs to vector instructions, so a routine
reads like its textbook form. LLVM splits a pack over as many registers as the machine needs.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_jitable,
    register_model,
    type_callable,
)

from tprod.facewise.routines.lanes import LANES

_INDEX = ir.IntType(32)
_FUSABLE = ("contract",)


def compiled(function: Callable[..., Any]) -> Any:
    """Without the GIL, and kept on disk wherever numba finds a folder to write to."""
    options = {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:
        return numba.njit(function, **options)


step = register_jitable(error_model="numpy")
"""A decorator for the functions that compiled ones call."""


class Pack(types.Type):
    """Held as a vector of real parts, and one of imaginary parts if it is complex."""

    def __init__(self, number: Any) -> None:
        self.number, self.real = number, getattr(number, "underlying_float", number)
        self.is_complex = self.real != number
        super().__init__(f"Pack({number})")


_MASK = Pack(types.boolean)


@register_model(Pack)
class _PackModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Pack) -> None:
        vector = ir.VectorType(manager.lookup(kind.real).get_value_type(), LANES)
        super().__init__(manager, kind, ir.ArrayType(vector, 1 + kind.is_complex))


def _parts(context: Any, builder: Any, kind: Any, value: Any, real: Any) -> list[Any]:
    """The vectors of a pack. A plain number goes into every lane."""
    if isinstance(kind, Pack):
        return cgutils.unpack_tuple(builder, value)
    number = context.cast(builder, value, kind, real)
    vector = ir.Constant(ir.VectorType(number.type, LANES), None)
    for lane in range(LANES):
        vector = builder.insert_element(vector, number, _INDEX(lane))
    return [vector]


def _define(function: Any, count: int, result: Callable[..., Any], on_parts: Any) -> None:
    """Teach numba `function` of `count` packs or numbers. `result` gets the widest one's type."""

    def result_of(*kinds: Any) -> Any:
        packs = [kind for kind in kinds if isinstance(kind, Pack)]
        return result(max(packs, key=lambda x: (x != _MASK, x.is_complex))) if packs else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        real = [x.real for x in signature.args if isinstance(x, Pack)][-1]
        given = zip(signature.args, values, strict=True)
        parts = (_parts(context, builder, kind, value, real) for kind, value in given)
        return cgutils.pack_array(builder, on_parts(builder, *parts))

    typer = [
        lambda a: result_of(a),
        lambda a, b: result_of(a, b),
        lambda a, b, c: result_of(a, b, c),
    ]
    type_callable(function)(lambda _: typer[count - 1])
    lower_builtin(function, Pack, *[types.Any] * (count - 1))(lower)
    if count == 2:
        lower_builtin(function, types.Number, Pack)(lower)


def _add(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    both = [builder.fadd(x, y, flags=_FUSABLE) for x, y in zip(a, b, strict=False)]
    return both + a[len(both) :] + b[len(both) :]


def _negate(builder: Any, a: list[Any]) -> list[Any]:
    return [builder.fneg(x, flags=_FUSABLE) for x in a]


def _multiply(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    terms = [builder.fmul(x, y, flags=_FUSABLE) for x in a for y in b]
    if len(terms) < 4:
        return terms
    return _add(builder, terms[:2], [*_negate(builder, terms[3:]), terms[2]])


def _llvm(name: str) -> Any:
    def call(builder: Any, a: list[Any]) -> list[Any]:
        bits = 32 if a[0].type.element == ir.FloatType() else 64
        signature = ir.FunctionType(a[0].type, [a[0].type])
        routine = cgutils.get_or_insert_function(
            builder.module, signature, f"llvm.{name}.v{LANES}f{bits}"
        )
        return [builder.call(routine, a)]

    return call


def _operation(count: int, result: Callable[..., Any], on_parts: Any) -> Any:
    """A new function of packs, which only compiled code can call."""

    def name() -> None: ...

    _define(name, count, result, on_parts)
    return name


def _same(kind: Pack) -> Pack:
    return kind


def _real(kind: Pack) -> Pack:
    return Pack(kind.real)


for _functions, _on_parts in {
    (operator.add, operator.iadd): _add,
    (operator.sub, operator.isub): lambda ir, a, b: _add(ir, a, _negate(ir, b)),
    (operator.mul, operator.imul): _multiply,
    (operator.truediv,): lambda ir, a, real: [ir.fdiv(x, *real) for x in a],
}.items():
    for _function in _functions:
        _define(_function, 2, _same, _on_parts)
_define(operator.neg, 1, _same, _negate)
_define(abs, 1, _same, _llvm("fabs"))
_define(operator.lt, 2, lambda _: _MASK, lambda ir, a, b: [ir.fcmp_ordered("<", *a, *b)])

sqrt = _operation(1, _same, _llvm("sqrt"))
real = _operation(1, _real, lambda ir, a: a[:1])
conj = _operation(1, _same, lambda ir, a: a[:1] + _negate(ir, a[1:]))
where = _operation(
    3, _same, lambda ir, mask, a, b: [ir.select(*mask, *pair) for pair in zip(a, b, strict=True)]
)


@intrinsic
def any_lane(_: Any, mask: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(builder.extract_value(values[0], 0), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(mask), lower


@intrinsic
def filled(_: Any, packs: Any, number: Any) -> Any:
    """A pack of the kind that the array `packs` holds, with the real `number` in every lane."""
    kind = packs.dtype

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (part,) = _parts(context, builder, number, values[1], kind.real)
        return cgutils.pack_array(builder, [part] + [part.type(None)] * kind.is_complex)

    return kind(packs, number), lower


@intrinsic
def as_packs(_: Any, room: Any) -> Any:
    """An array (..., LANES), which the caller keeps alive, as an array (...) of packs."""
    kind = types.Array(Pack(room.dtype), room.ndim - 1, "C", aligned=False)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = context.make_array(room)(context, builder, values[0])
        made = context.make_array(kind)(context, builder)
        shape, strides = (
            cgutils.unpack_tuple(builder, x)[:-1] for x in (given.shape, given.strides)
        )
        data = builder.bitcast(given.data, made.data.type)
        context.populate_array(
            made, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None
        )
        return made._getvalue()

    return kind(room), lower


@intrinsic
def _with_lane(_: Any, pack: Any, lane: Any, number: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = cgutils.unpack_tuple(builder, values[0])
        parts = cgutils.unpack_tuple(builder, values[2], 2) if pack.is_complex else values[2:]
        pairs = zip(vectors, parts, strict=True)
        return cgutils.pack_array(builder, [builder.insert_element(*x, values[1]) for x in pairs])

    return pack(pack, lane, number), lower


@intrinsic
def _lane(_: Any, pack: Any, lane: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = cgutils.unpack_tuple(builder, values[0])
        parts = [builder.extract_element(vector, values[1]) for vector in vectors]
        return cgutils.make_anonymous_struct(builder, parts) if pack.is_complex else parts[0]

    return pack.number(pack, lane), lower


@step
def load(packs: Any, rows: Any, first: int) -> None:
    """Fill `packs` from the rows (faces, entries) from `first` on. The last face repeats."""
    for i in range(len(packs)):
        pack = filled(packs, 0)
        for lane in range(LANES):
            pack = _with_lane(pack, lane, rows[min(first + lane, len(rows) - 1), i])
        packs[i] = pack


@step
def store(packs: Any, rows: Any, first: int) -> None:
    """The reverse of `load`."""
    for i in range(len(packs)):
        for lane in range(LANES):
            rows[min(first + lane, len(rows) - 1), i] = _lane(packs[i], lane)
