"""ai.onnx.ml, in the files that skl2onnx makes of real estimators."""

import importing
import numpy as np
import pytest
import skl2onnx
import support
import torch
from sklearn import ensemble, impute, linear_model, neural_network, pipeline, preprocessing, svm, tree

FEATURES = np.random.default_rng(0).normal(size=(160, 4)).astype(np.float32)
SCORES = FEATURES[:, 0] * FEATURES[:, 1] + FEATURES[:, 2]
TARGETS = {2: (SCORES > 0) * 5 + 2, 3: np.digitize(SCORES, [-0.5, 0.5]), 1: SCORES}

CLASSIFIERS = [
    linear_model.LogisticRegression(),
    linear_model.RidgeClassifier(),
    svm.LinearSVC(),
    svm.SVC(),
    svm.SVC(kernel="poly", probability=True, random_state=0),
    svm.SVC(kernel="linear"),
    ensemble.GradientBoostingClassifier(n_estimators=5, random_state=0),
    pipeline.make_pipeline(preprocessing.StandardScaler(), neural_network.MLPClassifier((5,), max_iter=9)),
]
FORESTS = [tree.DecisionTreeClassifier(random_state=0), ensemble.RandomForestClassifier(5, random_state=0)]
OTHERS = [
    linear_model.LinearRegression(),
    svm.SVR(kernel="sigmoid"),
    svm.OneClassSVM(),
    ensemble.ExtraTreesRegressor(4, random_state=0),
    ensemble.GradientBoostingRegressor(n_estimators=5, random_state=0),
    pipeline.make_pipeline(
        impute.SimpleImputer(), preprocessing.Normalizer("max"), preprocessing.Binarizer(threshold=0.2)
    ),
]
pytestmark = pytest.mark.filterwarnings("ignore")


def assert_imports_and_exports(model, feeds):
    imported = importing.assert_same_answers(model, feeds)
    back = support.convert(imported.path)
    support.assert_close(back.run(*feeds[0]), imported.run(*feeds[0]))


@pytest.mark.parametrize(
    ("estimator", "classes"),
    [(x, count) for x in CLASSIFIERS for count in (2, 3)] + [(x, 3) for x in FORESTS] + [(x, 1) for x in OTHERS],
    ids=lambda x: type(x).__name__ if not isinstance(x, int) else x,
)
def test_an_estimator(estimator, classes):
    estimator.fit(FEATURES[:100], TARGETS[classes][:100])
    has_map = classes > 1 and "LinearSVC" not in repr(estimator)
    model = skl2onnx.to_onnx(estimator, FEATURES[:1], options={"zipmap": False} if has_map else None)
    assert_imports_and_exports(model, [(torch.tensor(FEATURES[100:]),), (torch.tensor(FEATURES[:1]),)])


@pytest.mark.parametrize("encoder", [preprocessing.OneHotEncoder(sparse_output=False), preprocessing.OrdinalEncoder()])
def test_an_encoder_of_numbers(encoder):
    codes = np.array([[3, 10], [7, 20], [3, 30], [-1, 10]])
    assert_imports_and_exports(skl2onnx.to_onnx(encoder.fit(codes), codes[:1]), [(torch.tensor(codes),)])


@pytest.mark.parametrize("estimator", [CLASSIFIERS[0], *FORESTS], ids=lambda x: type(x).__name__)
def test_a_map_of_classes_becomes_a_tensor_beside_its_labels(estimator):
    """The estimator is the reference: ONNX Runtime 1.26 gives -p for the first of two classes of a forest."""
    estimator.fit(FEATURES, TARGETS[2])
    imported = importing.convert(skl2onnx.to_onnx(estimator, FEATURES[:1]))
    labels, chances = imported.run(torch.tensor(FEATURES))
    assert labels.tolist() == estimator.predict(FEATURES).tolist()
    np.testing.assert_allclose(chances, estimator.predict_proba(FEATURES), atol=1e-5)
    properties = {entry.key: entry.value for entry in support.convert(imported.path).model.metadata_props}
    assert [value for key, value in properties.items() if "labels" in key] == ["[2,7]"]


def stump(labels, weights, transform):
    nodes = {"treeids": [0] * 3, "nodeids": [0, 1, 2], "featureids": [0] * 3, "values": [0.0] * 3}
    nodes |= {"modes": ["BRANCH_LEQ", "LEAF", "LEAF"], "truenodeids": [1, 0, 0], "falsenodeids": [2, 0, 0]}
    leaves = {"treeids": [0, 0], "nodeids": [1, 2], "ids": [0, 0], "weights": weights}
    settings = {f"nodes_{key}": x for key, x in nodes.items()} | {f"class_{key}": x for key, x in leaves.items()}
    settings |= {"classlabels_int64s": labels, "post_transform": transform}
    node = importing.node("TreeEnsembleClassifier", ["x"], ["label", "scores"], **settings)
    node.domain = "ai.onnx.ml"
    model = importing.model([node], [importing.value("x", [2, 1])], ["label", "scores"])
    model.opset_import.add(domain="ai.onnx.ml", version=3)
    return model


@pytest.mark.parametrize("weights", [[0.2, 2.0], [-0.2, 2.0]])
def test_one_score_for_two_classes_is_transformed_whatever_its_signs(weights):
    importing.assert_same_answers(stump([0, 1], weights, "LOGISTIC"), [[torch.tensor([[-1.0], [1.0]])]])


def test_trees_of_one_class_are_refused():
    assert "only one class" in importing.refusal(stump([7], [0.2, 0.4], "NONE"))
