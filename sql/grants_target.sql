-- All that an applier's role needs on a target. Run it in the target database:
--   psql -v role=headrace -v schema=public -f grants_target.sql

ALTER ROLE :"role" LOGIN;

-- So that triggers and cascades, whose effects are in the stream already, do not run again.
GRANT SET ON PARAMETER session_replication_role TO :"role";

GRANT USAGE ON SCHEMA :"schema" TO :"role";
GRANT SELECT, INSERT, UPDATE, DELETE, TRUNCATE ON ALL TABLES IN SCHEMA :"schema" TO :"role";

-- For the defaults of columns that only the target has, and for `headrace cutover`.
GRANT USAGE, SELECT, UPDATE ON ALL SEQUENCES IN SCHEMA :"schema" TO :"role";

GRANT TEMPORARY ON DATABASE :"DBNAME" TO :"role";

-- To create Headrace's own schema. A DBA may instead run migrations/*.sql, and grant USAGE on that schema and
-- SELECT, INSERT, UPDATE and DELETE on its tables.
GRANT CREATE ON DATABASE :"DBNAME" TO :"role";
