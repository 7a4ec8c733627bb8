package postgres

import (
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"
)

// maxName is the length in bytes at which PostgreSQL silently cuts a name, so that two could become one.
const maxName = 63

func (c Config) quotedTable() (string, error) {
	table, err := quote("Table", cmp.Or(strings.TrimSpace(c.Table), "dmutex_records"))
	schema := strings.TrimSpace(c.Schema)
	if err != nil || schema == "" {
		return table, err
	}
	schema, err = quote("Schema", schema)
	return schema + "." + table, err
}

func quote(field, name string) (string, error) {
	if len(name) > maxName || strings.ContainsRune(name, 0) || !utf8.ValidString(name) {
		return "", fmt.Errorf("postgres: Config.%s is %q: use at most %d bytes of UTF-8, without NUL", field, name, maxName)
	}
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`, nil
}

const tableExists = `SELECT to_regclass($1) IS NOT NULL`

// durably is the second result of every write. The setting lasts until the commit, and leaves a stronger one alone.
const durably = `CASE current_setting('synchronous_commit')
	WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END`

// statements holds the SQL for one table. Groups and keys are bytea, as text cannot hold every Go string.
type statements struct {
	table                  string // quoted
	createTable, list      string
	insert, update, delete string // each returns one row if it wrote, and none on a conflict
}

func statementsOn(table string) statements {
	return statements{
		table: table,
		createTable: `CREATE TABLE IF NOT EXISTS ` + table + ` (
			group_name bytea, key bytea, version bigint NOT NULL, value bytea NOT NULL, PRIMARY KEY (group_name, key))`,
		// A standby adds a row of version zero. It is asked each time because a proxy may route each statement.
		list: `SELECT key, version, value FROM ` + table + ` WHERE group_name = $1
			UNION ALL SELECT '', 0, '' WHERE pg_is_in_recovery()`,
		insert: `INSERT INTO ` + table + ` (group_name, key, version, value) VALUES ($1, $2, txid_current(), $3)
			ON CONFLICT (group_name, key) DO NOTHING RETURNING version, ` + durably,
		// Transaction IDs start again when the table is moved to another server.
		update: `UPDATE ` + table + ` SET version = greatest(version + 1, txid_current()), value = $4
			WHERE group_name = $1 AND key = $2 AND version = $3 RETURNING version, ` + durably,
		delete: `DELETE FROM ` + table + ` WHERE group_name = $1 AND key = $2 AND version = $3 RETURNING 0, ` + durably,
	}
}

// A write is the arguments of a Swap.
type write struct {
	group, key string
	old        int64
	value      []byte
}

func (s statements) forWrite(w write) (statement string, args []any) {
	group, key := []byte(w.group), []byte(w.key)
	switch {
	case w.value == nil:
		return s.delete, []any{group, key, w.old}
	case w.old == 0:
		return s.insert, []any{group, key, w.value}
	}
	return s.update, []any{group, key, w.old, w.value}
}
