-- Headrace's own tables on a target. The applier runs this itself; a DBA may run it beforehand instead.
-- For another metadataSchema, replace the schema's name throughout.

CREATE SCHEMA IF NOT EXISTS grdl;

CREATE TABLE IF NOT EXISTS grdl.migrations (
    version int4 PRIMARY KEY,
    applied_at timestamptz NOT NULL DEFAULT now()
);

-- Every vector that was skipped or caused an abort.
CREATE TABLE IF NOT EXISTS grdl."$CONFLICT_RESOLUTION_TX$" (
    source_id int8 NOT NULL,
    gradely_id int8 NOT NULL,
    change_vector_seq int4 NOT NULL,
    transaction_id int8 NOT NULL,
    table_schema varchar(128) NOT NULL,
    table_name varchar(128) NOT NULL,
    opcode char(1) NOT NULL,
    error_code char(1) NOT NULL,
    error_message text,
    vector_data jsonb NOT NULL,
    error_handle_action char(1) NOT NULL,
    process_id uuid NOT NULL,
    created_at timestamp NOT NULL,
    CONSTRAINT "$CONFLICT_RESOLUTION_TX$_pkey" PRIMARY KEY (source_id, gradely_id, change_vector_seq)
);

-- A record with no row here is open.
CREATE TABLE IF NOT EXISTS grdl.conflict_resolutions (
    source_id int8 NOT NULL,
    gradely_id int8 NOT NULL,
    change_vector_seq int4 NOT NULL,
    resolution text NOT NULL,
    resolved_at timestamp NOT NULL DEFAULT (now() AT TIME ZONE 'UTC'),
    PRIMARY KEY (source_id, gradely_id, change_vector_seq)
);

-- How far each applier has come. The row commits together with the data.
CREATE TABLE IF NOT EXISTS grdl.positions (
    graph text NOT NULL,
    target text NOT NULL,
    process_id uuid NOT NULL,
    position jsonb NOT NULL,
    PRIMARY KEY (graph, target)
) WITH (fillfactor = 10);

-- Whether each table has joined the stream, and whether it is known to differ.
CREATE TABLE IF NOT EXISTS grdl.replicated_tables (
    graph text NOT NULL,
    target text NOT NULL,
    source_table text NOT NULL,
    target_table text NOT NULL,
    state jsonb NOT NULL,
    PRIMARY KEY (graph, target, source_table)
);

-- Every row that a resync or a repair replaced or removed. Headrace never deletes from this.
CREATE TABLE IF NOT EXISTS grdl.displaced_rows (
    source_id int8 NOT NULL,
    gradely_id int8 NOT NULL,
    table_schema text NOT NULL,
    table_name text NOT NULL,
    reason text NOT NULL,
    row_data jsonb NOT NULL,
    displaced_at timestamp NOT NULL DEFAULT (now() AT TIME ZONE 'UTC')
);

INSERT INTO grdl.migrations (version) VALUES (1) ON CONFLICT DO NOTHING;
