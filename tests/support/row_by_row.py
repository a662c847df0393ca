"""SQL that makes the applier write every table one change at a time."""

ONE_BY_ONE = """
    CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
    DO $$ DECLARE name text; BEGIN
        FOR name IN SELECT oid::regclass FROM pg_class
                    WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p') AND NOT relispartition LOOP
            EXECUTE format('CREATE TRIGGER look AFTER INSERT ON %s EXECUTE FUNCTION look()', name);
            EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER look', name);
        END LOOP;
    END $$
"""
