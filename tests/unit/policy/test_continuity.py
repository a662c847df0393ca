"""A stream that starts again must repeat the very transactions that were seen, or it is another history."""

import pytest

from headrace.policy.continuity import Commit, HistoryDiverged, Replay, source_id

EARLIER, LAST, NEXT = Commit(100, 7, 1000), Commit(200, 8, 2000), Commit(300, 9, 3000)
REACHED = 250


def test_what_came_before_the_position_is_a_repeat_and_the_rest_is_not():
    replay = Replay(0, REACHED, LAST)
    assert [replay.is_repeat(it) for it in (EARLIER, LAST, NEXT)] == [True, True, False]


@pytest.mark.parametrize("impostor", [LAST._replace(xid=80), LAST._replace(time=2001), Commit(220, 9, 2500)])
def test_another_transaction_in_the_last_ones_place_or_after_it_is_another_history(impostor):
    with pytest.raises(HistoryDiverged):
        Replay(0, REACHED, LAST).is_repeat(impostor)


def test_a_stream_that_passes_the_position_without_the_last_transaction_is_another_history():
    replay = Replay(0, REACHED, LAST)
    assert replay.is_repeat(EARLIER)
    replay.passed(REACHED - 1)
    with pytest.raises(HistoryDiverged):
        replay.passed(REACHED)
    with pytest.raises(HistoryDiverged):
        replay.is_repeat(NEXT)


@pytest.mark.parametrize("replay", [Replay(LAST.lsn + 1, REACHED, LAST), Replay(0, REACHED, Commit.before(REACHED))])
def test_no_transaction_is_owed_by_a_stream_that_starts_after_it_or_where_it_is_unknown(replay):
    assert not replay.is_repeat(NEXT)


def test_a_source_id_tells_graphs_and_databases_apart_and_fits_a_double():
    ids = {source_id(graph, system, database) for graph in "ab" for system in (1, 2) for database in (1, 2)}
    assert len(ids) == 8 and all(float(it) == it > 0 for it in ids)
