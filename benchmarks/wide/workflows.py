"""Estimators, solvers and readers beside the scripts that they replace."""

import functools
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.ndimage
import scipy.sparse
import torch
from PIL import Image
from sklearn.linear_model import RidgeCV
from sklearn.neighbors import KNeighborsClassifier

import tprod
from benchmarks.baselines import WithNumPy
from benchmarks.inputs import synthetic
from benchmarks.recovery import distance, textbook_admm
from benchmarks.wide.case import Case
from tprod import estimators

# Samples, height and width; samples and features; and lines of a file.
IMAGES = {"tiny": (12, 9, 8), "usual": (240, 56, 44), "large": (2400, 56, 44)}
TABLES = {"tiny": (30, 6), "usual": (400, 90), "large": (4000, 90)}
CUBES = {"tiny": (14, 12, 6), "usual": (70, 56, 20), "large": (150, 120, 44)}
LINES = {"tiny": 200, "usual": 40_000, "large": 400_000}
COMPONENTS = 5

_folder = tempfile.TemporaryDirectory()
FOLDER = Path(_folder.name)


def images(size):
    count, height, width = IMAGES[size]
    return np.abs(synthetic(height, count, width).swapaxes(0, 1)).copy()


def table(size):
    X = synthetic(*TABLES[size])
    return X, X[:, 0] + np.sin(X[:, 1]) + 0.1 * np.random.default_rng(1).standard_normal(len(X))


