"""Our tables. They hold what MLflow lacks, and have no foreign key into its own."""

import sqlalchemy as sa

PREFIX = "rlapps_"
VERSION_TABLE = "rlapps_alembic_version"

metadata = sa.MetaData()

evaluations = sa.Table(
    "rlapps_evaluations",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("time", sa.DateTime(timezone=True), nullable=False),
    sa.Column("who", sa.Text, nullable=False),
    sa.Column("name", sa.String(256), nullable=False),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("purpose", sa.String(32), nullable=False),
    sa.Column("held_out", sa.String(64), index=True),
    sa.Column("earlier_uses", sa.Integer, nullable=False),
    sa.Column("result", sa.JSON, nullable=False),
    sa.Index("ix_rlapps_evaluations_policy", "name", "version"),
)

promotions = sa.Table(
    "rlapps_promotions",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("time", sa.DateTime(timezone=True), nullable=False),
    sa.Column("who", sa.Text, nullable=False),
    sa.Column("name", sa.String(256), nullable=False, index=True),
    sa.Column("alias", sa.String(256), nullable=False),
    sa.Column("action", sa.String(32), nullable=False),
    sa.Column("version", sa.Integer),
    sa.Column("previous", sa.Integer),
    sa.Column("outcome", sa.String(32), nullable=False),
    sa.Column("forced", sa.Boolean, nullable=False),
    sa.Column("evidence", sa.JSON),
)

# The observation and action spaces of the policies that made the decisions, as JSON.
spaces = sa.Table(
    "rlapps_spaces",
    metadata,
    sa.Column("id", sa.String(16), primary_key=True),
    sa.Column("spaces", sa.Text, nullable=False),
)

# Times are microseconds since 1970 in UTC. What a client sent or got is JSON text.
decisions = sa.Table(
    "rlapps_decisions",
    metadata,
    sa.Column("id", sa.String(40), primary_key=True),
    sa.Column("time_us", sa.BigInteger, nullable=False),
    sa.Column("name", sa.String(256), nullable=False),
    sa.Column("policy", sa.Text, nullable=False),
    sa.Column("spaces_id", sa.String(16), nullable=False),
    sa.Column("episode", sa.Text),
    sa.Column("step", sa.BigInteger),
    sa.Column("observation", sa.Text, nullable=False),
    sa.Column("mask", sa.Text),
    sa.Column("state", sa.Text),
    sa.Column("candidates", sa.Text),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("propensity", sa.Double),
    sa.Column("reward_window_seconds", sa.Double, nullable=False),
    sa.Column("default_reward", sa.Double),
    sa.Column("terminated", sa.Boolean, nullable=False),
    sa.Column("truncated", sa.Boolean, nullable=False),
    sa.Column("final_observation", sa.Text),
    sa.Column("reward", sa.Double),
    sa.Column("reward_time_us", sa.BigInteger),
    sa.Column("options", sa.Text),
    sa.Column("unit", sa.Text),
    sa.Index("ix_rlapps_decisions_name_time", "name", "time_us"),
)

# Keyed digests of a set of records that policies learned from. A policy's file names the set.
digests = sa.Table(
    "rlapps_digests",
    metadata,
    sa.Column("set_id", sa.String(64), primary_key=True),
    sa.Column("chunk", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

# The runs whose versions learned from each set. A set is deleted with the last of them.
digest_users = sa.Table(
    "rlapps_digest_users",
    metadata,
    sa.Column("set_id", sa.String(64), primary_key=True),
    sa.Column("run", sa.String(64), primary_key=True),
)
