"""The trainer, and the image classifier that stands on it."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.factories import assert_close
from tprod import nn
from tprod.arrays.splits import validation_split
from tprod.datasets import load_images
from tprod.estimators import TensorNetClassifier
from tprod.nn.images.augmentation import Augmenter

DIGITS = load_images("digits")
RECIPE = nn.Recipe(epochs=6, batch_size=16, learning_rate=0.05)


class Killed(BaseException):
    pass


def regression(device="cpu", dropout=0.0):
    torch.manual_seed(0)
    X = torch.randn(100, 3).to(device)
    model = torch.nn.Sequential(torch.nn.Dropout(dropout), torch.nn.Linear(3, 1)).to(device)
    return model, lambda X, y: (model(X)[:, 0] - y).square().mean(), (X, X[:, 0] - 2 * X[:, 2])


def kill_at(epoch):
    def progress(done, total):
        if done == epoch:
            raise Killed

    return progress


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
@pytest.mark.parametrize("batch_size", [16, None])
def test_inputs_keep_their_targets(optimizer, batch_size, device):
    model, loss, data = regression(device)
    recipe = nn.Recipe(
        epochs=200 if batch_size is None else 30,
        batch_size=batch_size,
        learning_rate=0.1,
        optimizer=optimizer,
    )
    state = torch.get_rng_state()
    history = nn.train(model, loss, data, recipe, capture=True)
    assert_close(model[1].weight[0], [1, 0, -2], 0.01)
    assert history.losses[-1] < history.losses[0] / 100
    assert torch.equal(state, torch.get_rng_state())


def test_the_best_weights_are_kept_and_patience_ends_the_run():
    (model, loss, data), seen, scores = regression(), [], iter([1, 3, math.nan, 2, 9])

    def score():
        seen.append(model[1].weight.clone())
        return next(scores)

    history = nn.train(
        model, loss, data, replace(RECIPE, epochs=20, patience=2, validate_every=3), score
    )
    assert (history.epochs, history.best_epoch, history.best_score) == ([1, 4, 7, 10], 4, 3)
    assert torch.equal(model[1].weight, seen[1])
    assert not torch.equal(seen[1], seen[3])


def test_each_member_of_an_ensemble_keeps_its_best_epoch():
    model, seen, scores = torch.nn.Linear(1, 2), [], iter(torch.tensor([[1, 1], [5, 2], [0, 3]]))

    def score():
        seen.append(model.bias.clone())
        return next(scores)

    nn.train(model, lambda x: model(x).sum(), [torch.ones(4, 1)], replace(RECIPE, epochs=3), score)
    assert model.bias.tolist() == [seen[1][0], seen[2][1]]


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_a_killed_run_resumes_to_the_same_result(optimizer, tmp_path, device):
    def run(recipe=replace(RECIPE, optimizer=optimizer, validate_every=2), **options):  # noqa: B008
        model, loss, data = regression(device, dropout=0.3)
        history = nn.train(model, loss, data, recipe, lambda: -loss(*data), **options)
        return model[1].weight.tolist(), replace(history, seconds=0)

    path = tmp_path / "run.tprod"
    for epoch in (2, 4):
        with pytest.raises(Killed):
            run(checkpoint=path, progress=kill_at(epoch))
    assert run(checkpoint=path, progress=kill_at(2)) == run() == run(checkpoint=path)
    content = path.read_bytes()
    with pytest.raises(ValueError, match="other data or settings"):
        run(replace(RECIPE, seed=1), checkpoint=path)
    assert path.read_bytes() == content


def test_a_loss_that_turns_nan_stops_the_run(device):
    recipe = replace(RECIPE, optimizer="sgd", learning_rate=1e6)
    with pytest.raises(nn.DivergedError, match=r"in epoch 1; lower the learning rate"):
        nn.train(*regression(device), recipe)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("batch_size", [16, None])
def test_training_turns_gradients_on(mode, batch_size):
    recipe, (model, loss, data) = replace(RECIPE, batch_size=batch_size), regression()
    expected = nn.train(*regression(), recipe).losses
    with mode():
        assert nn.train(model, loss, [x.clone() for x in data], recipe).losses == expected
        assert not torch.is_grad_enabled()


def test_a_model_from_inference_mode_is_refused():
    with torch.inference_mode(), pytest.raises(ValueError, match="build it outside"):
        nn.train(*regression(), RECIPE)


def test_validation_split():
    labels = np.repeat([7, 3, 5], [50, 1, 30])
    kept, held = validation_split(labels, 0.2)
    assert sorted([*kept, *held]) == list(range(81))
    assert np.bincount(labels[held])[[3, 5, 7]].tolist() == [0, 6, 10]


def test_augmented_images_are_shifted_and_mirrored(device):
    planes = np.random.default_rng(0).integers(0, 256, (40, 3, 5, 7), np.uint8)
    augmenter = Augmenter(torch.tensor(planes, device=device), 2, True)
    draws = augmenter.draw(torch.Generator().manual_seed(0))[0].flip(0)
    padded = np.pad(planes, ((0, 0), (0, 0), (2, 2), (2, 2)), "edge")
    for image, (i, y, x, flip) in zip(augmenter.images(draws), draws.tolist(), strict=True):
        assert image.tolist() == padded[i, :, y : y + 5, x : x + 7][..., :: 1 - 2 * flip].tolist()
    assert draws.max(0).values.tolist() == [39, 4, 4, 1]


@pytest.mark.parametrize(
    "options",
    [
        {"transform": "fft", "shift": 1},
        {"matrix": True},
        {"head": "tubal", "smoothness": 0.01, "reversible": True},
    ],
)
def test_classifier_learns_and_survives_a_file(options, tmp_path, device):
    recipe = nn.ImageRecipe(epochs=8, batch_size=64, learning_rate=0.02, depth=2, **options)
    names = np.array(list("abcdefghij"))
    estimator = TensorNetClassifier(recipe, device=device)
    model = estimator.fit(DIGITS.train_images, names[DIGITS.train_labels]).network_
    predicted = model.predict(DIGITS.test_images)
    assert np.mean(predicted == names[DIGITS.test_labels]) > 0.8
    model.save(tmp_path / "model.tprod")
    loaded = nn.ImageClassifier.load(tmp_path / "model.tprod", device)
    assert (loaded.recipe, loaded.history) == (recipe, model.history)
    assert np.array_equal(loaded.predict(DIGITS.test_images), predicted)
    chances = loaded.predict_proba(DIGITS.test_images)
    assert np.allclose(chances.sum(axis=1), 1)
    assert np.array_equal(np.array(loaded.classes)[chances.argmax(axis=1)], predicted)
    # An image is scaled by the training set's statistics, whatever else is in its batch.
    assert_close(loaded(DIGITS.test_images[:1]), model(DIGITS.test_images)[:1], 1e-4)


def test_classifier_resumes_only_on_the_same_images(tmp_path, device):
    def fit(images=DIGITS.train_images[:200], **options):
        recipe = nn.ImageRecipe(epochs=3, batch_size=20, shift=1, flip=True)
        model = TensorNetClassifier(recipe, device=device)
        return model.fit(
            images, DIGITS.train_labels[:200], **options
        ).network_.net.block.weight_faces

    path = tmp_path / "run.tprod"
    with pytest.raises(Killed):
        fit(checkpoint=path, progress=kill_at(2))
    assert torch.equal(fit(checkpoint=path), fit())
    with pytest.raises(ValueError, match="other data"):
        fit(DIGITS.train_images[200:400], checkpoint=path)
