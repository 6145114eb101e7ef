import pickle
import runpy
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import pdist
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from mtagents import preference
from mtagents.preference import (
    ConvexMetricLearner,
    ExactMetricLearner,
    JointMetricLearner,
    SubspaceMetricLearner,
    UnidentifiableError,
)

LEARNERS = [ExactMetricLearner, ConvexMetricLearner, SubspaceMetricLearner, JointMetricLearner]
PLANES = {"dim": 3, "subspace_dim": 2, "n_subspaces": 4, "n_users": 8, "n_queries": 30}
ONE_USER = {"dim": 4, "subspace_dim": 4, "n_subspaces": 1, "n_users": 1}

pytestmark = pytest.mark.filterwarnings("error")


def table_for(learner, case):
    return case.exact if learner is ExactMetricLearner else case.binary


def test_algorithm_7_needs_exactly_as_many_answers_as_unknowns(survey):
    case = survey(**ONE_USER, n_queries=14)
    learner = ExactMetricLearner().fit(case.items, case.exact)
    assert case.instance.relative_error(learner.metric_) < 1e-8
    assert learner.pseudo_ideal_points_ == pytest.approx(-2 * case.instance.ideal_points @ case.instance.metric)
    with pytest.raises(UnidentifiableError, match="9 of the metric's 10"):
        ExactMetricLearner().fit(case.items, case.exact[:-1])


@pytest.mark.parametrize(
    "kwargs",
    [
        {"n_subspaces": 55, "n_users": 1, "n_queries": 2},
        {"dim": 6, "n_subspaces": 9, "subspace_dim": 2, "n_users": 3, "n_queries": 3},
        {"dim": 4, "n_subspaces": 1, "subspace_dim": 4, "n_users": 10, "n_queries": 5},
    ],
)
def test_algorithms_4_and_8_recover_the_metric_exactly(survey, kwargs):
    case = survey(**kwargs)
    fits = [ExactMetricLearner().fit(case.items, case.exact)] + [
        SubspaceMetricLearner(answers="unquantized", stitching=stitching).fit(case.items, case.exact, labels)
        for stitching in ("huber", "least-squares")
        for labels in (case.subspaces, None)
    ]
    for fit in fits:
        assert case.instance.relative_error(fit.metric_) < 1e-8
        assert fit.decision_function(case.items, case.exact) == pytest.approx(case.exact[:, 3], abs=1e-7)


def test_exact_recovery_is_blind_to_origin_and_units(survey):
    case, units = survey(**PLANES), np.array([1e-3, 1, 1e3])
    metric = ExactMetricLearner().fit((case.items + 50) * units, case.exact).metric_
    assert case.instance.relative_error(metric * np.outer(units, units)) < 1e-6


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"dim": 4, "subspace_dim": 4, "n_subspaces": 1, "n_users": 100, "n_queries": 4}, "Theorem 5.3"),
        ({"dim": 3, "n_subspaces": 20, "n_users": 10, "n_queries": 1}, "Theorem 5.3"),
        ({"dim": 4, "n_subspaces": 9, "n_users": 10}, "9 of the metric's 10.*5.13"),
    ],
)
def test_unidentifiable_designs_are_reported(survey, learner, kwargs, message):
    case = survey(**kwargs)
    with pytest.raises(UnidentifiableError, match=message):
        learner().fit(case.items, table_for(learner, case))


@pytest.mark.parametrize("learner", LEARNERS)
def test_items_on_a_circle_do_not_span_quadratically(learner):
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 40)
    table = np.column_stack([np.arange(200) % 5, rng.integers(40, size=(200, 2)), rng.choice([-1, 1], 200)])
    with pytest.raises(UnidentifiableError, match=r"2 of the metric's 3.*5\.11"):
        learner().fit(np.column_stack([np.cos(angles), np.sin(angles)]), table)


