package postgres

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// maxName is the length in bytes at which PostgreSQL silently cuts a name, so that two could become one.
const maxName = 63

// normalized returns c without surrounding spaces and with the default table, or an error that names a bad field.
func (c Config) normalized() (Config, error) {
	c.Table, c.Schema = cmp.Or(strings.TrimSpace(c.Table), "dmutex_records"), strings.TrimSpace(c.Schema)
	return c, cmp.Or(checkName("Table", c.Table), checkName("Schema", c.Schema))
}

func checkName(field, name string) error {
	if len(name) > maxName || strings.ContainsRune(name, 0) || !utf8.ValidString(name) {
		return fmt.Errorf("postgres: Config.%s is %q: use at most %d bytes of UTF-8, without NUL", field, name, maxName)
	}
	return nil
}

func quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// table returns the name in SQL, without a schema if c has none.
func (c Config) table() table {
	if c.Schema == "" {
		return table(quote(c.Table))
	}
	return table(quote(c.Schema) + "." + quote(c.Table))
}

// setUp finds or creates the table, and checks that the role may use it. It returns the name with its schema, so that
// the store stays with this table whatever the search path finds later.
func setUp(ctx context.Context, conn *sql.Conn, cfg Config, settings string) (table, error) {
	tx, err := begin(ctx, conn, settings)
	if err != nil {
		return "", err
	}
	schema, err := findSchema(ctx, tx, cfg)
	if err == nil && schema == "" {
		schema, err = createTable(ctx, tx, cfg)
	}
	if err != nil {
		return "", err
	}
	cfg.Schema = schema
	t := cfg.table()
	if _, _, err := readGroup(ctx, tx, t, ""); err != nil {
		return "", err
	}
	// EXPLAIN checks columns and permissions, and writes nothing.
	var checks string
	for _, w := range []write{{old: 0, value: []byte{}}, {old: 1, value: []byte{}}, {old: 1, value: nil}} {
		checks += "EXPLAIN " + t.swap(w) + "; "
	}
	return t, tx.exec(ctx, checks+"COMMIT")
}

// createTable returns the schema of the table, which another process may have created meanwhile.
func createTable(ctx context.Context, tx transaction, cfg Config) (schema string, err error) {
	// Without the lock, two roles could each find no table and create their own. Its number spells "dmutex" in ASCII.
	if err := tx.exec(ctx, "SELECT pg_advisory_xact_lock(x'646d75746578'::bigint); SAVEPOINT creation"); err != nil {
		return "", err
	}
	if schema, err := findSchema(ctx, tx, cfg); err != nil || schema != "" {
		return schema, err
	}
	// Migrations and earlier releases do not take the lock, and in a race with them even IF NOT EXISTS fails.
	createErr := tx.exec(ctx, cfg.table().create())
	if createErr != nil && tx.exec(ctx, "ROLLBACK TO creation") != nil {
		return "", createErr
	}
	if schema, err := findSchema(ctx, tx, cfg); err != nil || schema != "" {
		return schema, err
	}
	return "", cmp.Or(createErr, errors.New("it was created as a temporary table: set Config.Schema"))
}

// namesakes lists the schemas that have a table of the given name, in the order of the search path. Every role may read
// these catalogs. The third column says whether the search path may lead another role to that table: through "$user",
// as the default path does, or because the path is itself a setting of the role.
const namesakes = `SELECT nspname, nspname = ANY (current_schemas(false)),
		source IN ('user', 'database user') OR strpos(setting, '$user') > 0 AND
			(nspname = ANY (current_schemas(false)) OR nspname IN (SELECT rolname FROM pg_roles))
	FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace, pg_settings
	WHERE relname = $1 AND relkind IN ('r', 'p', 'v', 'f') AND relpersistence <> 't' AND name = 'search_path'
	ORDER BY array_position(current_schemas(false), nspname), nspname`

// findSchema returns the schema in which cfg's table is, or "" if it is missing. If cfg leaves the schema to the search
// path, it fails when another role may be using another table, as the members of one group would then not meet.
func findSchema(ctx context.Context, tx transaction, cfg Config) (found string, err error) {
	var rival string
	err = tx.query(ctx, namesakes, cfg.Table, func(rows *sql.Rows) error {
		var schema string
		var onPath, onPathOfAnother bool
		if err := rows.Scan(&schema, &onPath, &onPathOfAnother); err != nil {
			return err
		}
		switch {
		case schema == cfg.Schema, cfg.Schema == "" && onPath && found == "":
			found = schema
		case cfg.Schema == "" && onPathOfAnother:
			rival = schema
		}
		return nil
	})
	if err != nil || rival == "" {
		return found, err
	}
	own := "would create another"
	if found != "" {
		own = fmt.Sprintf("finds another in schema %q", found)
	}
	return "", fmt.Errorf("schema %q has a table of this name, and this role's search path %s; members that use "+
		"different tables do not exclude each other: set Config.Schema to the same schema in all of them", rival, own)
}
