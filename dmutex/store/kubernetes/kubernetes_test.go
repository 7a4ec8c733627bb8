package kubernetes

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
)

// The tests that need an API server are in internal/testing/storetests.

func TestNamespace(t *testing.T) {
	file := filepath.Join(t.TempDir(), "namespace")
	_, err := Config{}.namespace(file)
	assert.ErrorContains(t, err, "set Config.Namespace")

	require.NoError(t, os.WriteFile(file, []byte("own\n"), 0o600))
	for given, want := range map[string]string{"": "own", " ": "own", "other": "other", " other\r\n": "other"} {
		got, err := Config{Namespace: given}.namespace(file)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}

	_, err = Config{Namespace: "a/b"}.namespace(file)
	assert.ErrorContains(t, err, `"a/b" cannot be a namespace`)
}

// The namespace is one that New refuses, so nothing is dialled even if the check of the config is missing.
func TestNewRefusesAConfigWithoutAServer(t *testing.T) {
	for _, config := range []*rest.Config{nil, {}} {
		_, err := New(t.Context(), config, Config{Namespace: "/"})
		assert.ErrorContains(t, err, "rest.InClusterConfig")
	}
}

func TestAReplyThatBreaksOffIsAnErrorAndIsNotLogged(t *testing.T) {
	defer klog.CaptureState().Restore()
	var logged bytes.Buffer
	klog.LogToStderr(false)
	klog.SetOutput(&logged)

	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "100")
		_, _ = io.WriteString(w, "too short")
	}))
	defer server.Close()
	_, err := New(t.Context(), &rest.Config{Host: server.URL}, Config{Namespace: "app"})
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
	assert.Empty(t, logged.String())
}

func TestAGroupNamedAfterAnothersLabelIsSeparate(t *testing.T) {
	label := labelValue("two words")
	assert.NotEqual(t, label, labelValue(label))
	assert.NotEqual(t, leaseName("two words", "view"), leaseName(label, "view"))
}

// Members of different releases share these objects.
func TestLayoutIsFixed(t *testing.T) {
	lease := newLease("two words", "view", 7, []byte("value"))
	assert.Equal(t, "dmutex-abf4570f3d7f43c61d7acb810940d33d3e8dcacf", lease.Name)
	assert.Equal(t, map[string]string{"dmutex/group": "sha256-a03f1d611645eb53ad16c1af546ca0792dc88450"}, lease.Labels)
	assert.Equal(t, "billing", labelValue("billing"))
	annotations, err := json.Marshal(lease.Annotations)
	require.NoError(t, err)
	assert.JSONEq(t, `{"dmutex/group": "two%20words", "dmutex/key": "view", "dmutex/value": "dmFsdWU=", "dmutex/replaces": "7"}`,
		string(annotations))
}