@pytest.mark.parametrize("learner", LEARNERS)
def test_learners_predict_held_out_answers_from_a_labelled_ragged_table(survey, learner):
    case = survey(**PLANES)
    rng = np.random.default_rng(0)
    items = pd.DataFrame(case.items, index=[f"item {row}" for row in range(len(case.items))])
    numbers = table_for(learner, case)
    user, first, second = numbers[:, :3].astype(int).T
    table = pd.DataFrame(
        {"who": [f"u{u}" for u in user], "a": items.index[first], "b": items.index[second], "y": numbers[:, 3]}
    )
    training = rng.random(len(table)) < 0.4 + 0.015 * user
    fit = clone(learner()).fit(items.sample(frac=1, random_state=0), table[training].sample(frac=1, random_state=0))
    fit = pickle.loads(pickle.dumps(fit))
    assert fit.score(items, table[~training]) > 0.85
    assert set(fit.predict(items, table[["who", "a", "b"]])) == {-1, 1}
    assert case.instance.relative_error(fit.metric_) < 0.6 * case.instance.identity_error + 0.1
    expected = pdist(case.items[:9], "mahalanobis", VI=fit.metric_)
    assert pdist(fit.transform(case.items[:9])) == pytest.approx(expected)


def test_the_joint_fit_finds_the_population_in_any_units(survey):
    case = survey(dim=4, subspace_dim=3, n_subspaces=5, n_users=400, n_queries=6, shift=0.5)
    fit = JointMetricLearner().fit(100 * case.items + 700, case.binary)
    assert case.instance.relative_error(fit.metric_ * 100**2) < 0.15
    assert fit.ideal_variance_ == pytest.approx(100**2 / 4, rel=0.2)
    assert fit.ideal_mean_ == pytest.approx([750] * 4, abs=20)


def test_the_joint_fit_stays_finite_when_no_answer_is_wrong(survey):
    case = survey(**PLANES, beta=1e9)
    metric, truth = JointMetricLearner().fit(case.items, case.binary).metric_, case.instance.metric
    assert case.instance.relative_error(metric * np.linalg.norm(truth) / np.linalg.norm(metric)) < 0.1


def crowd(kind, n_users, n_answers, dim, seed):
    """Items, a training table and a test table, for people who mostly do not follow the ideal point model."""
    rng = np.random.default_rng(seed)
    items, tastes = rng.normal(size=(80, dim)) / dim**0.5, rng.normal(size=(n_users, dim))
    factors = rng.normal(size=(n_users, dim, dim)) / dim**0.5

    def nearness(points, factors):
        return -np.square((items - points[:, None]) @ factors).sum(axis=2)

    shared = nearness(tastes / dim**0.5, factors[0])
    liking = {
        "ideal points": 3 * shared,
        "outlying items": 0.6 * (np.square(items).sum(axis=1) + tastes @ items.T),
        "linear tastes": 1.5 * tastes @ items.T,
        "two camps": nearness(np.sign(tastes[:, :1]) * tastes[0], factors[0]),
        "own metrics": 2 * nearness(tastes / dim**0.5, factors),
        "half at random": 3 * shared * (np.arange(n_users) % 2)[:, None],
        "position bias": 2 * shared,
    }[kind]
    user = np.arange(n_users * n_answers + 5000) % n_users
    first = rng.integers(80, size=len(user))
    second = (first + rng.integers(1, 80, size=len(user))) % 80
    noise = rng.logistic(1.5 * (kind == "position bias"), size=len(user))
    table = np.column_stack([user, first, second, np.sign(liking[user, second] - liking[user, first] + noise)])
    return items, *np.split(table.astype(int), [n_users * n_answers])


def identity_score(items, training, test):
    """The accuracy of the identity metric, with each user's ideal point fitted under a standard normal prior."""

    def margins(points, table):
        user, first, second, answer = table.T
        steps = (items[first] - items[second]) * answer[:, None]
        return (steps * (items[first] + items[second] - 2 * points[user])).sum(axis=1), steps

    def loss(flat):
        points = flat.reshape(-1, items.shape[1])
        logits, steps = margins(points, training)
        gradient = points.copy()
        np.add.at(gradient, training[:, 0], 2 * steps * expit(-logits)[:, None])
        return np.logaddexp(0, -logits).sum() + flat @ flat / 2, gradient.ravel()

    best = minimize(loss, np.zeros((training[:, 0].max() + 1) * items.shape[1]), jac=True, method="L-BFGS-B").x
    return np.mean(margins(best.reshape(-1, items.shape[1]), test)[0] > 0)


