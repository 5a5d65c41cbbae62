"""Deep blocks as sequences of one kind of step, with their inverse and their derivative.

Arrays are NumPy's or torch's. A state is held as slices (tubes, samples, rows), and the weights as
faces (layers, faces, rows in, rows out), which multiply a state's faces from the right.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tprod.arrays import Array, namespace
from tprod.nn.passes import slices
from tprod.nn.passes.slices import Activation, add_scaled, mix


class Kick(NamedTuple):
    """state[target] += step · σ(W ⋆ state[source] + B), or with no step, state[target] = σ(...)."""

    layer: int
    source: int
    target: int
    step: float | None
    transposed: bool = False


class Side(NamedTuple):
    """What a product with W, or with Wᵀ, takes. The matrices are None for one face and M = 1."""

    analysis: Array | None
    faces: Array
    synthesis: Array | None


Trace = tuple[Array, Array]
"""The faces that a kick multiplied, and what its activation gave."""


class Flow(NamedTuple):
    kicks: Sequence[Kick]
    activation: Activation
    sides: tuple[Side, Side]
    """For W and for Wᵀ."""
    bias: Array | None

    def force(self, kick: Kick, states: list[Array]) -> Trace:
        side = self.sides[int(kick.transposed)]  # torch 2.11 compiles no bool as an index.
        faces = mix(side.analysis, states[kick.source])
        inputs = mix(side.synthesis, faces @ side.faces[kick.layer])
        if self.bias is not None:
            inputs += self.bias[kick.layer]
        return faces, slices.activate(inputs, self.activation)

    def run(self, start: Sequence[Array], traces: list[Trace] | None = None) -> list[Array]:
        """The final states. What the derivative needs is appended to `traces`."""
        states = [slices.own(state) for state in start]
        for kick in self.kicks:
            faces, outputs = self.force(kick, states)
            if kick.step is None:
                states[kick.target] = outputs
            else:
                states[kick.target] = add_scaled(states[kick.target], outputs, kick.step)
            if traces is not None:
                traces.append((faces, outputs))
        # The last output of a plain layer is also its trace, and the caller may overwrite it.
        return [slices.own(x) for x in states] if self.kicks[-1].step is None else states

    def pull_back(
        self,
        by_end: Sequence[Array],
        traces: Sequence[Trace],
        end: Sequence[Array],
        wants_start: bool,
    ) -> tuple[list[Array], Array, Array]:
        """Gradients by the first states, the weight faces and the bias slices.

        Without `traces`, each kick is undone from the `end` states, which finds its trace again.
        """
        xp = namespace(by_end[0])
        by_state, states = [slices.own(x) for x in by_end], [slices.own(x) for x in end]
        by_faces = xp.empty_like(self.sides[0].faces)
        by_bias: dict[int, Array] = {}
        for position, kick in reversed(list(enumerate(self.kicks))):
            side, step = self.sides[kick.transposed], 1.0 if kick.step is None else kick.step
            faces, outputs = traces[position] if traces else self.force(kick, states)
            by_inputs = slices.times_slope(by_state[kick.target], outputs, self.activation)
            by_product = mix(_transposed(side.synthesis), by_inputs)

            is_first, summed = kick.layer not in by_bias, slices.sum_samples(by_inputs)
            pair = (by_product.mT, faces) if kick.transposed else (faces.mT, by_product)
            slices.add_product(by_faces[kick.layer], *pair, step, is_first)
            by_bias[kick.layer] = (
                step * summed if is_first else add_scaled(by_bias[kick.layer], summed, step)
            )
            if position == 0 and not wants_start:
                break
            undone = by_product @ self.sides[not kick.transposed].faces[kick.layer]
            by_source = mix(_transposed(side.analysis), undone)
            if kick.step is None:
                by_state[kick.source] = by_source
            else:
                by_state[kick.source] = add_scaled(by_state[kick.source], by_source, step)
            if not traces:
                states[kick.target] = add_scaled(states[kick.target], outputs, -step)
        return by_state, by_faces, xp.stack([by_bias[layer] for layer in sorted(by_bias)])


def _transposed(matrix: Array | None) -> Array | None:
    return None if matrix is None else matrix.T
