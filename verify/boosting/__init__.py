"""Any loss as an objective for XGBoost or LightGBM.

    scalar, multiclass → objective → for_xgboost, for_lightgbm → building → estimators, export

The first five import nothing else of lossproof's but its error, so an export can carry them.
"""

from verify.boosting.building import lightgbm_objective, xgboost_objective

__all__ = ["lightgbm_objective", "xgboost_objective"]
