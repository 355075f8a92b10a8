"""Chooses where ingest work runs."""

from contextlib import AbstractContextManager, nullcontext

from stepwatch.store.database import Database
from stepwatch_ingest.folders import LocalExecutor
from stepwatch_ingest.tasks import Executor, Options


def executor_for(database: Database, options: Options, dask_address: str | None) -> AbstractContextManager[Executor]:
    if dask_address is None:
        return nullcontext(LocalExecutor(database, options))
    from stepwatch_ingest.cluster import cluster_executor

    return cluster_executor(dask_address, database, options)
