"""What MLflow's `load_model` and `models serve` load. Stored versions name this module."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rlapps.errors import UserError
from rlapps.policy.reading import read_policy
from rlapps.policy.runtime import Policy
from rlapps.serving.disclosure import disclosure_of
from rlapps.serving.replies import reply_to
from rlapps.spaces import Discrete, plain
from rlapps.spaces.features import Features


class PolicyModel:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy

    def predict(self, data: Any) -> Any:
        """Actions for a batch of observations, or the reply to a request in the server's form."""
        if isinstance(data, dict):
            if data.keys() & {"observation", "observations"} or data.get("start") is True:
                reply = plain(reply_to(self.policy, plain(data)))
                return {
                    key: value
                    for key, value in reply.items()
                    if key not in ("policy", "decision_id", "decision_ids")
                }
            data = pd.DataFrame({key: list(values) for key, values in data.items()})
        masks = candidates = None
        if isinstance(data, pd.DataFrame):
            space = self.policy.observations
            if "unit" not in (*getattr(space, "keys", ()), *space.columns.names):
                data = data.drop(columns="unit", errors="ignore")  # Only a log would keep it.
            if "mask" in data:
                masks, data = data["mask"].tolist(), data.drop(columns="mask")
            if self.policy.actions.offered and "candidates" in data:
                candidates = [list(offer) for offer in data["candidates"]]
                data = data.drop(columns="candidates")
            if list(data) == ["observation"]:
                data = data["observation"].tolist()
            elif isinstance(self.policy.observations, Features):
                known = data.astype(object).where(data.notna(), None)
                data = [dict(zip(known, row, strict=True)) for row in known.to_numpy()]
            elif getattr(self.policy.observations, "keys", ()) or self._named(list(data)):
                data = data.to_dict("records")
            else:
                data = data.to_numpy()
        if isinstance(self.policy.observations, Discrete) and np.ndim(data) == 2:
            data = np.squeeze(data, axis=1)
        try:
            decisions = self.policy.act_batch(list(data), masks, candidates=candidates)
        except UserError as error:
            raise disclosure_of(self.policy).error(error) from None
        actions = [decision.action for decision in decisions]
        return np.array(actions, object if len({*map(np.shape, actions)}) > 1 else None)

    def _named(self, columns: list[Any]) -> bool:
        """Columns that have names must have the features' names, in any order."""
        names = getattr(self.policy.observations, "names", ())
        return bool(names) and not all(str(column).isdigit() for column in columns)


def _load_pyfunc(path: str) -> PolicyModel:
    return PolicyModel(read_policy(Path(path)))
