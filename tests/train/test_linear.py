import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression

from decision.core.scores import log_softmax
from decision.scorers.familiarity import distances
from decision.scorers.heads import standardised
from decision.train import kernel
from decision.train.linear import Sentences, choose_layer, choose_strength, fit_head, out_of_fold, predicted

WIDTH = 48
NO_TEXTS = Sentences(np.empty((0, WIDTH), np.float32), np.empty(0, np.intp))


def clouds(count, options, seed=0, apart=1.0):
    random = np.random.default_rng(seed)
    labels = np.arange(count) % options
    centres = np.random.default_rng(99).normal(size=(options, WIDTH))
    return (
        (apart * centres[labels] + random.normal(size=(count, WIDTH))).astype(np.float32),
        labels,
        random.random(count),
    )


@pytest.mark.parametrize("options", [2, 5])
def test_a_head_gives_scikit_learns_probabilities(options):
    states, labels, draw = clouds(100, options, apart=0.3)
    head = fit_head(states, labels, options, draw, 1, 30)
    features = standardised(states, head.centre, head.spread)
    expected = LogisticRegression(C=30, max_iter=300).fit(features, labels).predict_proba(features)
    np.testing.assert_allclose(np.exp(log_softmax(head.answer(states)[0])), expected, atol=1e-4)


def test_the_kernel_is_scikit_learns_kernel_ridge():
    states, labels, draw = clouds(100, 5, apart=0.3)
    head = fit_head(states[:80], labels[:80], 5, draw[:80], 1, 30, sentences=NO_TEXTS)
    features = standardised(states, head.centre, head.spread)
    ridge = KernelRidge(alpha=0.1, kernel="rbf", gamma=1).fit(features[:80], np.eye(5)[labels[:80]] - 0.2)
    np.testing.assert_allclose(
        head.kernel.logits(features), 0.7 * (2 + 3 * np.log(5)) * ridge.predict(features), atol=1e-3
    )
    logits = head.answer(states)[0]
    np.testing.assert_allclose(logits, predicted(states[:80], labels[:80], 5, 30, NO_TEXTS, states), atol=1e-5)
    np.testing.assert_array_equal(logits, np.concatenate([head.answer(row[None])[0] for row in states]))


@pytest.mark.parametrize("most_anchors", [12_000, 500])
def test_a_head_on_sentences_learns_options_of_many_topics_that_no_plane_divides(monkeypatch, most_anchors):
    monkeypatch.setattr(kernel, "_MOST_ANCHORS", most_anchors)
    states, topics, draw = clouds(1500, 150, apart=3)
    taught, labels = (states[:900], topics[:900] % 2, 2, draw[:900], 1, 30), topics[900:] % 2
    flat, curved = fit_head(*taught), fit_head(*taught, sentences=NO_TEXTS)
    assert len(curved.kernel.anchors) == min(900, most_anchors)
    assert np.mean(flat.answer(states[900:])[0].argmax(axis=1) == labels) < 0.8
    assert np.mean(curved.answer(states[900:])[0].argmax(axis=1) == labels) > 0.95


def test_an_option_without_rows_is_never_the_answer():
    states, labels, draw = clouds(60, 2)
    head = fit_head(states, 2 * labels, 3, draw, 1, 30)
    answers = head.answer(np.random.default_rng(1).normal(size=(500, WIDTH)).astype(np.float32))[0].argmax(axis=1)
    assert set(answers) == {0, 2}
    weak = fit_head(clouds(60, 2, apart=0)[0], labels, 30, draw, 1, 3)
    assert np.exp(log_softmax(weak.answer(states)[0]))[:, 2:].sum(axis=1).max() < 1 / 60


def test_cross_validation_is_at_chance_on_noise_and_regularises_it_most():
    states, labels, draw = clouds(80, 2, apart=0)
    assert np.mean(out_of_fold(states, labels, 2, draw, 3000).argmax(axis=1) == labels) < 0.7
    assert choose_strength(states, labels, 2, draw)[0] < choose_strength(clouds(80, 2)[0], labels, 2, draw)[0]