KINDS = "ideal points", "outlying items", "linear tastes", "two camps", "own metrics", "half at random", "position bias"
# Each kind of people meets one of the larger surveys and one of the smaller.
SURVEYS = [(48, 10, 3), (5, 10, 3)], [(20, 12, 8), (60, 3, 2)]


@pytest.mark.parametrize(
    ("kind", "sizes"), [(kind, sizes) for place, kind in enumerate(KINDS) for sizes in SURVEYS[place % 2]], ids=str
)
def test_the_joint_fit_predicts_as_well_as_the_identity_and_the_convex_fit(kind, sizes):
    def scores(items, training, test):
        fits = (learner().fit(items, training) for learner in (JointMetricLearner, ConvexMetricLearner))
        return *(fit.score(items, test) for fit in fits), identity_score(items, training, test)

    joint, *others = np.mean([scores(*crowd(kind, *sizes, seed)) for seed in range(3)], axis=0)
    assert joint >= max(others) - 0.02


def test_the_joint_fit_learns_that_people_seek_outlying_items_in_any_units():
    items, training, test = crowd("outlying items", 48, 10, 3, seed=0)
    fit = JointMetricLearner().fit(items, training)
    assert fit.model_weights_["ideal point"] < 0.05
    assert np.trace(fit.curvature_) < 0 < np.linalg.eigvalsh(fit.metric_)[0]
    assert fit.score(items, test) > 0.59
    moved = JointMetricLearner(beta=1).fit(100 * items + 700, training).decision_function(100 * items + 700, test)
    assert moved == pytest.approx(4 * fit.decision_function(items, test), abs=1e-3)


@pytest.mark.parametrize("kind", ["ideal points", "outlying items", "linear tastes"])
def test_the_joint_fit_predicts_from_features_in_very_different_units(kind):
    items, training, test = crowd(kind, 48, 10, 3, seed=0)
    convex = ConvexMetricLearner().fit(items, training).score(items, test)
    items = (items + 50) * [1e-3, 1, 1e3]
    assert JointMetricLearner().fit(items, training).score(items, test) >= convex - 0.02


def test_the_joint_fit_predicts_with_its_metric_where_the_model_holds():
    items, training, _ = crowd("ideal points", 200, 10, 3, seed=0)
    fit = JointMetricLearner().fit(items, training)
    assert fit.model_weights_["ideal point"] > 0.999
    assert fit.curvature_ == pytest.approx(fit.metric_, abs=0.01)
    assert fit.tastes_ == pytest.approx(fit.pseudo_ideal_points_, abs=0.05)


@pytest.mark.parametrize(("dim", "shrinkage"), [(1, 1.0), (3, 0.0), (3, 1e6)])
def test_the_joint_fit_beats_a_coin_at_the_extremes_of_its_settings(dim, shrinkage):
    items, training, test = crowd("outlying items", 48, 10, dim, seed=0)
    assert JointMetricLearner(shrinkage=shrinkage).fit(items, training).score(items, test) > 0.57


def test_items_near_subspaces_need_the_subspaces_named(survey):
    case = survey(dim=5, n_subspaces=30, n_users=60, subspace_noise=0.02)
    with pytest.raises(UnidentifiableError, match="give subspaces and subspace_dim"):
        JointMetricLearner().fit(case.items, case.binary)
    joint = JointMetricLearner(subspace_dim=1).fit(case.items, case.binary, case.subspaces)
    divided = SubspaceMetricLearner(1, "unquantized").fit(case.items, case.exact, case.subspaces)
    assert case.instance.relative_error(joint.metric_) < 0.3
    assert case.instance.relative_error(divided.metric_) < 0.05


def test_a_subspace_with_too_few_answers_is_left_out(survey):
    case = survey(dim=2, n_subspaces=4, n_users=1)
    names = np.array(list("abcd"))[case.subspaces]
    fit = SubspaceMetricLearner(answers="unquantized").fit(case.items, case.exact[3:], names)
    assert list(fit.subspace_metrics_) == ["b", "c", "d"]
    assert case.instance.relative_error(fit.metric_) < 1e-8


