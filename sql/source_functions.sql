-- What capture's role may do to the source's tables besides reading them. PostgreSQL lets only a table's owner publish
-- it, so these functions run as the role that creates them, which must own the tables or be a member of their owners.
-- They touch only publications that they made themselves, and publish no table whose writes would then fail.

CREATE SCHEMA IF NOT EXISTS headrace;

-- So that a publication which an admin drops and creates again is still known for one of Headrace's.
CREATE TABLE IF NOT EXISTS headrace.publications_made (name text PRIMARY KEY);

CREATE OR REPLACE FUNCTION headrace.require_own(publication text) RETURNS pg_catalog.pg_publication
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own pg_publication;
BEGIN
    SELECT * INTO own FROM pg_publication
    WHERE pubname = publication AND coalesce(obj_description(oid, 'pg_publication') ^@ 'headrace:v1:',
                                             publication IN (SELECT name FROM headrace.publications_made));
    IF NOT FOUND THEN
        RAISE insufficient_privilege USING MESSAGE = format('Publication %I was not made by Headrace', publication);
    END IF;
    RETURN own;
END $$;

CREATE OR REPLACE FUNCTION headrace.require_safe(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    unsafe regclass;
BEGIN
    SELECT c.oid INTO unsafe FROM pg_class c LEFT JOIN pg_index i
        ON i.indrelid = c.oid AND i.indisvalid AND i.indimmediate
        AND CASE c.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END
    WHERE c.oid = ANY (relation::oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(relation)))
      AND c.relkind = 'r' AND (
        c.relreplident <> 'f' AND i.indrelid IS NULL
        OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attgenerated = 'v' AND c.relreplident = 'f'));
    IF FOUND THEN
        RAISE invalid_table_definition
            USING MESSAGE = format('%s has no replica identity that can be published, so its updates would fail', unsafe);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION headrace.keep_publication(publication text, insert_only boolean, claim text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own pg_publication;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_publication WHERE pubname = publication) THEN
        EXECUTE format('CREATE PUBLICATION %I', publication);
    ELSE
        own := headrace.require_own(publication);
        PERFORM headrace.require_safe(prrelid) FROM pg_publication_rel WHERE prpubid = own.oid AND NOT insert_only;
    END IF;
    EXECUTE format('ALTER PUBLICATION %I SET (publish = %L, publish_via_partition_root%s)', publication,
        CASE WHEN insert_only THEN 'insert' ELSE 'insert, update, delete, truncate' END,
        CASE WHEN current_setting('server_version_num')::int >= 180000 THEN ', publish_generated_columns = stored' END);
    EXECUTE format('COMMENT ON PUBLICATION %I IS %L', publication, 'headrace:v1:' || claim);
    INSERT INTO headrace.publications_made VALUES (publication) ON CONFLICT DO NOTHING;
END $$;

CREATE OR REPLACE FUNCTION headrace.drop_publication(publication text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('DROP PUBLICATION %I', (headrace.require_own(publication)).pubname);
    DELETE FROM headrace.publications_made WHERE name = publication;
END $$;

CREATE OR REPLACE FUNCTION headrace.add_table(publication text, relation regclass) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own pg_publication := headrace.require_own(publication);
BEGIN
    EXECUTE format('ALTER PUBLICATION %I ADD TABLE ONLY %s', publication, relation);
    -- Only now, under the lock that keeps its key from being dropped.
    PERFORM headrace.require_safe(relation) WHERE own.pubupdate OR own.pubdelete;
END $$;

CREATE OR REPLACE FUNCTION headrace.remove_table(publication text, relation regclass) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('ALTER PUBLICATION %I DROP TABLE ONLY %s', (headrace.require_own(publication)).pubname, relation);
END $$;

-- For keylessTables: SetReplicaIdentityFull. It is granted apart from the others.
CREATE OR REPLACE FUNCTION headrace.set_identity_full(relation regclass) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT has_table_privilege(session_user, coalesce(pg_partition_root(relation), relation), 'SELECT') THEN
        RAISE insufficient_privilege USING MESSAGE = format('%I may not read %s', session_user, relation);
    END IF;
    EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', relation);
    IF EXISTS (SELECT FROM pg_attribute WHERE attrelid = relation AND attgenerated = 'v') THEN
        PERFORM headrace.require_safe(relation);
    END IF;
END $$;

REVOKE ALL ON FUNCTION headrace.require_own, headrace.require_safe, headrace.keep_publication,
    headrace.drop_publication, headrace.add_table, headrace.remove_table, headrace.set_identity_full FROM PUBLIC;
