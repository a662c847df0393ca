import pytest

from headrace.policy.errors.classify import classify_data_error, classify_session_error, error_code, is_data_error
from headrace.policy.errors.exceptions import Contention, HeadraceError, Unreachable
from headrace.policy.errors.handlers import BUILT_IN, HandlerPolicy, choose, retry_allowance
from headrace.spec.handler import Edge, ErrorType, HandlerSpec, Subtype
from headrace.spec.module import Handler
from headrace.spec.tables import TableName
from tests.support import manifests

EDGE, ORDERS, ITEMS = Edge.APPLIER_TARGET, TableName("public", "orders"), TableName("public", "items")


def handler(name, **spec):
    return Handler(name=name, spec=HandlerSpec.model_validate(manifests.handler(**spec)["spec"]))


HANDLERS = [
    handler("any", type="ANY_ERROR", opcodes=["INSERT", "UPDATE"]),
    handler("type"),
    handler("type-on-table", tables=["Orders"]),
    handler("subtype", subtype="PK", opcodes=["INSERT"]),
    handler("elsewhere", edge="capture-queue", type="ANY_ERROR"),
]


@pytest.mark.parametrize(
    ("error", "chosen"),
    [
        ((ErrorType.CONSTRAINT, Subtype.PK, "I", ORDERS), "subtype"),
        ((ErrorType.CONSTRAINT, Subtype.PK, "U", ORDERS), "type-on-table"),
        ((ErrorType.CONSTRAINT, Subtype.FK, "I", ITEMS), "type"),
        ((ErrorType.DML, None, "U", ITEMS), "any"),
        ((ErrorType.DML, None, "T", ITEMS), None),
        ((ErrorType.CONNECTION,), "built-in"),
    ],
)
def test_the_most_specific_match_wins(error, chosen):
    found = choose(HANDLERS, EDGE, *error)
    assert (found and found.name) == chosen


def test_a_connection_error_is_never_skipped():
    assert retry_allowance(BUILT_IN) == (180, 10)
    assert retry_allowance(handler("any", type="ANY_ERROR")) == (float("inf"), 10)
    assert retry_allowance(handler("stop", type="CONNECTION_ERROR", action="ABORT"))[0] == 0


def test_the_count_of_skips_survives_a_restart_but_no_resume_or_edit():
    def actions(judge):
        return [judge.decide(EDGE, ErrorType.CONSTRAINT, Subtype.PK, "I", ORDERS).action for _ in range(2)]

    limited = [handler("skip", continueMax=3)]
    first = HandlerPolicy(limited, "start", {})
    assert actions(first) == ["CONTINUE", "CONTINUE"]
    stored = first.to_store(first.skips)
    assert actions(HandlerPolicy(limited, "start", stored)) == ["CONTINUE", "ABORT"]
    assert actions(HandlerPolicy(limited, "resumed", stored)) == ["CONTINUE", "CONTINUE"]
    assert actions(HandlerPolicy([handler("skip", continueMax=2)], "start", stored)) == ["CONTINUE", "CONTINUE"]


@pytest.mark.parametrize(
    ("sql_state", "on_primary_key", "code"),
    [
        ("23505", True, "P"),
        ("23505", False, "C"),
        ("23502", False, "C"),
        ("23P01", False, "C"),
        ("23503", False, "F"),
        ("22001", False, "D"),
    ],
)
def test_data_errors_are_classified_by_their_code(sql_state, on_primary_key, code):
    assert is_data_error(sql_state)
    assert error_code(*classify_data_error(sql_state, on_primary_key)) == code


@pytest.mark.parametrize(
    ("sql_state", "kind"),
    [
        ("40P01", Contention),
        ("55P03", Contention),
        ("53100", Unreachable),
        ("25006", Unreachable),
        ("42501", HeadraceError),
        ("XX000", HeadraceError),
    ],
)
def test_other_errors_are_never_taken_for_bad_data(sql_state, kind):
    assert not is_data_error(sql_state)
    assert type(classify_session_error(EDGE, sql_state, "Name", "words")) is kind