def test_the_stitched_metric_is_positive_semidefinite(survey):
    case = survey(dim=4, n_subspaces=10, n_users=3)
    eigenvalues = np.linalg.eigvalsh(SubspaceMetricLearner().fit(case.items, case.binary).metric_)
    assert eigenvalues[0] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("items", "table", "message"),
    [
        ([[0.0], [1.0]], [(0, 0, 1, 0)], "recode"),
        ([[0.0], [1.0]], [(0, 0, 2, 1)], "unknown item 2"),
        ([[0.0], [1.0]], [(0, -1, 1, 1)], "unknown item -1"),
        ([[0.0], [1.0]], [(0, 0.5, 1, 1)], "unknown item 0.5"),
        ([[0.0], [1.0]], [(0, 0, 1, 1), (None, 0, 1, 1)], "Row 1 of comparisons has no user"),
        ([[0.0], [1.0]], [(0, 0, 1)], "columns"),
        ([[0.0], [1.0]], [], "at least one row"),
        ([[0.0], [np.nan]], [(0, 0, 1, 1)], "Row 1 of items"),
        ([0.0, 1.0], [(0, 0, 1, 1)], "one row per item"),
        (np.zeros((2, 65)), [(0, 0, 1, 1)], "limit is 64"),
        (np.ones((2, 2)), [(0, 0, 1, 1)], "say nothing"),
        (pd.DataFrame([[0.0], [1.0]], index=["a", "a"]), [(0, "a", "a", 1)], "repeats a label"),
    ],
)
def test_bad_tables_are_explained(items, table, message):
    with pytest.raises(ValueError, match=message):
        JointMetricLearner().fit(items, table)


def test_misuse_is_explained(survey):
    case = survey(**PLANES)
    with pytest.raises(NotFittedError):
        ExactMetricLearner().transform(case.items)
    fit = ExactMetricLearner().fit(case.items, case.exact)
    with pytest.raises(ValueError, match="unknown user 'stranger'"):
        fit.predict(case.items, [("stranger", 0, 1)])
    with pytest.raises(ValueError, match="fitted on 3"):
        fit.transform(case.items[:, :2])
    with pytest.raises(ValueError, match="one label per item"):
        SubspaceMetricLearner().fit(case.items, case.binary, [0, 1])
    with pytest.raises(ValueError, match="no entry for subspace 0"):
        SubspaceMetricLearner(metric_bound={9: 1.0}).fit(case.items, case.binary, case.subspaces)


def test_scikit_learn_can_clone_tune_and_chain_an_estimator(survey):
    case, learner = survey(**PLANES), SubspaceMetricLearner(2, "unquantized")
    twin = clone(learner).set_params(stitching="least-squares")
    assert twin.get_params() == learner.get_params() | {"stitching": "least-squares"} != learner.get_params()
    assert repr(twin).startswith("SubspaceMetricLearner(subspace_dim=2, answers='unquantized', ")
    with pytest.raises(ValueError, match="Did you mean 'beta'"):
        twin.set_params(subspace_dim=1, bta=1)
    assert twin.subspace_dim == 2
    with pytest.raises(NotFittedError):
        check_is_fitted(twin)
    chain = clone(make_pipeline(StandardScaler(), ExactMetricLearner())).fit(case.items, case.exact)
    assert chain.score(case.items, case.exact) == 1


def test_the_estimators_need_no_scikit_learn(survey, monkeypatch):
    for name in [name for name in sys.modules if name.split(".")[0] == "sklearn"]:
        monkeypatch.setitem(sys.modules, name, None)
    for module in ("parameters", "estimators"):
        fresh = runpy.run_path(f"{preference.__path__[0]}/{module}.py")
    case, learner = survey(**PLANES), fresh["ExactMetricLearner"]()
    with pytest.raises(ValueError, match="Call fit first"):
        learner.transform(case.items)
    assert learner.fit(case.items, case.exact).score(case.items, case.exact) == 1
