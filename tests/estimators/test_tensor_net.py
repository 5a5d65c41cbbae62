"""The estimator on which `tprod train` stands."""

import numpy as np
import pytest
import torch
from sklearn.utils.estimator_checks import parametrize_with_checks

import tprod
from tests.factories import assert_close
from tprod import nn
from tprod.estimators import TensorNetClassifier

DIGITS = tprod.datasets.load_images("digits")
IMAGES, LABELS = DIGITS.train_images[:100], DIGITS.train_labels[:100]


@parametrize_with_checks(
    [TensorNetClassifier(depth=1, max_epochs=4, batch_size=50, learning_rate=0.2)]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_it_learns_digits_and_survives_a_file(tmp_path, device):
    names = np.array(list("abcdefghij"))
    model = TensorNetClassifier(max_epochs=4, learning_rate=0.02, tube_transform="fft")
    model.set_params(device=device).fit(DIGITS.train_images, names[DIGITS.train_labels])
    assert model.score(DIGITS.test_images, names[DIGITS.test_labels]) > 0.85
    model.save(tmp_path / "model.tprod")
    loaded = tprod.load(tmp_path / "model.tprod", device)
    assert (loaded.get_params(), loaded.history_) == (model.get_params(), model.history_)
    chances = loaded.predict_proba(IMAGES)
    assert np.array_equal(chances, model.predict_proba(IMAGES))
    assert np.array_equal(loaded.classes_[chances.argmax(axis=1)], model.predict(IMAGES))


def test_settings_replace_those_of_the_preset(tmp_path):
    preset = nn.ImageRecipe(epochs=9, depth=1, shift=1, transform=tprod.transforms.Cosine())
    model = TensorNetClassifier(preset, max_epochs=2, block="residual", random_state=3)
    model.fit(IMAGES, LABELS + 1, class_names=list("-abcdefghij")).save(tmp_path / "model.tprod")
    loaded = tprod.load(tmp_path / "model.tprod")
    recipe = loaded.network_.recipe
    assert (recipe.epochs, recipe.block, recipe.shift, recipe.seed) == (2, "residual", 1, 3)
    assert (loaded.preset, loaded.class_names_) == (preset, list("abcdefghij"))


def test_rows_of_a_table_are_folded_to_images():
    settings, table = {"max_epochs": 1, "batch_size": 50}, IMAGES.reshape(100, 64)
    expected = TensorNetClassifier(**settings).fit(IMAGES, LABELS).predict_proba(IMAGES)
    folding = TensorNetClassifier(image_shape=(8, 8), **settings).fit(table, LABELS)
    assert_close(folding.predict_proba(table), expected, 1e-6)
    tensor = torch.tensor(IMAGES, dtype=torch.float32, requires_grad=True)
    assert_close(folding.predict_proba(tensor), expected, 1e-6)


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"preset": "quick"}, {}, "preset is 'quick'"),
        ({"block": "dense"}, {}, "block is 'dense'"),
        ({}, {"class_names": ["a", "b"]}, "positions in the 2 class_names"),
    ],
)
def test_a_fit_that_fails_leaves_no_model(settings, options, message):
    model = TensorNetClassifier(max_epochs=1, batch_size=100).fit(IMAGES, LABELS)
    with pytest.raises(ValueError, match=message):
        model.set_params(**settings).fit(IMAGES, LABELS, **options)
    with pytest.raises(ValueError, match="not fitted"):
        model.predict(IMAGES)
