"""Tensor PCA beside a hand-written t-SVD, and recognition beside scikit-learn's eigenfaces.

Run as `python -m benchmarks.faces`. It prints the speed table of docs/performance.md.
"""

import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import tprod
from benchmarks import inputs
from benchmarks.baselines import WithNumPy, WithTorch
from benchmarks.timing import describe_machine, interleave, print_table
from tprod.estimators import TensorFaces, TensorPCA, normalize_illumination, split_per_person

SETS = [
    ("yaleb/CroppedYale.tar.xz", 15),
    ("yaleb/CroppedYale.tar.xz", 5),
    ("orl/orl_faces.tar.xz", 5),
]
COMPONENTS = 15


def row(label, times, rival, note=""):
    ours, theirs = times["tprod"], times[rival]
    seconds = (f"{np.median(x):.3f} s" for x in (ours, theirs))
    return [label, *seconds, f"{np.median(theirs / ours):.1f}×", note]


def fitting(label, X):
    def by_hand(way, images):
        return way("fft", X.shape[2]).svd((images - images.mean(0)).swapaxes(0, 1), COMPONENTS)

    jobs = {
        "tprod": lambda: TensorPCA(COMPONENTS).fit(X).components_,
        "NumPy": lambda: by_hand(WithNumPy, X),
        "torch": lambda: by_hand(WithTorch, torch.from_numpy(X)),
    }
    times = interleave(jobs, 5)
    rival = min(("NumPy", "torch"), key=lambda name: np.median(times[name]))
    return row(f"{label}: fit in {X.dtype}", times, rival, f"t-SVD in {rival}")


def recognising(label, illumination, known, unseen):
    """Eigenfaces are given our preprocessing free of the choice, and the fewest components that
    come within 0.005 of our accuracy, or else all. That favours them: it looks at the test set."""
    model = TensorFaces(illumination=illumination).fit(*known)
    accuracy = model.score(*unseen)

    def flatten(images):
        return (normalize_illumination(images) if model.illumination_ else images).reshape(
            len(images), -1
        )

    for count in (15, 25, 50, 75, 100, 150, 200, 300, 400, len(known[0])):
        count = min(count, len(known[0]))
        steps = FunctionTransformer(flatten), PCA(count, random_state=0), KNeighborsClassifier(1)
        rival = make_pipeline(*steps)
        if (reached := rival.fit(*known).score(*unseen)) >= accuracy - 0.005 or count == len(
            known[0]
        ):
            break
    jobs = {
        "tprod": lambda: model.fit(*known).predict(unseen[0]),
        "rival": lambda: rival.fit(*known).predict(unseen[0]),
    }
    note = f"PCA({count}) and 1-NN: {reached:.1%} against {accuracy:.1%}"
    return row(f"{label}: fit and predict, `{illumination}`", interleave(jobs, 5), "rival", note)


def main():
    print(describe_machine(), end="\n\n")
    rows = []
    for path, train in SETS:
        images, people, _, _ = tprod.datasets.load_faces(inputs.data_folder() / path)
        known, unseen = ((images[part], people[part]) for part in split_per_person(people, train))
        label = f"{path.split('/')[0]}, {train} each"
        rows += [fitting(label, known[0].astype(dtype)) for dtype in (np.float64, np.float32)]
        rows += [recognising(label, choice, known, unseen) for choice in (None, "auto")]
    print_table(["Job", "tprod", "Rival", "Speed-up", "The rival"], rows)


if __name__ == "__main__":
    main()
