"""Triggers by which a PostgreSQL table reports its rows, to Stategate's transactions alone.

Only a table that is too large to search needs one. It sends notices, and so stores nothing.
"""

from collections.abc import Iterable, Iterator

from stategate.storage.engines import OWN_SCHEMA

SETTING = "stategate.watching"
NOTICE = "stategate row "

_REPORT = """
    RAISE INFO '{notice}%', jsonb_build_object('schema', TG_TABLE_SCHEMA, 'table', TG_TABLE_NAME,
      'new', {is_new}, 'version', concat_ws(' ', TG_RELID, {row}.ctid, {row}.xmin),
      'row', {row});"""
_FUNCTION = f"""CREATE OR REPLACE FUNCTION {OWN_SCHEMA}.report_row() RETURNS trigger
LANGUAGE plpgsql AS $$
DECLARE root regclass := coalesce(pg_partition_root(TG_RELID), TG_RELID);
BEGIN
  -- Anyone can switch the setting on, so report only what the session could read anyway.
  IF NOT has_table_privilege(session_user, root, 'SELECT') OR row_security_active(root)
    OR (current_user <> session_user AND (SELECT relrowsecurity FROM pg_class WHERE oid = root))
  THEN
    RETURN NULL;
  END IF;
  IF TG_OP <> 'INSERT' THEN{_REPORT.format(notice=NOTICE, is_new="false", row="OLD")}
  END IF;
  IF TG_OP <> 'DELETE' THEN{_REPORT.format(notice=NOTICE, is_new="true", row="NEW")}
  END IF;
  RETURN NULL;
END $$"""


def statements(tables: Iterable[str]) -> Iterator[str]:
    """The tables' names are SQL, quoted where they have to be."""
    for number, table in enumerate(tables):
        if not number:
            yield _FUNCTION
        yield (
            f"CREATE OR REPLACE TRIGGER stategate_report AFTER INSERT OR UPDATE OR DELETE "
            f"ON {table} FOR EACH ROW WHEN (current_setting('{SETTING}', true) = 'on') "
            f"EXECUTE FUNCTION {OWN_SCHEMA}.report_row()"
        )
