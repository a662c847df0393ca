"""Nothing is lost, repeated or half-visible, whatever is killed and when. hack/crash-matrix runs this at length."""

import os
import random
from collections import Counter
from contextlib import ExitStack

from headrace_lab import Kafka, PostgreSQL, Proxy
from tests.support.copy_load import CopyLoad
from tests.support.faults import NAMES, Faults
from tests.support.ledger_load import Load
from tests.support.ranges import accusations, audit_of, start_copied

SEED = int(os.environ.get("CRASH_SEED", "1"))
COUNT = int(os.environ.get("CRASH_FAULTS", len(NAMES)))
FAULTS_IN_A_ROW = 5
"""A table with no key is copied only if the faults leave it a moment."""
SLOW = ("kafka_restarted", "kafka_killed", "links_drop_packets")


def schedule():
    """Rounds of every fault in a seeded order. The slow ones come in every third."""
    draw, names, rounds = random.Random(SEED), [], 0
    while len(names) < COUNT:
        round = [name for name in NAMES if name not in SLOW or rounds % 3 == 0]
        names += draw.sample(round, len(round))
        rounds += 1
    return names[:COUNT]


def test_every_transaction_arrives_whole_and_once_whatever_fails(lab, make_pipeline):
    with ExitStack() as stack:
        source, target = (stack.enter_context(PostgreSQL(it.version)) for it in (lab.source, lab.target))
        kafka = stack.enter_context(Kafka(listeners=["proxied"]))
        source_link, target_link = (stack.enter_context(Proxy(it.address)) for it in (source, target))
        pipeline = make_pipeline(source, target, kafka)
        stack.callback(pipeline.stop)
        pipeline.spec["queue"]["bootstrapServers"] = kafka.address_of("proxied")
        pipeline.secrets["source"]["uri"] = source_link.route(pipeline.source.uri)
        pipeline.secrets["target"]["uri"] = target_link.route(pipeline.target.uri)
        pipeline.retry_quickly()
        pipeline.spec["audit"] = {"every": "1s"}
        load = Load(pipeline, SEED)
        faults = Faults(load, source_link, kafka.proxies[0], target_link)
        with load.running():
            start_copied(pipeline)
            with CopyLoad(pipeline).running() as copies:
                for number, name in enumerate(schedule(), 1):
                    print(number, name, copies.copies, copies.resyncs, flush=True)
                    getattr(faults, name)()
                    load.await_flowing()
                    if number % FAULTS_IN_A_ROW == 0:
                        copies.await_progress()
                    assert not load.imbalances and not copies.error
        assert copies.resyncs and audit_of(pipeline.await_state("Healthy")).get("lastEnded")
        # The tables that are copied are edited by hand before their resync.
        assert [it for it in accusations(pipeline) if "copied_" not in it] == []
        print(Counter(schedule()), f"{load.transactions(pipeline.source)} transactions, {load.readings} readings")
