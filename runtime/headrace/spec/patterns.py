"""The forms that names may take. Secret names and keys become file paths, so neither can hold a slash or `..`."""

from dataclasses import replace
from typing import Annotated

from headrace.spec.rules import TextPattern

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_ADDRESS = r"[-A-Za-z0-9_.:\[\]]+"

OBJECT_NAME = TextPattern(
    rf"{_LABEL}(\.{_LABEL})*", 253, "use lower-case letters, digits, '-' and '.', with a letter or digit at each end"
)
NAMESPACE = TextPattern(_LABEL, 63, "use lower-case letters, digits and '-', with a letter or digit at each end")
# A graph's name is the value of a label on its pods.
GRAPH_NAME = replace(OBJECT_NAME, max_length=63)
SECRET_KEY = TextPattern(r"\.?[-A-Za-z0-9_][-A-Za-z0-9_.]*", 253, "name a key: use letters, digits, '-', '_' and '.'")
_TOPIC = TextPattern(r"\.*[-A-Za-z0-9_][-A-Za-z0-9_.]*", 249, "use ASCII letters, digits, '.', '_' and '-'")

GraphName = Annotated[str, GRAPH_NAME]
# "resume." and the target's name must fit in the 63 characters of an annotation's name.
TargetName = Annotated[str, replace(NAMESPACE, max_length=56)]
SecretName = Annotated[str, OBJECT_NAME]
SecretKey = Annotated[str, SECRET_KEY]
TopicName = Annotated[str, _TOPIC]
ChangeTopicName = Annotated[str, replace(_TOPIC, max_length=249 - len("-conflict-tx"))]
SlotName = Annotated[str, TextPattern(r"[a-z0-9_]+", 63, "use lower-case letters, digits and '_'")]
Identifier = Annotated[str, TextPattern(r"[^\x00]+", 63, "give a PostgreSQL name")]
Host = Annotated[str, TextPattern(r"[-A-Za-z0-9_.:]+", 253, "give a host name or an address, with no scheme or path")]
Brokers = Annotated[
    str, TextPattern(rf"{_ADDRESS}( *, *{_ADDRESS})*", 4096, "list the brokers as host:port, separated by commas")
]
Duration = Annotated[str, TextPattern(r"([0-9]{1,6}[smhd])+", 28, "give a duration, such as 24h, 1h30m, 7d or 0s")]
Size = Annotated[
    str, TextPattern(r"[1-9][0-9]*(\.[0-9]+)?(k|[MGT]|[KMGT]i)?", 20, "give a size, such as 512Mi or 20Gi")
]
