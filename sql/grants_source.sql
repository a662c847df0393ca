-- All that capture's role needs on the source. Run it in the source database, once for each schema:
--   psql -v role=headrace -v owner=shop_owner -v schema=public -f grants_source.sql
-- The role can then read the tables and keep its publications. It cannot write to, alter or drop any table.

ALTER ROLE :"role" LOGIN;
SELECT to_regrole('rds_replication') IS NOT NULL AS is_rds \gset
\if :is_rds
GRANT rds_replication TO :"role";
\else
ALTER ROLE :"role" REPLICATION;
\endif

-- To copy the tables, those that the owner creates later too. Sequences are read only by `headrace cutover`.
GRANT USAGE ON SCHEMA :"schema" TO :"role";
GRANT SELECT ON ALL TABLES IN SCHEMA :"schema" TO :"role";
GRANT SELECT ON ALL SEQUENCES IN SCHEMA :"schema" TO :"role";
ALTER DEFAULT PRIVILEGES FOR ROLE :"owner" IN SCHEMA :"schema" GRANT SELECT ON TABLES TO :"role";
ALTER DEFAULT PRIVILEGES FOR ROLE :"owner" IN SCHEMA :"schema" GRANT SELECT ON SEQUENCES TO :"role";

-- To keep the publications. Leave the rest out if a DBA makes the publication (publication.managed: false).
GRANT CREATE ON DATABASE :"DBNAME" TO :"owner";
BEGIN;
SET LOCAL client_min_messages = warning;
SET LOCAL ROLE :"owner";
\ir source_functions.sql
GRANT USAGE ON SCHEMA headrace TO :"role";
GRANT EXECUTE ON FUNCTION headrace.keep_publication, headrace.drop_publication, headrace.add_table,
    headrace.remove_table TO :"role";

-- Add -v identity_full=on for keylessTables: SetReplicaIdentityFull.
\if :{?identity_full}
GRANT EXECUTE ON FUNCTION headrace.set_identity_full TO :"role";
\endif
COMMIT;
