"""From a file to a policy of the right class, tried out: a checksum only shows that it is whole."""

import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np

from rlapps.errors import MissingExtraError, UserError
from rlapps.policy import file
from rlapps.policy.manifest import Manifest, TeamHead
from rlapps.policy.players import GamePolicy
from rlapps.policy.runtime import Policy
from rlapps.policy.sealed import Tensors
from rlapps.policy.team import TeamPolicy
from rlapps.spaces import Notation, example_row


def build_policy(manifest: Manifest, tensors: Tensors) -> Policy:
    """The one place that asks what kind a policy is."""
    if isinstance(manifest.head, TeamHead):
        return TeamPolicy(manifest, tensors)
    kind = GamePolicy if isinstance(manifest.observations, Notation) else Policy
    return kind(manifest, tensors)


def read_policy(path: Path) -> Policy:
    manifest, tensors = file.read(path)
    try:
        _dry_run(policy := build_policy(manifest, tensors))
    except MissingExtraError:
        raise
    except UserError as error:
        raise UserError(f"{path} cannot be used: {error}") from error
    except Exception as error:  # Its operations may fail in any way on arrays that do not fit.
        raise file.damaged(path, f"{type(error).__name__}: {str(error)[:300]}") from error
    policy.name = path.stem
    return policy


def policy_from_bytes(contents: bytes, name: str = "policy") -> Policy:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, f"{name}.safetensors")).write_bytes(contents)
        return read_policy(path)


def _dry_run(policy: Policy) -> None:
    manifest, sizes = policy.manifest, policy.observations.columns.sizes
    for member in policy.members.values():
        _dry_run(member)
    likely = [np.array(row) for row in (manifest.opening, manifest.example) if row is not None]
    for row in likely:
        if row.shape != sizes.shape or not (
            ((sizes == 0) | ((row >= 0) & (row < sizes))).all() and not np.isinf(row).any()
        ):
            raise ValueError("its example is no observation")
    for row in (*likely, example_row(policy.observations)):
        # An operation may refuse a made-up history, or divide by its zeros. That is no fault.
        with suppress(UserError, ArithmeticError), np.errstate(all="ignore"):
            policy.dry_run(row)
