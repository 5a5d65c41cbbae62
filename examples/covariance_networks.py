"""The experiments of the VNN paper (Sihag et al., 2022), with ABIDE in place of its private data.

    python examples/covariance_networks.py [--abide COARSE.csv FINE.csv]

The two tables hold age and cortical thickness, in columns lh_* and rh_*, at two resolutions.
Accuracy is the test MAE. Stability is the RMS change of the test predictions when the weights are
frozen and the covariance is rebuilt from the first so many training samples.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import make_friedman1, make_regression
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

import tprod
from tprod.estimators import PCAModel, VNNRegressor

SHARES = np.array([0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9, 0.99])
HALF = SHARES.tolist().index(0.5)


def linear_problem(samples, features, tail):
    shape = {"n_informative": 20, "effective_rank": 25, "tail_strength": tail}
    return make_regression(samples, features, **shape, noise=3, random_state=1)


def problems(options):
    if options.quick:
        return {"Friedman1": make_friedman1(100, 8, noise=1, random_state=1)}
    return {
        "Friedman1": make_friedman1(1000, 100, noise=1, random_state=1),
        "tail 0.7": linear_problem(1000, 100, 0.7),
        "tail 0.2": linear_problem(1000, 100, 0.2),
        "m = 1000": linear_problem(5000, 1000, 0.7),
    }


def one_split(X, y, seed, epochs):
    """Each method's error, and how far those with a covariance move at each of `SHARES`."""
    X, X_test, y, y_test = train_test_split(np.asarray(X), y, test_size=0.1, random_state=seed)
    settings = {"random_state": seed, "max_epochs": epochs}
    methods = {
        "VNN": VNNRegressor(**settings),
        "VNN, C = I": VNNRegressor(covariance="identity", **settings),
        "VNN, mean": VNNRegressor(readout="mean", **settings),
        "ridge": make_pipeline(StandardScaler(), RidgeCV(np.logspace(-3, 6, 28))),
        "PCA": PCAModel(),
        "PCA-LR": PCAModel(SVR(kernel="linear"), 19),
        "PCA-rbf": PCAModel(SVR(kernel="rbf"), 49),
    }
    errors, changes = {}, {}
    subsets = [X[: max(2, round(share * len(X)))] for share in SHARES]
    for name, method in methods.items():
        predicted = method.fit(X, y).predict(X_test)
        errors[name] = np.abs(predicted - y_test).mean()
        if name.startswith("PCA"):
            moved = np.array([method.transfer(subset).predict(X_test) for subset in subsets])
        elif name in ("VNN", "VNN, mean"):
            moved = method.sweep(X_test, subsets)[..., 0]
        else:
            continue
        changes[name] = np.sqrt(np.mean((moved - predicted) ** 2, axis=1))
    return errors | {"constant": np.abs(y.mean() - y_test).mean()}, changes


def draw_rate(plot):
    """Theorem 2: a filter's distance from the true covariance's falls as 1 / √n."""
    rng, deviations, taps = np.random.default_rng(0), 1 / np.sqrt(np.arange(1, 21)), [1, -1, 0.5]
    sizes = np.geomspace(100, 30_000, 8).astype(int)

    def distance(size):
        estimate = tprod.covariance.sample_covariance(rng.normal(size=(size, 20)) * deviations)
        return tprod.covariance.filter_distance(taps, np.diag(deviations**2), estimate)

    distances = [np.mean([distance(size) for _ in range(10)]) for size in sizes]
    slope = np.polyfit(np.log(sizes), np.log(distances), 1)[0]
    plot.loglog(sizes, distances, "o", label=f"measured, slope {slope:.2f}")
    plot.loglog(sizes, distances[0] * np.sqrt(sizes[0] / sizes), "k:", label="1 / √n")
    plot.set(title="Theorem 2", xlabel="Samples", ylabel="‖H(Ĉ) − H(C)‖")
    plot.legend()
    print(f"\nThe distance of Theorem 2 falls as n to the power {slope:.2f}.")


def print_table(title, rows):
    names = list(next(iter(rows.values())))
    print(f"\n| {title} | {' | '.join(names)} |\n|{' --- |' * (1 + len(names))}")
    for label, row in rows.items():
        print(f"| {label} | {' | '.join(f'{value:.3g}' for value in row.values())} |")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--abide", nargs=2, type=Path, default=[])
    parser.add_argument("--output", type=Path, default=Path(), help="the folder for the figure")
    parser.add_argument("--splits", type=int, default=3, help="but m = 1000 gets one, of 10 epochs")
    parser.add_argument("--quick", action="store_true", help="one small problem")
    options = parser.parse_args()
    tables = [
        tprod.datasets.load_table(path, "age", ["lh_*", "rh_*"], missing=[0])
        for path in options.abide
    ]
    real = {f"ABIDE, {table.X.shape[1]} regions": table[:2] for table in tables}
    data = problems(options) | dict(list(real.items())[:1])

    figure = Figure(figsize=(13, 7), layout="constrained")
    plots, errors, at_half = figure.subplots(2, 3).ravel(), {}, {}
    for plot, (name, (X, y)) in zip(plots, data.items(), strict=False):
        is_short = options.quick or X.shape[1] >= 1000
        runs = [
            one_split(X, y, seed, 10 if is_short else 60)
            for seed in range(1 if is_short else options.splits)
        ]
        errors[name], changes = (
            {key: np.mean([run[i][key] for run in runs], axis=0) for key in runs[0][i]}
            for i in (0, 1)
        )
        at_half[name] = {method: moved[HALF] for method, moved in changes.items()}
        for method, moved in changes.items():
            plot.semilogy(
                SHARES * 0.9 * len(X),
                moved,
                ".-",
                label=f"{method}, MAE {errors[name][method]:.2f}",
            )
        plot.set(
            title=f"{name}: constant's MAE {errors[name]['constant']:.2f}",
            xlabel="Samples in C",
            ylabel="RMS change",
        )
        plot.legend(fontsize=8)
    print_table("Test MAE", errors)
    print_table("Change with half of the samples", at_half)
    if real:
        report = tprod.estimators.transfer_report(VNNRegressor(), real)
        print_table(
            "Fitted on, and MAE on",
            {a: {b: x["MAE"] for b, x in row.items()} for a, row in report.items()},
        )
    draw_rate(plots[len(data)])
    for plot in plots[len(data) + 1 :]:
        plot.set_visible(False)
    options.output.mkdir(parents=True, exist_ok=True)
    tprod.plots.save_figure(figure, options.output / "vnn-stability.png")


if __name__ == "__main__":
    main()
