"""Deleting versions and runs, with their files. Nothing under an alias can go."""

from rlapps_registry import digests, table_copies, versions
from rlapps_registry.errors import RegistryError
from rlapps_registry.store import Store


def require_no_alias(version: versions.Version) -> None:
    if version.aliases:
        raise RegistryError(
            f"{version.id} is under the alias {', '.join(version.aliases)}, so neither it nor its "
            "run can be deleted. Promote another version first."
        )


def _release_data(store: Store, run: str) -> None:
    with store.sql() as connection:
        digests.release(connection, run)
    table_copies.release(store.locations, run)


def delete_version(store: Store, name: str, number: int) -> None:
    with store.locked():
        version = versions.find(store, name, number)
        require_no_alias(version)
        if "model_id" not in version.tags:
            raise RegistryError(f"{version.id} was not made by rlapps. Delete it in MLflow.")
        files = versions.folder_of(store, version)
        store.mlflow.delete_model_version(name, str(number))
        # MLflow can copy a version to another name, and both then share one file.
        if not versions.of_run(store, version.run):
            _release_data(store, version.run)
            store.mlflow.delete_logged_model(version.tags["model_id"])
            store.artifacts(files).delete_artifacts()


def delete_run(store: Store, run: str) -> None:
    with store.locked():
        for version in versions.of_run(store, run):
            require_no_alias(version)
            raise RegistryError(f"The run {run} made {version.id}. Delete that version too.")
        files = store.mlflow.get_run(run).info.artifact_uri
        _release_data(store, run)
        store.mlflow.delete_run(run)
        store.artifacts(files).delete_artifacts()
