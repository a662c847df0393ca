SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA grdl;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE grdl."$CONFLICT_RESOLUTION_TX$" (
    source_id bigint NOT NULL,
    gradely_id bigint NOT NULL,
    change_vector_seq integer NOT NULL,
    transaction_id bigint NOT NULL,
    table_schema character varying(128) NOT NULL,
    table_name character varying(128) NOT NULL,
    opcode character(1) NOT NULL,
    error_code character(1) NOT NULL,
    error_message text,
    vector_data jsonb NOT NULL,
    error_handle_action character(1) NOT NULL,
    process_id uuid NOT NULL,
    created_at timestamp without time zone NOT NULL
);
CREATE TABLE grdl.conflict_resolutions (
    source_id bigint NOT NULL,
    gradely_id bigint NOT NULL,
    change_vector_seq integer NOT NULL,
    resolution text NOT NULL,
    resolved_at timestamp without time zone DEFAULT (now() AT TIME ZONE 'UTC'::text) NOT NULL
);
CREATE TABLE grdl.displaced_rows (
    source_id bigint NOT NULL,
    gradely_id bigint NOT NULL,
    table_schema text NOT NULL,
    table_name text NOT NULL,
    reason text NOT NULL,
    row_data jsonb NOT NULL,
    displaced_at timestamp without time zone DEFAULT (now() AT TIME ZONE 'UTC'::text) NOT NULL
);
CREATE TABLE grdl.migrations (
    version integer NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE grdl.positions (
    graph text NOT NULL,
    target text NOT NULL,
    process_id uuid NOT NULL,
    "position" jsonb NOT NULL
)
WITH (fillfactor='10');
CREATE TABLE grdl.replicated_tables (
    graph text NOT NULL,
    target text NOT NULL,
    source_table text NOT NULL,
    target_table text NOT NULL,
    state jsonb NOT NULL
);
CREATE TABLE public.orders (
    id integer NOT NULL,
    amount integer,
    CONSTRAINT small CHECK ((amount < 100))
)
PARTITION BY RANGE (id);
CREATE TABLE public.orders_low (
    id integer CONSTRAINT orders_id_not_null NOT NULL,
    amount integer,
    CONSTRAINT small CHECK ((amount < 100))
);
CREATE TABLE public.people (
    id integer NOT NULL,
    name text,
    nickname text
);
ALTER TABLE ONLY public.orders ATTACH PARTITION public.orders_low FOR VALUES FROM (0) TO (1000);
COPY grdl."$CONFLICT_RESOLUTION_TX$" (source_id, gradely_id, change_vector_seq, transaction_id, table_schema, table_name, opcode, error_code, error_message, vector_data, error_handle_action, process_id, created_at) FROM stdin;
3483458032362956	29081744	1	766	public	orders	I	C	An INSERT into public.orders failed: a check fails, or no partition takes the row (constraint small). new row for relation "orders_low" violates check constraint "small".	{"key": ["id"], "new": {"id": "102", "amount": "200"}, "table": "public.orders", "fullIdentity": false}	C	d90925bf-25f0-40fc-8e0b-e4a035172700	2027-01-04 17:30:00.737682
\.
COPY grdl.conflict_resolutions (source_id, gradely_id, change_vector_seq, resolution, resolved_at) FROM stdin;
\.
COPY grdl.displaced_rows (source_id, gradely_id, table_schema, table_name, reason, row_data, displaced_at) FROM stdin;
\.
COPY grdl.migrations (version, applied_at) FROM stdin;
1	2027-01-04 17:29:58.606661+00
\.
COPY grdl.positions (graph, target, process_id, "position") FROM stdin;
default/g81e68ed8b6	copy	d90925bf-25f0-40fc-8e0b-e4a035172700	{"lsn": 29081792, "offset": 7, "lineage": "", "topicId": "UoRNRBAJQ06klRxWe4XhQw", "version": 1, "sourceId": 3483458032362956, "abortedAt": null, "hasCatalog": true, "lastCommit": [29081744, 766, 852399000718958], "manualSkips": [], "resumeToken": "44cfcd8aa2fe8fe4", "handlerSkips": {"0d0f324a0ff8a4d4": 1}, "abortedOffset": 0, "absentDeletes": 0, "absentUpdates": 0, "unfinishedResyncs": 0}
\.
COPY grdl.replicated_tables (graph, target, source_table, target_table, state) FROM stdin;
default/g81e68ed8b6	copy	public.people	public.people	{"gone": false, "need": null, "after": 0, "facts": {"oid": 16387, "file": 16387, "columns": [{"column": ["id", 23, -1, true], "number": 1, "version": 755, "backfill": null}, {"column": ["name", 0, -1, false], "number": 0, "version": 2265, "backfill": null}, {"column": ["nickname", 25, -1, false], "number": 3, "version": 755, "backfill": null}], "mapping": "5ab6c4ced36aa255", "withheld": null, "byPattern": true, "insertOnly": false, "membership": "16408.763.16410", "partitions": {}, "destination": ["public", "people"], "fullIdentity": false, "unsentColumns": [], "skippedOpcodes": ""}, "stale": null, "joined": true, "mapping": "756a650e8abea498", "mayWait": false, "skipped": 0, "version": 1, "hadOwnRows": false, "newColumns": [], "destination": ["public", "people"], "truncatedBy": 0}
default/g81e68ed8b6	copy	public.orders	public.orders	{"gone": false, "need": null, "after": 0, "facts": {"oid": 16395, "file": 0, "columns": [{"column": ["id", 23, -1, true], "number": 1, "version": 755, "backfill": null}, {"column": ["amount", 23, -1, false], "number": 2, "version": 755, "backfill": null}], "mapping": "", "withheld": null, "byPattern": true, "insertOnly": false, "membership": "16408.763.16411", "partitions": {"16401": {"file": 16401, "writtenBy": 760, "attachedBy": 755, "cameFilled": false}}, "destination": ["public", "orders"], "fullIdentity": false, "unsentColumns": [], "skippedOpcodes": ""}, "stale": null, "joined": true, "mapping": "", "mayWait": false, "skipped": 1, "version": 1, "hadOwnRows": false, "newColumns": [], "destination": ["public", "orders"], "truncatedBy": 0}
\.
COPY public.orders_low (id, amount) FROM stdin;
101	10
\.
COPY public.people (id, name, nickname) FROM stdin;
1	ONE	ONE
2	TWO	TWO
\.
ALTER TABLE ONLY grdl."$CONFLICT_RESOLUTION_TX$"
    ADD CONSTRAINT "$CONFLICT_RESOLUTION_TX$_pkey" PRIMARY KEY (source_id, gradely_id, change_vector_seq);
ALTER TABLE ONLY grdl.conflict_resolutions
    ADD CONSTRAINT conflict_resolutions_pkey PRIMARY KEY (source_id, gradely_id, change_vector_seq);
ALTER TABLE ONLY grdl.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);
ALTER TABLE ONLY grdl.positions
    ADD CONSTRAINT positions_pkey PRIMARY KEY (graph, target);
ALTER TABLE ONLY grdl.replicated_tables
    ADD CONSTRAINT replicated_tables_pkey PRIMARY KEY (graph, target, source_table);
ALTER TABLE ONLY public.orders
    ADD CONSTRAINT orders_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.orders_low
    ADD CONSTRAINT orders_low_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.people
    ADD CONSTRAINT people_pkey PRIMARY KEY (id);
ALTER INDEX public.orders_pkey ATTACH PARTITION public.orders_low_pkey;
