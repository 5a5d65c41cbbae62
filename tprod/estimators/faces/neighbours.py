"""The nearest people in a gallery of feature vectors."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tprod.arrays import Array
from tprod.runtime.threads import for_each, split, thread_count

# Distances are held this many at a time, however many queries and threads there are.
_MOST_DISTANCES = 2**21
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
        queries_each = _MOST_DISTANCES // (thread_count() * len(self.features))
        return split(count, min(256, max(16, queries_each)), 2)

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

    def own_and_other(self, queries: Array, people: Array, places: Array | None = None) -> Array:
        """(2, queries): the distance to the nearest image of the query's person, and of another.

        It is infinite where there is none. Queries that are in the gallery give their `places`.
        """

        def run(part: slice) -> Array:
            scores, is_own = self._scores(queries[part]), people[part, None] == self.people
            rows, distances = np.arange(len(scores)), []
            if places is not None:
                scores[rows, places[part]] = np.inf
            for allowed in (is_own, ~is_own):
                masked = np.where(allowed, scores, np.inf)
                best = masked.argmin(axis=1)
                exists = masked[rows, best] < np.inf
                distances.append(np.where(exists, self._distances(queries[part], best), np.inf))
            return np.array(distances)

        return np.concatenate(for_each(run, self._chunks(len(queries))), axis=1)

    def leave_one_out(self, start: int = 0) -> Array:
        """`own_and_other` for the gallery's images from `start` on, or a sample of many."""
        count = len(self.features)
        tried = np.linspace(start, count - 1, min(count - start, _MOST_TRIAL_QUERIES)).astype(int)
        return self.own_and_other(self.features[tried], self.people[tried], tried)
