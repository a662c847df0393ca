"""A Lease, by which only one operator writes even while a pod on a lost node still runs.

The holder stops writing well before another may take over, and each times that on its own clock. The client's own
elector neither holds writes back nor hands over at a clean stop, which would make every restart wait out the Lease.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime

from headrace.logs import log
from headrace_operator.api import Api, ApiError, connect
from headrace_operator.cluster import OperatorError
from headrace_operator.kinds import LEASE, Body
from headrace_operator.options import Access, Election

_TAKEOVER_SECONDS = 30
_WRITE_SECONDS = 20
_RENEW_SECONDS = 5
_RELEASE_SECONDS = 3


class Leadership:
    def __init__(self, api: Api, election: Election) -> None:
        self._api = api
        self._election = election
        self._renewed_at = -math.inf
        self._seen: Body | None = None
        self._seen_at = 0.0

    def may_write(self) -> bool:
        return time.monotonic() - self._renewed_at < _WRITE_SECONDS

    async def acquire(self) -> None:
        announced = None
        while True:
            try:
                if not (rival := await self._claim()):
                    return
                problem = f"waiting for operator {rival} to give up the Lease"
            except ApiError as error:
                problem = f"cannot take the Lease: {error}"
            if problem != announced:
                log.warning(announced := problem)
            await asyncio.sleep(1)

    async def keep(self) -> None:
        """Returns never. While the API server is out of reach the operator lives on, and writes nothing."""
        while True:
            await asyncio.sleep(_RENEW_SECONDS)
            try:
                if rival := await self._claim():
                    self._renewed_at = -math.inf
                    raise OperatorError(f"operator {rival} has taken over the Lease")
            except ApiError as error:
                log.warning("cannot renew the Lease", error=str(error))

    async def release(self) -> None:
        self._renewed_at = -math.inf
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(_RELEASE_SECONDS):
                lease = await self._read()
                if lease and _holder(lease) == self._election.identity:
                    await self._api.replace(LEASE, lease | {"spec": {}})

    async def _claim(self) -> str | None:
        """Takes or renews the Lease, or answers with who has it. The resource version settles a race."""
        began = time.monotonic()
        lease = await self._read()
        if lease and _holder(lease) not in (None, self._election.identity) and not self._has_lapsed(lease):
            return _holder(lease)
        spec = {
            "holderIdentity": self._election.identity,
            "leaseDurationSeconds": _TAKEOVER_SECONDS,
            "renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        }
        if lease:
            await self._api.replace(LEASE, lease | {"spec": spec})
        else:
            metadata = {"namespace": self._election.namespace, "name": self._election.name}
            await self._api.create(LEASE, LEASE.body(metadata, spec=spec))
        self._renewed_at = began
        return None

    async def _read(self) -> Body | None:
        return await self._api.get(LEASE, self._election.namespace, self._election.name)

    def _has_lapsed(self, lease: Body) -> bool:
        if lease["spec"] != self._seen:
            self._seen, self._seen_at = lease["spec"], time.monotonic()
        return time.monotonic() - self._seen_at > _TAKEOVER_SECONDS


@asynccontextmanager
async def leading(access: Access, election: Election | None) -> AsyncIterator[Leadership | None]:
    """Waits for the Lease. It has connections of its own, so that no rush of reconciles can delay a renewal."""
    if election is None:
        yield None
        return
    async with connect(access) as api:
        leadership = Leadership(api, election)
        try:
            await leadership.acquire()
            async with asyncio.TaskGroup() as group:
                keeping = group.create_task(leadership.keep())
                yield leadership
                keeping.cancel()
        except* OperatorError as errors:
            raise errors.exceptions[0] from None
        finally:
            await leadership.release()


def _holder(lease: Body) -> str | None:
    return lease.get("spec", {}).get("holderIdentity") or None
