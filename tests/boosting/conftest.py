import lightgbm
import numpy as np
import pytest
import xgboost

from verify.boosting import lightgbm_objective, xgboost_objective


class XGBoost:
    name = "xgboost"
    objective = staticmethod(xgboost_objective)
    train = staticmethod(xgboost.train)
    Regressor, Classifier = xgboost.XGBRegressor, xgboost.XGBClassifier
    settings = (("n_jobs", 1), ("max_depth", 3))

    def data(self, X, y, weight=None):
        return xgboost.DMatrix(X, y, weight=weight, nthread=1)

    def predict(self, booster, X):
        return booster.predict(xgboost.DMatrix(X, nthread=1))

    def reload(self, booster, folder):
        booster.save_model(folder / "model.json")
        return xgboost.Booster(model_file=folder / "model.json")


class LightGBM:
    name = "lightgbm"
    objective = staticmethod(lightgbm_objective)
    train = staticmethod(lightgbm.train)
    Regressor, Classifier = lightgbm.LGBMRegressor, lightgbm.LGBMClassifier
    settings = (("n_jobs", 1), ("num_leaves", 8), ("verbose", -1))

    def data(self, X, y, weight=None):
        return lightgbm.Dataset(X, y, weight=weight, free_raw_data=False)

    def predict(self, booster, X):
        return booster.predict(X, num_threads=1)

    def reload(self, booster, folder):
        booster.save_model(folder / "model.txt")
        return lightgbm.Booster(model_file=folder / "model.txt")


@pytest.fixture(params=[XGBoost(), LightGBM()], ids=lambda library: library.name)
def library(request):
    return request.param


@pytest.fixture
def params(library):
    return dict(library.settings)


@pytest.fixture
def sample():
    class Sample:
        random = np.random.default_rng(0)
        X = random.normal(size=(2000, 3))
        signal = X[:, 0] + np.sin(2 * X[:, 1])
        weights = random.uniform(0.2, 3, 2000) * (1 + (signal > 0))
        noise = random.logistic(size=2000)
        classes = (2 * signal - 2 + noise > 0).astype(int)
        three_classes = np.digitize(2 * signal + noise, [-2, 1])
        counts = random.poisson(np.exp(1 + signal / 2))
        amounts = signal + noise / 4

    return Sample
