"""Digests of the records that policies learned from, and the unit that a decision was for."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("rlapps_decisions", sa.Column("unit", sa.Text))
    op.create_table(
        "rlapps_digests",
        sa.Column("set_id", sa.String(64), primary_key=True),
        sa.Column("chunk", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "rlapps_digest_users",
        sa.Column("set_id", sa.String(64), primary_key=True),
        sa.Column("run", sa.String(64), primary_key=True),
    )
