-- All that capture's role needs on the source. Run it in the source database:
--   psql -v role=headrace -v owner=shop_owner -v schema=public -f grants_source.sql

ALTER ROLE :"role" LOGIN REPLICATION;

-- To copy the tables. Sequences are read only by `headrace cutover`.
GRANT USAGE ON SCHEMA :"schema" TO :"role";
GRANT SELECT ON ALL TABLES IN SCHEMA :"schema" TO :"role";
GRANT SELECT ON ALL SEQUENCES IN SCHEMA :"schema" TO :"role";

-- To create the publication and add tables to it, which PostgreSQL allows only to a table's owner.
-- Leave these out if a DBA makes the publication (publication.managed: false).
GRANT CREATE ON DATABASE :"DBNAME" TO :"role";
GRANT :"owner" TO :"role";
