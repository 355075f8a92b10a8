"""What alerts need to know of runs beyond their reports."""

from sqlalchemy import and_, exists, func, or_, select, true

from stepwatch.store.database import Connection
from stepwatch.store.runs import Run
from stepwatch.store.tables import incidents, runs
from stepwatch.vocabulary import IncidentState, Status, Verdict


def runs_of_job(connection: Connection, job: str) -> list[Run]:
    return [Run(*row) for row in connection.execute(select(runs).where(runs.c.job == job).order_by(runs.c.id))]


def count_runs(connection: Connection, logdir_id: int) -> int:
    return connection.scalar(select(func.count()).where(runs.c.logdir_id == logdir_id)) or 0


def jobs_to_check_for_silence(connection: Connection, since: float, until: float, *, any_reason: bool) -> list[str]:
    """Jobs with a run that may have died between two times, or whose silence may have to be taken back."""
    seen_live = runs.c.rhythm_seconds.is_not(None)
    warned = exists().where(incidents.c.run_id == runs.c.id, incidents.c.state == IncidentState.OPEN)
    suspect = or_(
        runs.c.status == Status.RUNNING, and_(runs.c.status.is_(None), seen_live, true() if any_reason else warned)
    )
    query = select(runs.c.job).where(
        runs.c.written_at > since,
        runs.c.verdict != Verdict.FAILED,
        or_(runs.c.silence.is_not(None), runs.c.status == Status.FAILED, and_(runs.c.written_at < until, suspect)),
    )
    return list(connection.scalars(query.distinct()))
