"""The end of a round: status and `verify` are held against the judge, and what differs is mended as a user would."""

import re

from tests.fuzz.graph import STALENESS
from tests.fuzz.script import Failure
from tests.support.pipeline import PATIENCE
from tests.support.ranges import audit_of

# Between comparisons, which cost more than a look at status. In seconds.
_PAUSE = 0.5


class Checkpoint:
    def __init__(self, graph, judge):
        self._graph, self._judge = graph, judge

    def settle(self, *, verify=False, mend="repair", edited=False):
        """Ends with both sides equal and InSync true. `edited` excuses status from knowing of a difference."""
        graph = self._graph
        # The second turn is for a change that a module noticed only after the first had been verified.
        for _ in range(2):
            graph.await_quiet()
            if not edited:
                self.expect_honest_status()
            self._await_copies()
            if not (verify or edited) and self._is_proved():
                return
            if self._verify():
                graph.command(*{"repair": ("verify", "--repair"), "resync": ("resync",)}[mend], "--yes")
                graph.await_quiet()
                self._await_copies()
                self.expect_equal(mend)
            if graph.holds_within(STALENESS, self._is_green):
                return
            verify = edited = False
        raise Failure("never in sync", "both sides are equal and verify says so, but InSync is not true")

    def expect_honest_status(self, *, naming=True):
        """InSync must own up to each difference. One that it names must not hide another."""
        hidden = {}

        def is_honest():
            hidden.clear()
            differences, in_sync = self._judge.differences(), self._graph.in_sync()
            # A long list of tables may be cut short.
            if in_sync["status"] != "True" and (not naming or re.search(r"\d+ (more|other)", in_sync["message"])):
                return True
            words = set(re.findall(r"\w+", in_sync["message"]))
            for table, why in differences.items():
                if not words & {it.split(".")[1] for it in (table, *self._judge.feeders()[table])}:
                    hidden[table] = why
            return not hidden

        while not self._graph.holds_within(STALENESS, is_honest, _PAUSE):
            if self._graph.status()["state"] not in ("Pending", "Copying"):
                raise Failure("false green" if self._is_green() else "unnamed difference", _listed(hidden))
            self._await_copies()

    def expect_audit_to_notice(self):
        """It cannot tell whose the rows of a merged table are, and says which tables it leaves out."""
        graph = self._graph

        def unnoticed():
            told = f"{graph.in_sync()['message']} {audit_of(graph.status()).get('leftOut')}"
            feeders = self._judge.feeders()
            differences = self._judge.differences().items()
            return {it: why for it, why in differences if len(feeders[it]) == 1 and feeders[it][0] not in told}

        if not graph.holds_within(PATIENCE, lambda: not unnoticed(), _PAUSE):
            raise Failure("the audit misses a difference", _listed(unnoticed()))

    def expect_equal(self, after):
        if not self._graph.holds_within(STALENESS, lambda: not self._judge.differences(), _PAUSE):
            raise Failure(f"differs after {after}", _listed(self._judge.differences()))

    def _is_green(self):
        return self._graph.in_sync()["status"] == "True"

    def _is_proved(self):
        return self._is_green() and not self._judge.differences()

    def _await_copies(self):
        """Only to save calls of `verify`, which would say as much."""

        def are_done():
            status = self._graph.status()
            is_due = re.search(r"waits for its (first copy|resync)", self._graph.in_sync(status)["message"])
            return status["state"] not in ("Pending", "Copying") and not is_due

        self._graph.wait("the copies to end", are_done)

    def _verify(self):
        """Whether anything differs. An automatic resync may come at any time, so the judge looks before and after."""
        graph, said = self._graph, []

        def agrees():
            before = self._judge.differences()
            code, results, errors = graph.finish_verify(graph.start_command("verify", "-o", "json"))
            after = self._judge.differences()
            said[:] = [f"{it['table']}: {it['message']}" for it in results if it.get("message")]
            if said or not results or before != after:
                said.append(errors)
                return False
            differing = {it["table"] for it in results if it["differences"]}
            if missed := {table: why for table, why in after.items() if table not in differing}:
                raise Failure("verify misses a difference", _listed(missed))
            if invented := [it for it in results if it["differences"] and it["table"] not in after]:
                raise Failure("verify invents a difference", str(invented)[:1000])
            if left_out := self._judge.feeders().keys() - {it["table"] for it in results}:
                raise Failure("verify leaves out a table", ", ".join(sorted(left_out)))
            if code != bool(differing):
                raise Failure("verify's exit status is wrong", f"{code}, with {len(differing)} tables that differ")
            return True

        if not graph.holds_within(4 * STALENESS, agrees, pause=2):
            raise Failure("verify never compares", " ".join(said))
        return bool(self._judge.differences())


def _listed(differences):
    return "\n".join(f"{table}: {why}" for table, why in differences.items())
