"""The experiments of Hao et al. (2013) and Zhang et al. (2018) on Cropped Yale B.

All use the plain method, without illumination normalisation, as the papers do.
"""

import argparse
import functools
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import tprod
from tprod.estimators import TensorFaces, compare_with_eigenfaces, split_per_person

Plain = functools.partial(TensorFaces, illumination=None)


def relative_error(pca, X):
    rebuilt = pca.inverse_transform(pca.transform(X))
    return np.linalg.norm(X - rebuilt) / np.linalg.norm(X - pca.mean_)


def first_people(images, people, count):
    chosen = np.isin(people, np.unique(people)[:count])
    return images[chosen], people[chosen]


def four_people(images, people, options):
    """One image of each of four people is held out. The paper's error is 0.115, and twice that."""
    images, people = first_people(images, people, 4)
    unseen, known = split_per_person(people, 1)
    for name, X in {"t-SVD": images, "matrix PCA": images.reshape(len(images), -1)}.items():
        model = Plain(15).fit(X[known], people[known])
        right = (model.predict(X[unseen]) == people[unseen]).sum()
        error = relative_error(model.pca_, X[known])
        print(f"{name}: relative error {error:.4f}, {right} of 4 recognised")
        if X is images:
            figure = tprod.plots.basis_figure(model, images[unseen])
            tprod.plots.save_figure(figure, options.output / "four-people.png")


def random_trials(images, people, options):
    """15 and 5 training images a person, and the rest to test on."""
    for train in (15, 5):
        trials = 1 if options.quick else 20
        accuracies = compare_with_eigenfaces(Plain(15), images, people, train, trials).accuracies
        for name, scores in accuracies.items():
            print(f"{train} images, {name}: {np.mean(scores):.3f} ± {np.std(scores):.3f}")


def ten_folds(images, people, options):
    """The first 30 images a person, with three consecutive lightings in each fold, at k = 25."""
    place = np.concatenate([np.arange(count) for count in np.unique_counts(people).counts])
    images, people, folds = images[place < 30], people[place < 30], place[place < 30] // 3
    print("fold  t-SVD ", *(f"q = {q}: min, mean, max " for q in range(3)), sep="  ")
    for fold in range(1 if options.quick else 10):
        known, unseen = (
            (images[folds != fold], people[folds != fold]),
            (images[folds == fold], people[folds == fold]),
        )
        cells = [f"{fold + 1:4}", f"{Plain(25).fit(*known).score(*unseen):.4f}"]
        for q in range(3):
            scores = [
                Plain(25, solver="randomized", power_iterations=q, random_state=seed)
                .fit(*known)
                .score(*unseen)
                for seed in range(1 if options.quick else options.sketches)
            ]
            cells.append(" ".join(f"{summary(scores):.4f}" for summary in (min, np.mean, max)))
        print(*cells, sep="   ")


def equal_storage(images, people, options):
    """t-SVDII beside the PCA that stores no fewer numbers, for the basis and the coefficients."""
    known, unseen = split_per_person(people, 15)
    table, points = images.reshape(len(images), -1), []
    for energy in (0.9,) if options.quick else (0.8, 0.9, 0.95, 0.98, 0.99, 0.995):
        model = Plain(energy=energy).fit(images[known], people[known])
        storage = model.pca_.n_components_ * (images.shape[1] + len(known))
        count = -(-storage // (table.shape[1] + len(known)))
        rival = Plain(count).fit(table[known], people[known])
        scores = (
            model.score(images[unseen], people[unseen]),
            rival.score(table[unseen], people[unseen]),
        )
        errors = relative_error(model.pca_, images[known]), relative_error(rival.pca_, table[known])
        points.append((storage, *scores, *errors))
        print(
            f"{storage:,} numbers: t-SVDII at γ = {energy} has accuracy {scores[0]:.3f} and error "
            f"{errors[0]:.3f}; PCA with k = {count} has {scores[1]:.3f} and {errors[1]:.3f}"
        )
    storage, *curves = np.transpose(points)
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    for plot, label, pair in zip(
        figure.subplots(1, 2),
        ("Test accuracy", "Relative error"),
        (curves[:2], curves[2:]),
        strict=True,
    ):
        plot.semilogx(storage, np.transpose(pair), "o-", label=["t-SVDII", "PCA"])
        plot.set(xlabel="Numbers stored", ylabel=label)
        plot.legend()
    tprod.plots.save_figure(figure, options.output / "equal-storage.png")


EXPERIMENTS = {
    f.__name__.replace("_", "-"): f for f in (four_people, random_trials, ten_folds, equal_storage)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the CroppedYale folder or archive")
    parser.add_argument("--only", nargs="+", choices=list(EXPERIMENTS), default=list(EXPERIMENTS))
    parser.add_argument(
        "--sketches", type=int, default=5, help="seeds for each rt-SVD in ten-folds"
    )
    parser.add_argument("--output", type=Path, default=Path(), help="the folder for the figures")
    parser.add_argument("--quick", action="store_true", help="four people, and one of each trial")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)

    images, people, _, _ = tprod.datasets.load_faces(options.data)
    if options.quick:
        images, people = first_people(images, people, 4)
    for name in options.only:
        print(f"\n{name}: {EXPERIMENTS[name].__doc__}")
        EXPERIMENTS[name](images, people, options)


if __name__ == "__main__":
    main()
