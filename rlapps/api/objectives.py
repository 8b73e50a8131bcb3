"""Tasks and agents with several objectives. See docs/objectives.md."""

from typing import TYPE_CHECKING

from rlapps.lazy import lazy_imports

if TYPE_CHECKING:
    from rlapps.envs.objectives import checked_weights
    from rlapps.evaluation.fronts import front_of
    from rlapps.policy.trade_offs import Steerable, TradeOff
    from rlapps.tasks.scoring import Front
else:
    __getattr__, __dir__, __all__ = lazy_imports(__name__)
