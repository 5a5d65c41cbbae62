"""`tprod.load` opens every kind of model, and refuses one whose arrays do not fit each other."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import SVR

import tprod
from tests.factories import random
from tprod import nn
from tprod.estimators import (
    PCAModel,
    TensorFaces,
    TensorNetClassifier,
    TensorPCA,
    VNNClassifier,
    VNNRegressor,
)
from tprod.io import container, models

IMAGES, LABELS = random((18, 5, 4)), np.arange(18) % 3
TABLE = IMAGES[:, :, 0]
QUICK_VNN = {"max_epochs": 1, "n_members": 2, "widths": (3, 2)}
MODELS = {
    "pca": (TensorPCA(2), IMAGES),
    "pca of a table": (TensorPCA(2), TABLE),
    "pooled pca": (TensorPCA(energy=0.8, tube_transform="dct"), IMAGES),
    "faces": (TensorFaces(2, threshold="auto"), IMAGES),
    "baseline": (PCAModel(most=2), TABLE),
    "regressor": (VNNRegressor(**QUICK_VNN), TABLE),
    "sparse classifier": (VNNClassifier(covariance=0.1, readout="mean", **QUICK_VNN), TABLE),
    "network": (TensorNetClassifier(depth=2, max_epochs=1, tube_transform="fft"), IMAGES),
    "network on a table": (TensorNetClassifier(depth=2, max_epochs=1), TABLE),
}
SPOILERS = [
    lambda x: x[:1],  # This one and the next would broadcast.
    lambda x: x[None],
    lambda x: x[..., :-1],
    lambda x: np.concatenate([x, x]),
    lambda x: np.ones(x.shape, int if x.dtype.kind == "f" else float),
]


def read_parts(path):
    with container.reading(path, models.KIND, models.VERSION) as reader:
        blocks = [reader.block(index) for index in range(len(reader.blocks))]
        return reader.header, [np.load(io.BytesIO(block)) for block in blocks]


def write_parts(path, header, arrays):
    """A file with true checksums, whatever it holds."""
    with container.writing(path, models.KIND, models.VERSION) as writer:
        for array in arrays:
            np.save(buffer := io.BytesIO(), array)
            writer.add(buffer.getvalue())
        writer.header = header


def spoil_each_array(path):
    """Rewrites the file with each array spoilt in each way, one at a time."""
    header, arrays = read_parts(path)
    for index, array in enumerate(arrays):
        for spoil in SPOILERS if array.ndim else [lambda x: np.full(7, x)]:
            wrong = spoil(array)
            if (wrong.shape, wrong.dtype) != (array.shape, array.dtype):
                write_parts(path, header, [*arrays[:index], wrong, *arrays[index + 1 :]])
                yield array, wrong


def saved(name, folder):
    model, X = MODELS[name]
    model = clone(model).fit(X, LABELS.astype(str) if name == "faces" else LABELS)
    model.save(folder / "model.tprod")
    return model, folder / "model.tprod"


@pytest.mark.parametrize("name", MODELS)
def test_every_model_comes_back(name, tmp_path):
    (model, path), X = saved(name, tmp_path), MODELS[name][1]
    loaded, method = tprod.load(path), "predict" if hasattr(model, "predict") else "transform"
    assert (type(loaded), loaded.get_params()) == (type(model), model.get_params())
    assert np.array_equal(getattr(loaded, method)(X), getattr(model, method)(X))


@pytest.mark.parametrize("name", MODELS)
def test_arrays_of_other_shapes_or_dtypes_are_refused(name, tmp_path):
    (model, path), count = saved(name, tmp_path), 0
    for array, wrong in spoil_each_array(path):
        # Any number of held-out distances will do, and labels may be numbers.
        is_held_out = np.array_equal(array, getattr(model, "_held_out", None))
        is_label = array.dtype.kind == "U" and wrong.shape == array.shape
        if not (is_label or (is_held_out and wrong.shape == (2, array.shape[1] - 1))):
            count += 1
            with pytest.raises(ValueError, match=r"model\.tprod: it is damaged"):
                tprod.load(path)
    assert count > 10


@pytest.mark.parametrize(
    ("name", "keys", "value"),
    [
        ("pca", ["sample_shape_"], {"$tuple": [4, 5]}),
        ("pca", ["n_features_in_"], 21),
        ("pca", ["tube_transform_"], "dct"),
        ("pca", ["feature_names"], ["a", "b"]),
        ("faces", ["sample_shape_"], {"$tuple": [4, 5]}),
        ("faces", ["illumination_"], "bright"),
        ("regressor", ["taps_"], 2),
        ("regressor", ["readout_"], "mean"),
        ("regressor", ["coef_"], None),
        ("sparse classifier", ["_labels", "$tuple", 0], [0, 1]),
        ("network", ["arguments", "$tuple", 2, "depth"], 3),
        ("network", ["names"], ["a"]),
        ("network", ["history", "best_epoch"], 7),
        ("network", ["sample_shape_"], {"$tuple": [4, 5]}),
    ],
)
def test_settings_that_contradict_the_arrays_are_refused(name, keys, value, tmp_path):
    path = saved(name, tmp_path)[1]
    header, arrays = read_parts(path)
    inner = header["state"]
    for key in keys[:-1]:
        inner = inner[key]
    inner[keys[-1]] = value
    write_parts(path, header, arrays)
    with pytest.raises(ValueError, match="it is damaged"):
        tprod.load(path)


@pytest.mark.parametrize("name", ["faces", "pooled pca", "sparse classifier"])
def test_indices_out_of_range_and_nan_are_refused(name, tmp_path):
    path = saved(name, tmp_path)[1]
    header, arrays = read_parts(path)
    for index, array in enumerate(arrays):
        if array.dtype.kind != "U":
            wrong = array.copy()
            wrong.flat[-1] = 1000 if array.dtype.kind == "i" else np.nan
            write_parts(path, header, [*arrays[:index], wrong, *arrays[index + 1 :]])
            with pytest.raises(ValueError, match="cannot read"):
                tprod.load(path)


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_a_checkpoint_with_other_arrays_is_refused(optimizer, tmp_path):
    path = tmp_path / "run.tprod"
    model = TensorNetClassifier(nn.ImageRecipe(epochs=1, depth=1, optimizer=optimizer))
    model.fit(TABLE, LABELS, checkpoint=path)
    with pytest.raises(ValueError, match="a checkpoint, not a model"):
        tprod.load(path)
    for _ in spoil_each_array(path):
        with pytest.raises(ValueError, match="it is damaged"):
            model.fit(TABLE, LABELS, checkpoint=path)


@pytest.mark.parametrize(
    ("head", "y"),
    [
        (Ridge(3.0, fit_intercept=False), LABELS),
        (LogisticRegression(C=9), LABELS.astype(str)),
        (LogisticRegression(fit_intercept=False), LABELS > 0),
    ],
)
def test_the_baseline_keeps_its_head(head, y, tmp_path):
    model = PCAModel(head, most=2).fit(TABLE, y)
    model.save(tmp_path / "a.tprod")
    loaded = tprod.load(tmp_path / "a.tprod")
    assert loaded.head.get_params() == head.get_params()
    assert np.array_equal(loaded.predict(TABLE), model.predict(TABLE))


def test_a_head_that_needs_a_pickle_is_not_saved(tmp_path):
    with pytest.raises(ValueError, match="SVR cannot be saved"):
        PCAModel(SVR(), most=2).fit(TABLE, LABELS).save(tmp_path / "a.tprod")


def test_a_model_replaces_only_a_model(tmp_path):
    model, path = saved("pca", tmp_path)
    model.save(path)
    np.save(tmp_path / "images.npy", IMAGES)
    with pytest.raises(ValueError, match="does not hold a model"):
        model.save(tmp_path / "images.npy")
    assert np.array_equal(np.load(tmp_path / "images.npy"), IMAGES)


def test_other_files_are_named_for_what_they_are(tmp_path):
    write_parts(tmp_path / "new.tprod", {"model": "os.system", "state": {}}, [])
    with pytest.raises(ValueError, match=r"knows no model 'os\.system'"):
        tprod.load(tmp_path / "new.tprod")
    with pytest.raises(ValueError, match="holds a compressed array, not a model"):
        tprod.load(Path(__file__).parent / "fixtures/version1-dct.tprod")


def test_torch_is_not_imported_for_models_that_need_none():
    program = (
        "import sys, tprod\n"
        "for name in 'pca', 'faces', 'regressor':\n"
        "    tprod.load(f'tests/fixtures/version1-{name}.tprod')\n"
        "print('torch' in sys.modules)"
    )
    root = Path(__file__).parents[1]
    assert subprocess.check_output([sys.executable, "-c", program], cwd=root).strip() == b"False"