def test_the_earliest_of_the_good_layers_is_chosen():
    good, labels, draw = clouds(90, 3)
    assert choose_layer({2: clouds(90, 3, apart=0)[0], 4: good, 6: good}, labels, 3, draw) == 4


@pytest.mark.parametrize("copies", [1, 4])
@pytest.mark.parametrize(("sentences", "least"), [(None, 0.005), (NO_TEXTS, 0.03)])
def test_few_new_rows_are_unfamiliar_and_another_topic_nearly_always(sentences, least, copies):
    states, labels, draw = clouds(1500, 5, apart=1.5)
    known, training = labels < 4, np.arange(1500) < 400
    rows = np.repeat(np.flatnonzero(known & training), copies)
    head = fit_head(states[rows], labels[rows], 4, draw[rows], 1, 30, sentences=sentences)
    assert least < head.answer(states[known & ~training])[1].mean() < 0.1
    assert head.answer(states[~known])[1].mean() > 0.9


def test_nine_in_ten_familiar_rows_pass_for_nearly_every_head_on_sentences():
    states, labels, draw = clouds(11_000, 3)
    heads = (
        fit_head(states[rows], labels[rows], 3, draw[rows], 1, 30, sentences=NO_TEXTS)
        for rows in np.split(np.arange(9000), 60)
    )
    passing = np.array([1 - head.answer(states[9000:])[1].mean() for head in heads])
    assert np.mean(passing < 0.9) <= 0.1
    assert passing.mean() < 0.96


def beside(states, seed, spread=0.8):
    """The same rows, moved a little in one direction: a topic next to theirs."""
    return states + spread * np.random.default_rng(seed).normal(size=WIDTH).astype(np.float32)


def test_a_topic_beside_a_uniform_option_is_noticed_though_another_option_is_varied():
    states, labels, draw = clouds(3000, 4, apart=1.5)
    centres = np.stack([states[labels == each].mean(axis=0) for each in range(4)])[labels]
    states = np.where(labels[:, None] == 0, centres + 0.3 * (states - centres), states)
    head = fit_head(states[:600], labels[:600], 4, draw[:600], 1, 30, sentences=NO_TEXTS)
    near = beside(states[600:][labels[600:] == 0], 0, 1.3)
    features = standardised(states, head.centre, head.spread)
    plain = np.quantile(distances(features[600:] @ features[:600].T), 0.93)
    assert np.mean(distances(standardised(near, head.centre, head.spread) @ features[:600].T) > plain) < 0.3
    assert head.answer(near)[1].mean() > 0.8


@pytest.mark.parametrize("sentences", [None, NO_TEXTS])
def test_rows_that_fit_no_option_make_their_like_unfamiliar_and_change_no_answer(sentences):
    states, labels, draw = clouds(2400, 4, apart=2)
    head = fit_head(states[:400], labels[:400], 4, draw[:400], 1, 30, sentences=sentences)
    familiar, near = states[400:1400], beside(states[1400:][labels[1400:] == 0], 0, 0.6)
    taught = head.with_none_rows(near[:30])
    assert taught.answer(near[:30])[1].all()
    assert np.mean(~taught.answer(near[30:])[1]) < 0.5 * np.mean(~head.answer(near[30:])[1])
    (before, far_before), (after, far_after) = head.answer(familiar), taught.answer(familiar)
    np.testing.assert_array_equal(after, before)
    assert far_after.mean() < far_before.mean() + 0.05
    assert taught.with_none_rows(near[:0]).none_rows is None


@pytest.mark.parametrize("sentences", [None, NO_TEXTS])
def test_identical_states_and_a_label_with_one_row_fit_without_nan(sentences):
    labels = np.array([0] * 11 + [1])
    states, draw = np.ones((12, WIDTH), np.float32), np.arange(12) / 12
    strength, logits = choose_strength(states, labels, 2, draw, sentences=sentences)
    assert np.isfinite(logits).all()
    assert np.isfinite(fit_head(states, labels, 2, draw, 1, strength, sentences=sentences).answer(2 * states)[0]).all()
