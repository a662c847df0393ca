"""Functions and operators that PostgreSQL would prefer to its own polymorphic ones, and that fail if called."""

# In the schema that is named after the applier's role, which only that role has on its search_path.
_TRAPS = """
DO $body$
DECLARE
    it record; arguments text[];
BEGIN
    CREATE SCHEMA {role};
    GRANT USAGE ON SCHEMA {role} TO {role};
    FOR it IN
        SELECT proname, oprname, element, ARRAY(SELECT unnest(proargtypes)::regtype::text) AS types, p.oid
        FROM pg_proc p LEFT JOIN pg_operator ON oprcode = p.oid AND oprkind = 'b',
             unnest('{{text,int4}}'::text[]) element
        WHERE pronamespace = 'pg_catalog'::regnamespace AND NOT 'internal'::regtype = ANY (proargtypes)
          AND (oidvectortypes(proargtypes) ~ 'any' OR proname ~ '^(hashtextextended|regexp_replace|rtrim)$')
    LOOP
        arguments := ARRAY(
            SELECT CASE WHEN type ~ '^any.*array' AND type !~ 'non' THEN it.element || '[]'
                        WHEN type ~ 'any.*range' THEN 'int4range' WHEN type ~ 'any' THEN it.element
                        WHEN type = 'bigint' THEN 'int4' ELSE type END FROM unnest(it.types) type);
        BEGIN
            EXECUTE format('CREATE FUNCTION {role}.%I(%s) RETURNS boolean LANGUAGE plpgsql AS %L', it.proname,
                           array_to_string(arguments, ','), 'BEGIN RAISE SQLSTATE ''XX001''; END');
            IF it.oprname IS NOT NULL THEN
                EXECUTE format('CREATE OPERATOR {role}.%s (leftarg = %s, rightarg = %s, function = {role}.%I)',
                               it.oprname, arguments[1], arguments[2], it.proname);
            END IF;
        EXCEPTION WHEN duplicate_function OR feature_not_supported THEN
        END;
    END LOOP;
END $body$
"""
# A check that finds its helper only through the search_path.
USERS_CODE = """
    CREATE FUNCTION helper(n int) RETURNS boolean LANGUAGE sql RETURN n IS DISTINCT FROM -77777;
    CREATE FUNCTION is_sound(n int) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RETURN helper(n); END'
"""


def lay_traps(target):
    target.admin(_TRAPS.format(role=target.role))
