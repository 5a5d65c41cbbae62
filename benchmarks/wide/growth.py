"""Jobs that nobody writes by hand, on a usual input and on one of ten times its size.

Run as `python -m benchmarks.wide.growth`. Each job takes the scale, and gives the call to time.
"""

import argparse
import contextlib
import io
import time
import tracemalloc

import numpy as np
import pandas as pd
import torch
from PIL import Image

import tprod
from benchmarks.inputs import synthetic
from benchmarks.timing import describe_machine, print_table
from benchmarks.wide.workflows import FOLDER
from tprod import covariance, estimators, graphs, nn
from tprod.cli import main as run


def cube(scale):
    return synthetic(90 * scale, 70, 30)


def photos(scale):
    rng, people = np.random.default_rng(0), np.arange(120 * scale) // 6
    images = 200 * rng.random((people[-1] + 1, 40, 34))[people] + 50 * rng.random(
        (len(people), 40, 34)
    )
    return images.astype(np.uint8), people


def table(samples, features):
    X = synthetic(samples, features)
    return X, X[:, 0] + np.sin(X[:, 1])


def graph(scale):
    return tprod.datasets.block_model(400 * scale, 12)


def vnn(scale):
    X, y = table(300 * scale, 50)
    return estimators.VNNRegressor(readout="mean", max_epochs=1).fit(X, y), X


def quick_vnn():
    return estimators.VNNRegressor(max_epochs=3)


def block(scale):
    return nn.LeapfrogBlock(24, 20, depth=5 * scale)


