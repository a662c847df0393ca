-- All that an applier's role needs on a target. Run it in the target database:
--   psql -v role=headrace -v owner=shop_owner -v schema=public -f grants_target.sql

ALTER ROLE :"role" LOGIN;

-- So that triggers and cascades, whose effects are in the stream already, do not run again.
GRANT SET ON PARAMETER session_replication_role TO :"role";

GRANT USAGE ON SCHEMA :"schema" TO :"role";
GRANT SELECT, INSERT, UPDATE, DELETE, TRUNCATE ON ALL TABLES IN SCHEMA :"schema" TO :"role";

-- For the defaults of columns that only the target has, and for `headrace cutover`.
GRANT USAGE, SELECT, UPDATE ON ALL SEQUENCES IN SCHEMA :"schema" TO :"role";

-- The same for the tables and sequences that the owner creates in that schema later.
-- Leave out -v owner to grant table by table instead; `headrace schema` prints each GRANT.
\if :{?owner}
ALTER DEFAULT PRIVILEGES FOR ROLE :"owner" IN SCHEMA :"schema"
    GRANT SELECT, INSERT, UPDATE, DELETE, TRUNCATE ON TABLES TO :"role";
ALTER DEFAULT PRIVILEGES FOR ROLE :"owner" IN SCHEMA :"schema" GRANT USAGE, SELECT, UPDATE ON SEQUENCES TO :"role";
\endif

GRANT TEMPORARY ON DATABASE :"DBNAME" TO :"role";

-- To create Headrace's own schema. A DBA may instead run migrations/*.sql, and grant USAGE on that schema and
-- SELECT, INSERT, UPDATE and DELETE on its tables.
GRANT CREATE ON DATABASE :"DBNAME" TO :"role";
