"""Policy versions, as MLflow model versions that hold no pickle."""

import difflib
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from mlflow.entities import LoggedModelOutput
from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.exceptions import MlflowException
from mlflow.models import Model

from rlapps_registry.errors import NotFoundError, RegistryError
from rlapps_registry.store import TAG, Store, if_it_exists, our_tags, pages

POLICY_FILE = "policy.safetensors"


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    run: str
    created: datetime
    aliases: tuple[str, ...]
    tags: Mapping[str, str]

    @property
    def id(self) -> str:
        return f"{self.name}:{self.number}"


def _version(version: ModelVersion, aliases: Mapping[str, int]) -> Version:
    number = int(version.version)
    return Version(
        version.name,
        number,
        version.run_id or "",
        datetime.fromtimestamp(version.creation_timestamp / 1000, UTC),
        tuple(sorted(alias for alias, holder in aliases.items() if holder == number)),
        our_tags(version.tags),
    )


def _aliases(model: RegisteredModel) -> dict[str, int]:
    return {alias: int(number) for alias, number in model.aliases.items()}


def _model(store: Store, name: str) -> RegisteredModel | None:
    return if_it_exists(store.mlflow.get_registered_model, name)


def _existing(store: Store, name: str) -> RegisteredModel:
    if model := _model(store, name):
        return model
    names = [model.name for model in pages(store.mlflow.search_registered_models, 1000)]
    hint = "".join(f" Did you mean {n}?" for n in difflib.get_close_matches(name, names, 1))
    raise NotFoundError(f"No policy is registered as {name}.{hint} See `rlapps policies`.")


def aliases_of(store: Store, name: str) -> dict[str, int]:
    return _aliases(_existing(store, name))


def check_alias(alias: str) -> None:
    if not re.fullmatch(r"[\w-]{1,255}", alias, re.ASCII) or re.fullmatch(
        r"(?i)latest|v\d+", alias
    ):
        raise RegistryError(
            f"{alias[:80]!r} cannot be an alias. Use letters, digits, - and _; "
            "MLflow reserves latest, and v followed by digits."
        )


def find(store: Store, name: str, number: int | None = None, alias: str | None = None) -> Version:
    """A version by number or by alias, or else the newest."""
    model = _existing(store, name)
    aliases = _aliases(model)
    if alias is not None:
        if alias not in aliases:
            others = f"It has: {', '.join(sorted(aliases))}." if aliases else "It has none yet."
            raise NotFoundError(
                f"{name} has no alias {alias}. {others} See `rlapps promote --help`."
            )
        number = aliases[alias]
    elif number is None:
        number = max((int(version.version) for version in model.latest_versions or ()), default=0)
    if found := if_it_exists(store.mlflow.get_model_version, name, str(number)):
        return _version(found, aliases)
    which = f"version {number}" if number else "versions"
    raise NotFoundError(f"{name} has no {which}. See `rlapps policies`.")


def every(store: Store, name: str | None = None) -> Iterator[Version]:
    """Ours, among whatever else the registry holds."""
    models = (
        [_existing(store, name)] if name else pages(store.mlflow.search_registered_models, 1000)
    )
    # A search for versions leaves their aliases out.
    aliases = {model.name: _aliases(model) for model in models}
    where = f"name = '{name}'" if name else None
    for found in pages(store.mlflow.search_model_versions, 10_000, filter_string=where):
        if f"{TAG}sha256" in found.tags:
            yield _version(found, aliases.get(found.name, {}))


def of_run(store: Store, run: str) -> list[Version]:
    found = store.mlflow.search_model_versions(f"run_id = '{run}'")
    return [find(store, version.name, int(version.version)) for version in found]


def register(
    store: Store, name: str, run: str, file: Path, loader: str, tags: Mapping[str, str], notice: str
) -> Version:
    """The version is made last, in one write, so that a crash leaves none or a whole one."""
    client = store.mlflow
    experiment = client.get_run(run).info.experiment_id
    title = name.replace(".", "_")[:200]
    logged = client.create_logged_model(experiment, title, source_run_id=run, model_type="policy")
    with tempfile.TemporaryDirectory() as folder:
        shutil.copyfile(file, Path(folder, POLICY_FILE))
        description = Model(run_id=run, model_id=logged.model_id)
        description.add_flavor("python_function", loader_module=loader, data=POLICY_FILE)
        description.save(Path(folder, "MLmodel"))
        client.log_model_artifacts(logged.model_id, folder)
    client.finalize_logged_model(logged.model_id, "READY")
    client.log_outputs(run, [LoggedModelOutput(logged.model_id, step=0)])
    ours = {TAG + key: value for key, value in {**tags, "model_id": logged.model_id}.items()}
    with store.locked():
        if _model(store, name) is None:
            try:
                client.create_registered_model(name, description=notice or None)
            except MlflowException:
                if _model(store, name) is None:  # Or else another machine has just made it.
                    raise
        made = client.create_model_version(
            name, logged.artifact_location, run, ours, description=notice or None,
            await_creation_for=0, model_id=logged.model_id,
        )  # fmt: skip
    return _version(made, {})


def folder_of(store: Store, version: Version) -> str:
    """A version that was copied in MLflow has another version, not a folder, as its source."""
    return str(store.mlflow.get_model_version_download_uri(version.name, str(version.number)))


def download(store: Store, version: Version, folder: Path) -> Path:
    if "sha256" not in version.tags:
        raise RegistryError(f"{version.id} is in MLflow's registry, but is not an rlapps policy.")
    place = folder_of(store, version)
    repository = store.artifacts(place)
    try:
        return Path(repository.download_artifacts(POLICY_FILE, str(folder)))
    except (OSError, MlflowException):
        raise RegistryError(f"The file of {version.id} cannot be read from {place}.") from None
