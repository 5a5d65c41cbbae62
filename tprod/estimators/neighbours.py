"""The nearest people in a gallery of feature vectors."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tprod.arrays import Array
from tprod.faces.threads import for_each, split

# Distances are held this many at a time, however many queries there are.
_MOST_DISTANCES = 2**20
_MOST_TRIAL_QUERIES = 2000


class Matches(NamedTuple):
    """For each query, the nearest different people. Each array is (queries, k), the best first."""

    people: Array
    distances: Array
    images: Array
    """Which gallery image matched, counting in the order of `fit` and then `enroll`."""


class Gallery:
    def __init__(self, features: Array, people: Array) -> None:
        self.features, self.people = features, people
        self._half_squares = np.vecdot(features, features) / 2

    def _scores(self, queries: Array) -> Array:
        """Half the squared distances, less a constant for each query."""
        scores = queries @ self.features.T
        return np.subtract(self._half_squares, scores, out=scores)

    def _chunks(self, count: int) -> list[slice]:
        return split(count, min(256, max(16, _MOST_DISTANCES // len(self.features))), 2)

    def _distances(self, queries: Array, images: Array) -> Array:
        """Measured directly, since the scores lose small distances to cancellation."""
        return np.linalg.norm(queries - self.features[images], axis=1)

    def nearest(self, queries: Array, k: int) -> Matches:
        def ranks(chunk: Array) -> Iterator[tuple[Array, Array]]:
            scores = self._scores(chunk)
            for _ in range(k):
                best = scores.argmin(axis=1)
                yield best, self._distances(chunk, best)
                scores[self.people[best, None] == self.people] = np.inf

        found = for_each(
            lambda part: np.array(list(ranks(queries[part]))), self._chunks(len(queries))
        )
        images, distances = np.concatenate(found, axis=2).transpose(1, 2, 0)
        order = distances.argsort(axis=1, kind="stable")
        images, distances = (
            np.take_along_axis(x, order, 1) for x in (images.astype(int), distances)
        )
        return Matches(self.people[images], distances, images)

    def leave_one_out(self) -> tuple[Array, Array]:
        """Gallery images' distances to the nearest other one of their own person, and of another.

        They are infinite where there is none. A large gallery is sampled.
        """
        count = len(self.features)
        tried = np.linspace(0, count - 1, min(count, _MOST_TRIAL_QUERIES)).astype(int)

        def run(part: slice) -> Array:
            own = tried[part]
            queries, rows = self.features[own], np.arange(len(own))
            scores, is_same = self._scores(queries), self.people[own, None] == self.people
            scores[rows, own] = np.inf
            distances = []
            for allowed in (is_same, ~is_same):
                masked = np.where(allowed, scores, np.inf)
                best = masked.argmin(axis=1)
                distances.append(
                    np.where(masked[rows, best] < np.inf, self._distances(queries, best), np.inf)
                )
            return np.array(distances)

        same, other = np.concatenate(for_each(run, self._chunks(len(tried))), axis=1)
        return same, other
