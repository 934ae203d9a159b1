"""Runs jobs that prepare side by side and then measure one at a time, on a quiet machine.

Each has its own process, so one that crashes or breaks its CUDA context costs no other.
"""

import multiprocessing
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from multiprocessing.connection import Connection
from typing import TypeVar

MEASURE_SECONDS = 180
EXIT_SECONDS = 3
PREPARING_SHARE = 0.8

Key = TypeVar("Key")
Measurement = dict[str, float]
Job = Callable[[], Callable[[], Measurement]]  # It prepares, and returns what measures.
Reply = Measurement | str  # A string says what went wrong.


def serve(job: Job, parent: Connection) -> None:
    try:
        measure = job()
        parent.send({})
        parent.recv()
        parent.send(measure())
        parent.recv()  # Exiting now would disturb the next measurement.
    except EOFError:
        pass
    except Exception as error:
        traceback.print_exc()
        parent.send(f"{type(error).__name__}: {error}".splitlines()[0])


class Worker:
    def __init__(self, job: Job) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=serve, args=(job, far_end))
        self._process.start()
        far_end.close()

    def reply(self, deadline: float) -> Reply:
        try:
            if self._pipe.poll(max(deadline - time.monotonic(), 0)):
                reply: Reply = self._pipe.recv()
                return reply
        except (EOFError, OSError):
            return "its process died"
        self._process.kill()
        return "it ran out of time"

    def measure(self, deadline: float) -> Reply:
        try:
            self._pipe.send(None)
        except OSError:
            return "its process died"
        return self.reply(min(time.monotonic() + MEASURE_SECONDS, deadline))

    def dismiss(self) -> None:
        self._pipe.close()

    def join(self, deadline: float) -> None:
        self._process.join(max(deadline - time.monotonic(), 0))
        self._process.kill()


def run_jobs(jobs: Mapping[Key, Job], seconds: float) -> Iterator[tuple[Key, Reply]]:
    start = time.monotonic()
    ready_by, done_by = start + PREPARING_SHARE * seconds, start + seconds
    workers = {key: Worker(job) for key, job in jobs.items()}
    try:
        prepared = {key: worker.reply(ready_by) for key, worker in workers.items()}
        for key, reply in prepared.items():
            yield key, reply if isinstance(reply, str) else workers[key].measure(done_by)
    finally:
        for worker in workers.values():
            worker.dismiss()
        deadline = time.monotonic() + EXIT_SECONDS
        for worker in workers.values():
            worker.join(deadline)
