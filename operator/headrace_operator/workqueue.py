"""Runs a job for each key: never twice at once, again if asked meanwhile, and with back-off after a failure.

kopf's raw event handlers, which alone leave no marks on the objects, are neither coalesced nor retried.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable

from headrace.logs import log
from headrace_operator.api import ApiError
from headrace_operator.kinds import Key
from headrace_operator.metrics import QUEUE_DEPTH, RECONCILES

# Answers with the seconds after which it wants to run again, if any.
Job = Callable[[Key], Awaitable[float | None]]

_FIRST_BACKOFF_SECONDS, _LAST_BACKOFF_SECONDS = 0.1, 20.0


class WorkQueue:
    def __init__(self) -> None:
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._ready: asyncio.Queue[Key] = asyncio.Queue()
        self._wanted: set[Key] = set()
        self._running: set[Key] = set()
        self._backoff: dict[Key, float] = {}
        QUEUE_DEPTH.set_function(self._ready.qsize)

    def add(self, key: Key, delay: float = 0) -> None:
        """Of several requests for one key, the earliest stands."""
        loop = asyncio.get_running_loop()
        timer = self._timers.get(key)
        if key in self._wanted or (timer and timer.when() <= loop.time() + delay):
            return
        if timer:
            timer.cancel()
        self._timers[key] = loop.call_later(delay, self._due, key)

    async def work(self, job: Job) -> None:
        while True:
            key = await self._ready.get()
            self._wanted.discard(key)
            self._running.add(key)
            again = await self._attempt(job, key)
            self._running.discard(key)
            if key in self._wanted:
                self._ready.put_nowait(key)
            elif again is not None:
                self.add(key, again)

    def _due(self, key: Key) -> None:
        del self._timers[key]
        self._wanted.add(key)
        if key not in self._running:
            self._ready.put_nowait(key)

    async def _attempt(self, job: Job, key: Key) -> float | None:
        began = time.monotonic()
        try:
            again = await job(key)
        except Exception as error:
            RECONCILES.labels("error").observe(time.monotonic() - began)
            wait = self._backoff.get(key, _FIRST_BACKOFF_SECONDS)
            self._backoff[key] = min(wait * 2, _LAST_BACKOFF_SECONDS)
            if not isinstance(error, ApiError):
                log.exception("reconcile failed", graph=str(key))
            elif error.status not in (404, 409) or wait > 1:
                # Those two only mean that the object changed under us.
                log.warning("reconcile failed", graph=str(key), error=str(error), retry_seconds=wait)
            return wait
        RECONCILES.labels("ok").observe(time.monotonic() - began)
        self._backoff.pop(key, None)
        return again
