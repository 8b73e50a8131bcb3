"""Several members who act at the same time. See docs/teams.md."""

from typing import TYPE_CHECKING

from rlapps.lazy import lazy_imports

if TYPE_CHECKING:
    from rlapps.envs.spec import TEAM
    from rlapps.policy.team import assemble_team
    from rlapps.spaces.nested import Team
    from rlapps.tasks.teams import Member, team_problem
else:
    __getattr__, __dir__, __all__ = lazy_imports(__name__)
