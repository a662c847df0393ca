"""Kafka's error records. None reaches a test without having been held against the published schema."""

import json
from typing import NamedTuple

from jsonschema import Draft202012Validator

from headrace_lab.places import CHECKOUT
from tests.support.topics import read_topic

SCHEMA = json.loads((CHECKOUT / "docs" / "error-record.schema.json").read_text())


class Record(NamedTuple):
    key: str
    value: dict
    headers: dict

    @property
    def outline(self):
        """The row's id, the SQLSTATE and the action."""
        return int(self.value["vector"]["id"]), self.value["exception"]["sql_state"], self.headers["action"]


def kafka_records(kafka, topic):
    """The latest record of each key, since delivery is at least once."""
    latest = {}
    for message in read_topic(kafka, topic):
        headers = {name: (value or b"").decode() for name, value in message.headers()}
        record = Record(message.key().decode(), json.loads(message.value()), headers)
        Draft202012Validator(SCHEMA).validate(record.value)
        latest[record.key] = record
    return list(latest.values())
