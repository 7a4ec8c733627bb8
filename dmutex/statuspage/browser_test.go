package statuspage_test

import (
	"context"
	"html"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/statuspage"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
	"github.com/godmutex/go-dmutex/transport"
)

// browse opens a handler's page in headless Chromium, lets five simulated seconds pass, and returns what it prints.
func browse(t *testing.T, handler http.HandlerFunc, query string, flags ...string) string {
	t.Helper()
	if testing.Short() {
		t.Skip("-short starts no browser")
	}
	chromium, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("chromium is not on PATH")
	}
	require.NoError(t, err)
	server := httptest.NewServer(handler)
	defer server.Close()

	// The browser's helpers may write to its profile a moment after it has gone, which would fail t.TempDir.
	profile, err := os.MkdirTemp("", "statuspage")
	require.NoError(t, err)
	defer os.RemoveAll(profile)
	flags = append(flags, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
		"--disable-background-networking", "--disable-component-update", "--user-data-dir="+profile,
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--virtual-time-budget=5000")
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var complaints strings.Builder
	command := exec.CommandContext(ctx, chromium, append(flags, server.URL+query)...)
	command.Stderr = &complaints
	printed, err := command.Output()
	require.NoError(t, err, complaints.String())
	return string(printed)
}

func TestBrowserRefreshesAndKeepsNamesAsText(t *testing.T) {
	const markup = `"></bdi><img src=x><script>document.body.remove()</script>`
	node := local(t, 1, "<i>web</i>\n")[0]
	before := hold(t, node, markup+" before")
	hold(t, node, "filtered out")
	page := statuspage.Handler(node)
	var requests atomic.Int32
	dom := browse(t, func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 2 {
			assert.NoError(t, before.Release())
			_, err := node.Acquire(t.Context(), markup+" after\x1b[2J\u202e", dmutex.Note(markup+" noted\u202e"))
			assert.NoError(t, err)
		}
		page.ServeHTTP(w, r)
	}, "/?q="+url.QueryEscape(markup), "--dump-dom")

	assert.Contains(t, html.UnescapeString(dom), `document.body.remove()</script> after\x1b[2J\u202e"`)
	assert.Contains(t, dom, `"&lt;i&gt;web&lt;/i&gt;\n"`)
	assert.Contains(t, html.UnescapeString(dom), `document.body.remove()</script> noted\u202e"`)
	assert.Contains(t, dom, `role="alert" hidden`)
	_, results, _ := strings.Cut(dom, `id="locks"`)
	for _, absent := range []string{" before", "filtered out", "<img", "<i>", "\x1b", "\u202e"} {
		assert.NotContains(t, results, absent)
	}
}

func TestBrowserFiltersAsOneTypesAndSaysWhenItIsOutOfDate(t *testing.T) {
	node := local(t, 1, "web")[0]
	hold(t, node, "orders")
	hold(t, node, "stock")
	var requests atomic.Int32
	dom := browse(t, func(w http.ResponseWriter, r *http.Request) {
		switch requests.Add(1) {
		case 1: // without the policy, which would stop the typist
			_, _ = io.WriteString(w, get(node, "/").Body.String()+
				`<script>filter.value = "STO"; filter.dispatchEvent(new Event("input"))</script>`)
		case 2:
			statuspage.Handler(node).ServeHTTP(w, r)
		default:
			http.Error(w, "no upstream", http.StatusBadGateway)
		}
	}, "/", "--dump-dom")

	assert.Contains(t, dom, "<bdi>stock</bdi>")
	assert.NotContains(t, dom, "orders")
	assert.Contains(t, dom, `role="alert">This process does not answer`)
}

// With -update this renews the picture in the docs.
func TestBrowserDrawsThePage(t *testing.T) {
	if !*testflag.Update {
		t.Skip("only -update draws the screenshot")
	}
	path, err := filepath.Abs("../../docs/images/statuspage.png")
	require.NoError(t, err)
	page := shop(t, func(*transport.Network) {})
	browse(t, func(w http.ResponseWriter, _ *http.Request) {
		maps.Copy(w.Header(), page.Header())
		_, _ = w.Write(page.Body.Bytes())
	}, "/", "--screenshot="+path, "--window-size=1280,890", "--hide-scrollbars")
	assert.FileExists(t, path)
}
