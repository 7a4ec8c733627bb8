//go:build unix

package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMistakesGetAMessageWithTheRightForm(t *testing.T) {
	const member = "--listen 127.0.0.1:0 --group g --voters 127.0.0.1:1 "
	for _, c := range []struct{ args, env, want string }{
		{"", "", "Usage:"},
		{"lock", "", `unknown command "lock"`},
		{"serve", "", "missing --listen (or DMUTEX_LISTEN), --group (or DMUTEX_GROUP), --voters (or DMUTEX_VOTERS)"},
		{"serve --listen 127.0.0.1", "", `--listen: "127.0.0.1" is not a host and a port: write host:port, as in`},
		{"serve --voters a:1,b", "", `--voters: "b" is not a host and a port`},
		{"serve --voters ::1:7000", "", "[::1]:7000"},
		{"serve --voters :7000", "", "it needs a host and a fixed port"},
		{"serve --voters a:1, b:1", "", "quote it"},
		{"serve --lease 5", "", `--lease: "5" is not a duration: write a number and a unit, as in 5s`},
		{"serve", "DMUTEX_LEASE=5", `DMUTEX_LEASE, for --lease: "5" is not a duration`},
		{"serve", "DMUTEX_INSECURE=perhaps", "neither true nor false"},
		{"serve --algorithm paxos", "", "use centralized, token-ring"},
		{"serve --colour", "", "not defined: --colour; see `dmutex help serve`"},
		{"serve --secret=" + secret, "", "use --secret-file or DMUTEX_SECRET"},
		{"serve " + member, "", "not in --voters"},
		{"serve " + member + "--tls-cert c", "", "give all three"},
		{"serve " + member + "--secret-file " + writeFile(t, "\n"), "", "is empty"},
		{"serve " + member, secretVariable + "=short", "the secret has 5 bytes and needs at least 16"},
		{"serve " + member + "--advertise 0.0.0.0:1", "", `--advertise: "0.0.0.0:1" is a wildcard`},
		{"serve --priority high", "", `--priority: "high" is not a whole number`},
		{"serve --election raft", "", `--election: unknown election "raft": use bully or ring`},
		{"serve", "DMUTEX_HTTP=8080", `DMUTEX_HTTP, for --http: "8080" is not a host and a port`},
		{"serve " + member + "--other-secret-file " + writeFile(t, secret), "", "--other-secret-file is set without --secret-file"},
		{"serve " + member + "--other-secret-file " + writeFile(t, " "), "", `--other-secret-file "`},
		{"run " + member + "--min-hold 30 x -- true", "", `--min-hold: "30" is not a duration`},
		{"run " + member + "x ls -l", "", "two dashes and a command"},
		{"run " + member + "x --", "", "two dashes and a command"},
		{"run " + member + "--wait -1s x -- true", "", "use at least 0s"},
		{"run " + member + strings.Repeat("x", 1025) + " -- true", "", "between 1 and 1024"},
		{"run " + member + "--lease 25h x -- true", "", "--lease is 25h0m0s: use between 50ms and 24h0m0s, such as 5s"},
		{"status --group g", "", "give the address of one member"},
		{"status --group g localhost", "", "write host:port"},
	} {
		p := prepare(t, strings.Fields(c.env), strings.Fields(c.args)...).start().exits(exitUsage)
		assert.Contains(t, p.stderr.String(), c.want, c.args)
	}
}

func TestHelpAndVersion(t *testing.T) {
	for args, want := range map[string]string{
		"--help": "Commands:", "help run": "--wait DURATION", "run -h": "DMUTEX_TOKEN", "serve --help": "--voters A,B,C",
		"help status": "--json", "--version": "dmutex ",
	} {
		assert.Contains(t, prepare(t, nil, strings.Fields(args)...).start().exits(0).stdout.String(), want)
	}
}

func TestFlagBeatsItsVariable(t *testing.T) {
	t.Setenv("DMUTEX_GROUP", "from the environment")
	t.Setenv("DMUTEX_SECRET_FILE", "path")
	t.Setenv("DMUTEX_INSECURE", "Yes")
	var m member
	f := newFlags("serve", "")
	m.defineFlags(f)
	_, err := f.parse([]string{"--group", "given"})
	require.NoError(t, err)
	assert.Equal(t, "given", m.config.Group)
	assert.Equal(t, security{secretFile: "path", insecure: true}, m.security)
}

func TestSecretLosesOnlyWhatEditorsAdd(t *testing.T) {
	for content, want := range map[string]string{
		"two\r\nlines\r\n": "two\nlines", "\ufeffmarked\n": "marked", "\traw\xff\r\n": "\traw\xff\r\n",
	} {
		got, err := cleanSecret("file", []byte(content))
		require.NoError(t, err)
		assert.Equal(t, want, string(got))
	}
	for content, want := range map[string]string{
		"\xff\xfea\x00b\x00c\x00d\x00": "UTF-16", "\t\n": "empty", strings.Repeat("x", maxSecretBytes+1): "64 KiB",
	} {
		_, err := cleanSecret("file", []byte(content))
		assert.ErrorContains(t, err, want)
	}
}

func TestLibraryImportsNothingForMetricsOrCommandLines(t *testing.T) {
	listed, err := exec.Command("go", "list", "-deps", "../../dmutex").Output()
	require.NoError(t, err)
	assert.Contains(t, string(listed), "go.uber.org/zap")
	assert.NotRegexp(t, `prometheus|spf13|urfave|kingpin|/cmd/|statuspage`, string(listed))
}