def edges(size):
    rng, count = np.random.default_rng(0), LINES[size]
    source, target = rng.zipf(1.5, (2, count)) % (20 + count // 20)
    return pd.DataFrame({"source": source, "target": target, "time": rng.integers(20, size=count)})


class HandPCA:
    def fit(self, X):
        self.way, self.mean = WithNumPy("fft", X.shape[2]), X.mean(axis=0)
        faces = self.way.forward(X - self.mean).mT
        self.U = np.linalg.svd(faces, full_matrices=False).U[..., :COMPONENTS].copy()
        return self

    def transform(self, X):
        return self.way.inverse(self.way.forward(X - self.mean) @ self.U.conj()).reshape(len(X), -1)

    def inverse_transform(self, scores):
        faces = self.way.forward(scores.reshape(len(scores), COMPONENTS, -1))
        return self.way.inverse(faces @ self.U.mT) + self.mean


def _lengths(scores):
    return np.linalg.norm(scores, axis=1)


def TensorPCA_fit_transform(size):
    X, pca = images(size), estimators.TensorPCA(COMPONENTS)
    return Case(lambda: pca.fit_transform(X), lambda: HandPCA().fit(X).transform(X), 1e-6, _lengths)


def TensorPCA_transform(size):
    X = images(size)
    models = estimators.TensorPCA(COMPONENTS).fit(X), HandPCA().fit(X)
    return Case(*(functools.partial(model.transform, X) for model in models), 1e-6, _lengths)


def TensorPCA_inverse_transform(size):
    X = images(size)
    models = estimators.TensorPCA(COMPONENTS).fit(X), HandPCA().fit(X)
    return Case(*(functools.partial(x.inverse_transform, x.transform(X)) for x in models))


def TensorFaces(size):
    X, model = images(size), estimators.TensorFaces(COMPONENTS, illumination=None)
    people, new = np.arange(len(X)) // 4, X[::-1] + 0.01

    def by_hand():
        pca = HandPCA().fit(X)
        return KNeighborsClassifier(1).fit(pca.transform(X), people).predict(pca.transform(new))

    return Case(lambda: model.fit(X, people).predict(new), by_hand)


def normalize_illumination(size):
    X = images(size)

    def by_hand():
        light = np.log(X / X.max(axis=(1, 2), keepdims=True) + 1 / 255)
        inner, outer = (scipy.ndimage.gaussian_filter(light, (0, s, s)) for s in (1, 3))
        detail = inner - outer
        return np.tanh(detail / np.abs(detail).mean(axis=(1, 2), keepdims=True))

    return Case(lambda: estimators.normalize_illumination(X), by_hand)


def VNNRegressor(size, epochs=5, members=5):
    """Fit and predict. The two trainings differ in detail, so they agree only roughly."""
    X, y = table(size)

    def by_hand():
        Z = (X - X.mean(axis=0)) / X.std(axis=0)
        linear = RidgeCV(np.logspace(-3, 6, 28)).fit(Z, y).predict(Z)
        C = np.cov(Z.T)
        C, Z, left = (torch.tensor(x).float() for x in (C / np.linalg.norm(C, 2), Z, y - linear))
        powers = torch.stack([Z, Z @ C, Z @ C @ C], dim=2)
        return linear + np.mean([_trained(powers, left, epochs) for _ in range(members)], axis=0)

    model = estimators.VNNRegressor(max_epochs=epochs, n_members=members)
    return Case(lambda: model.fit(X, y).predict(X), by_hand, 0.6)


def _trained(powers, targets, epochs):
    layers = torch.nn.Linear(3, 16), torch.nn.ReLU(), torch.nn.Flatten()
    net = torch.nn.Sequential(*layers, torch.nn.Linear(16 * powers.shape[1], 1))
    optimizer, best = torch.optim.Adam(net.parameters(), 1e-3, fused=True), (np.inf, None)
    held, kept = torch.randperm(len(powers)).tensor_split([len(powers) // 5])
    for _ in range(epochs):
        for rows in kept[torch.randperm(len(kept))].split(40):
            optimizer.zero_grad()
            (net(powers[rows])[:, 0] - targets[rows]).square().mean().backward()
            optimizer.step()
        with torch.no_grad():
            if (loss := (net(powers[held])[:, 0] - targets[held]).square().mean()) < best[0]:
                best = loss, {name: x.clone() for name, x in net.state_dict().items()}
    net.load_state_dict(best[1])
    return net(powers)[:, 0].detach().numpy()


def thresholded_covariance(size):
    X = synthetic(*TABLES[size][::-1])

    def by_hand():
        C = np.cov(X.T)
        spread = C.diagonal() ** 0.5
        return scipy.sparse.csr_array(C * (abs(C) >= 0.8 * np.outer(spread, spread))).data

    return Case(lambda: tprod.covariance.thresholded_covariance(X, 0.8).data, by_hand)


def _recovery(size, is_missing):
    """The baseline runs until it is as near to the truth as ours, or 1e-7 from it."""
    (rows, columns, tubes), rng = CUBES[size], np.random.default_rng(0)
    rank = 1 + columns // 20
    clean = tprod.matmul(*(rng.normal(size=(*x, tubes)) for x in [(rows, rank), (rank, columns)]))
    observed = rng.random(clean.shape) < 0.7 if is_missing else None
    A = clean * observed if is_missing else clean + 20 * (rng.random(clean.shape) < 0.03)
    solve = functools.partial(tprod.complete, details=True) if is_missing else tprod.robust_pca
    reached, found = max(distance(solve(A, observed=observed).low_rank, clean), 1e-7), {}

    def is_done(low_rank, _):
        found["low rank"] = low_rank
        return distance(low_rank, clean) <= reached

    def by_hand():
        textbook_admm(A, observed, is_done, 1.1)
        return found["low rank"]

    return Case(lambda: solve(A, observed=observed).low_rank, by_hand, 1e-5)


def robust_pca(size):
    return _recovery(size, is_missing=False)


def complete(size):
    return _recovery(size, is_missing=True)


def read_npy(size):
    np.save(path := FOLDER / "images.npy", images(size))
    return Case(lambda: tprod.io.read(path).array, lambda: np.load(path))


def read_image_folder(size):
    (folder := FOLDER / f"{size} images").mkdir(exist_ok=True)
    for number, image in enumerate(images(size)):
        Image.fromarray((40 * image).astype(np.uint8)).save(folder / f"{number:04}.png")
    return Case(
        lambda: tprod.io.read(folder).array,
        lambda: np.array([Image.open(path) for path in sorted(folder.iterdir())]),
    )


def load_table(size):
    X, y = table(size)
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(path := FOLDER / "table.csv", index=False)
    return Case(
        lambda: tprod.datasets.load_table(path, "y").X,
        lambda: pd.read_csv(path).dropna().drop(columns="y"),
    )


def DynamicGraph_read(size):
    edges(size).to_csv(path := FOLDER / "edges.csv", index=False)

    def by_hand():
        frame = pd.read_csv(path)
        ends = np.unique(frame[["source", "target"]], return_inverse=True)[1]
        frame[["source", "target"]] = ends.reshape(-1, 2)
        return np.sort(frame.groupby(["time", "source", "target"]).size())

    return Case(
        lambda: np.sort(tprod.graphs.DynamicGraph.read(path, window=1).edges.weight), by_hand
    )


JOBS = [
    *(TensorPCA_fit_transform, TensorPCA_transform, TensorPCA_inverse_transform, TensorFaces),
    *(normalize_illumination, VNNRegressor, thresholded_covariance, robust_pca, complete),
    *(read_npy, read_image_folder, load_table, DynamicGraph_read),
]


def cases(size):
    return ((job.__name__, "NumPy", functools.partial(job, size)) for job in JOBS)