def photo_folder(scale):
    for number, (image, person) in enumerate(zip(*photos(scale), strict=True)):
        (folder := FOLDER / f"photos{scale}" / str(person // scale)).mkdir(
            exist_ok=True, parents=True
        )
        Image.fromarray(image).save(folder / f"{number}.png")
    return folder.parent


def cube_file(scale):
    np.save(path := FOLDER / "cube.npy", cube(scale))
    return path


def spiked_file(scale):
    rng = np.random.default_rng(0)
    clean = np.einsum("it,j->ijt", rng.random((90 * scale, 30)), rng.random(70))
    np.save(path := FOLDER / "spiked.npy", clean + 9 * (rng.random(clean.shape) < 0.03))
    return path


def table_file(samples, features):
    X, y = table(samples, features)
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(path := FOLDER / "table.csv", index=False)
    return path


def edge_file(scale):
    edges = graph(scale)[0].edges
    columns = {"source": edges.source, "target": edges.target, "time": edges.window}
    frame = pd.DataFrame(columns).assign(rating=np.where(edges.source % 5, 1, -1))
    frame.to_csv(path := FOLDER / "edges.csv", index=False)
    return path


def compressed(scale):
    tprod.compress(cube(scale), path := FOLDER / "cube.tprod", 0.1)
    return path


def command(*arguments):
    def call():
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            assert run(list(map(str, arguments))) == 0, arguments

    return (call,)


def model_file(words, scale, *options):
    command(*words, photo_folder(scale), "-o", path := FOLDER / f"{words[0]}.tprod", *options)[0]()
    return path


def faces(scale):
    return estimators.TensorFaces().fit(*photos(scale))


def links(scale):
    return graphs.predict_links(graph(scale)[0], epochs=1).model


JOBS = {
    "svd to an error": lambda n: (lambda A: tuple(tprod.svd(A, error=0.3)), cube(n)),
    "expected_error_bound": lambda n: (tprod.expected_error_bound, cube(n), 5),
    "gaussian_tensor": lambda n: (tprod.gaussian_tensor, 900 * n, 20, 30),
    "compress": lambda n: (tprod.compress, cube(n), FOLDER / "cube.tprod", 0.1),
    "decompress": lambda n: (tprod.decompress, compressed(n)),
    "filter_stability": lambda n: (covariance.filter_stability, synthetic(2000 * n, 60), [1, 0.1]),
    "sample_covariance, with tubes": lambda n: (covariance.sample_covariance, cube(n)),
    "TensorPCA.partial_fit": lambda n: (estimators.TensorPCA(5).partial_fit, photos(n)[0]),
    "TensorFaces.fit": lambda n: (estimators.TensorFaces(threshold="auto").fit, *photos(n)),
    "TensorFaces.match": lambda n: (faces(1).match, photos(n)[0]),
    "TensorFaces.enroll": lambda n: (faces(n).enroll, photos(1)[0][:6], 9999),
    "VNNRegressor.fit, more samples": lambda n: (quick_vnn().fit, *table(300 * n, 50)),
    "VNNRegressor.fit, more features": lambda n: (quick_vnn().fit, *table(150, 400 * n)),
    "VNNClassifier.fit": lambda n: (
        estimators.VNNClassifier(max_epochs=3).fit,
        *(lambda X, y: (X, y > 0))(*table(300 * n, 50)),
    ),
    "VNN predict": lambda n: (lambda model, X: model.predict(X), *vnn(n)),
    "VNN contributions": lambda n: (lambda model, X: model.contributions(X), *vnn(n)),
    "VNN sweep": lambda n: (lambda model, X: model.sweep(X, [X[::2]] * 5), *vnn(n)),
    "VNN transfer": lambda n: (lambda model, X: model.transfer(X[:, :30]), *vnn(n)),
    "stable_step": lambda n: (nn.stable_step, block(n)),
    "propagation": lambda n: (nn.propagation, block(n), torch.randn(16, 24, 20)),
    "smoothness": lambda n: (lambda x: nn.smoothness(x).backward(), block(n)),
    "block_model": lambda n: (graph, n),
    "classify_nodes": lambda n: (lambda *x: graphs.classify_nodes(*x, epochs=2), *graph(n)),
    "likeliest_links": lambda n: (graphs.likeliest_links, links(n)),
    "load_table, more features": lambda n: (
        tprod.datasets.load_table,
        table_file(100, 300 * n),
        "y",
    ),
    "tprod svd --plot": lambda n: command(
        "svd", cube_file(n), "--rank", 5, "--plot", FOLDER / "svd.png"
    ),
    "tprod recover": lambda n: command("recover", spiked_file(n), "-o", FOLDER / "clean.npy"),
    "tprod faces evaluate": lambda n: command("faces", "evaluate", photo_folder(n), "--trials", 2),
    "tprod faces identify": lambda n: command(
        "faces", "identify", model_file(["faces", "fit"], 1), photo_folder(n)
    ),
    "tprod train": lambda n: command("train", photo_folder(n), "--epochs", 2),
    "tprod classify": lambda n: command(
        "classify", model_file(["train"], 1, "--epochs", 1), photo_folder(n)
    ),
    "tprod graph link": lambda n: command("graph", "link", edge_file(n), "--epochs", 2),
    "tprod graph classify": lambda n: command("graph", "classify", edge_file(n), "--epochs", 2),
    "tprod vnn": lambda n: command("vnn", table_file(60 * n, 20), "--target", "y", "--folds", 2),
}


def cost(function, *arguments):
    """The least seconds of two calls, and the peak bytes that Python and NumPy allocate."""
    tracemalloc.start()
    function(*arguments)
    peak, seconds = tracemalloc.get_traced_memory()[1], []
    tracemalloc.stop()
    for _ in range(2):
        time.sleep(0.12)
        start = time.perf_counter()
        function(*arguments)
        seconds.append(time.perf_counter() - start)
    return min(seconds), peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    print(describe_machine(), end="\n\n")
    rows = []
    for name in parser.parse_args().jobs:
        cost(*JOBS[name](1))  # Imports are not the job's memory.
        usual, larger = (cost(*JOBS[name](scale)) for scale in (1, 10))
        growth = (f"{after / before:.1f}×" for before, after in zip(usual, larger, strict=True))
        rows.append([name, f"{float(f'{1e3 * usual[0]:.2g}'):g} ms", *growth])
    print_table(["Job", "Usual", "Time at ten times", "Memory at ten times"], rows)


if __name__ == "__main__":
    main()
