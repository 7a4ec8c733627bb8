package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	"k8s.io/client-go/rest"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/dmutex/store/kubernetes"
	"github.com/godmutex/go-dmutex/internal/testing/servers"
)

// An account is what a pod is told of the API server. The tests pass it by hand, and so reach no server but their own.
type account struct{ URL, CAFile, Token, Namespace string }

func (a account) openStore(ctx context.Context) (store.Store, error) {
	config := &rest.Config{Host: a.URL, BearerToken: a.Token, TLSClientConfig: rest.TLSClientConfig{CAFile: a.CAFile}}
	return kubernetes.New(ctx, config, kubernetes.Config{Namespace: a.Namespace})
}

// A podSpec is the part of a pod's template on which the tests act.
type podSpec struct {
	ServiceAccountName            string
	TerminationGracePeriodSeconds int
	Containers                    []struct {
		Env []struct {
			Name, Value string
			ValueFrom   struct {
				FieldRef     struct{ FieldPath string }
				SecretKeyRef struct{ Name, Key string }
			}
		}
		ReadinessProbe struct{ HTTPGet struct{ Path string } }
		Lifecycle      struct {
			PreStop struct{ Sleep struct{ Seconds int } }
		}
	}
}

// A namespace has the manifests applied to it, on a real API server.
type namespace struct {
	t       *testing.T
	api     *servers.Kubernetes
	name    string
	pod     podSpec // as the server has stored it
	account account // zero if the pods have none
}

func deploy(t *testing.T, api *servers.Kubernetes, name string, manifests ...string) *namespace {
	n := &namespace{t: t, api: api, name: name}
	n.call(http.MethodPost, "/api/v1/namespaces", "metadata: {name: "+name+"}", nil)
	n.apply("{apiVersion: v1, kind: Secret, metadata: {name: app-dmutex}, stringData: {secret: \"" + rand.Text() + "\\n\"}}")
	for _, manifest := range manifests {
		text, err := os.ReadFile(manifest)
		require.NoError(t, err)
		for document := range strings.SplitSeq(string(text), "\n---\n") {
			n.apply(document)
		}
	}
	require.Len(t, n.pod.Containers, 1)

	if n.pod.ServiceAccountName != "" {
		token, err := api.Token(t.Context(), name, n.pod.ServiceAccountName)
		require.NoError(t, err)
		n.account = account{URL: api.URL(), CAFile: api.CAFile(), Token: token, Namespace: name}
		require.EventuallyWithT(t, func(c *assert.CollectT) { // the server learns of a new role through a watch
			_, err := n.account.openStore(t.Context())
			assert.NoError(c, err)
		}, patience, 50*time.Millisecond)
	}
	return n
}

// call decodes the reply into result, unless that is nil.
func (n *namespace) call(method, path, body string, result any) {
	reply, err := n.api.Call(n.t.Context(), method, path, body)
	require.NoError(n.t, err)
	if result != nil {
		require.NoError(n.t, json.Unmarshal(reply, result))
	}
}

// apply does what kubectl apply --server-side does, and keeps the pod's template if the object has one.
func (n *namespace) apply(document string) {
	var object struct {
		APIVersion string `yaml:"apiVersion"`
		Kind       string
		Metadata   struct{ Name string }
	}
	require.NoError(n.t, yaml.Unmarshal([]byte(document), &object))
	root := "/apis/"
	if object.APIVersion == "v1" {
		root = "/api/"
	}
	resource := strings.Replace(strings.ToLower(object.Kind), "policy", "policie", 1) + "s"
	var stored struct {
		Spec struct{ Template *struct{ Spec podSpec } }
	}
	n.call(http.MethodPatch, fmt.Sprintf("%s%s/namespaces/%s/%s/%s?fieldManager=test&fieldValidation=Strict",
		root, object.APIVersion, n.name, resource, object.Metadata.Name), document, &stored)
	if stored.Spec.Template != nil {
		n.pod = stored.Spec.Template.Spec
	}
}

// environment returns a pod's variables, as the kubelet works them out.
func (n *namespace) environment(podName, podIP string) map[string]string {
	env := map[string]string{}
	for _, variable := range n.pod.Containers[0].Env {
		value := variable.Value
		for name, earlier := range env {
			value = strings.ReplaceAll(value, "$("+name+")", earlier)
		}
		if field := variable.ValueFrom.FieldRef.FieldPath; field != "" {
			value = map[string]string{"metadata.name": podName, "status.podIP": podIP}[field]
		}
		if ref := variable.ValueFrom.SecretKeyRef; ref.Name != "" {
			var secret struct{ Data map[string][]byte }
			n.call(http.MethodGet, "/api/v1/namespaces/"+n.name+"/secrets/"+ref.Name, "", &secret)
			value = string(secret.Data[ref.Key])
		}
		require.NotEmpty(n.t, value, variable.Name)
		env[variable.Name] = value
	}
	return env
}

func (n *namespace) countLeases() int {
	var list struct{ Items []struct{} }
	n.call(http.MethodGet, "/apis/coordination.k8s.io/v1/namespaces/"+n.name+"/leases", "", &list)
	return len(list.Items)
}
