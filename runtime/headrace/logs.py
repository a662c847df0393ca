"""One JSON object a line on standard error, from Headrace and from the libraries that it uses."""

import logging

import structlog

log = structlog.get_logger()


def configure_logging(**context: str) -> None:
    def add_context(_logger: object, _method: str, event: structlog.typing.EventDict) -> structlog.typing.EventDict:
        return {**context, **event}

    shared: list[structlog.typing.Processor] = [
        add_context,
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
    ]
    structlog.configure(
        processors=[*shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(foreign_pre_chain=shared, processor=structlog.processors.JSONRenderer())
    )
    # The driver logs errors that it meets while cleaning up after another, and PostgreSQL's messages quote values.
    logging.getLogger("psycopg").setLevel(logging.CRITICAL)
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
