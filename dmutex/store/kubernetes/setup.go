package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
)

const (
	newTimeout       = 10 * time.Second
	podNamespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"
)

// Config says where the records are. The zero value works in a pod.
type Config struct {
	// Namespace holds the Leases. It is the pod's own by default.
	Namespace string
}

// New returns a Store that calls the API server with the address and credentials in config, which it does not change.
// It checks that the server answers, within ctx and ten seconds at most, and that the account has every verb that the
// store needs. It writes nothing.
func New(ctx context.Context, config *rest.Config, cfg Config) (*Store, error) {
	if config == nil || config.Host == "" { // the client would take an empty host for localhost
		return nil, errors.New("kubernetes: the rest.Config is nil or has no Host: pass the result of rest.InClusterConfig")
	}
	namespace, err := cfg.namespace(podNamespaceFile)
	if err != nil {
		return nil, fmt.Errorf("kubernetes: %w", err)
	}
	client, err := newClient(config)
	if err != nil {
		return nil, fmt.Errorf("kubernetes at %s: %w", config.Host, err)
	}
	s := &Store{client: client, host: config.Host, namespace: namespace}

	ctx, cancel := context.WithTimeout(ctx, newTimeout)
	defer cancel()
	if err := s.checkAccess(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

func (cfg Config) namespace(defaultFile string) (string, error) {
	namespace := strings.TrimSpace(cfg.Namespace)
	if namespace == "" {
		text, err := os.ReadFile(defaultFile)
		if err != nil {
			return "", fmt.Errorf("set Config.Namespace, as the pod's own is unknown: %w", err)
		}
		namespace = strings.TrimSpace(string(text))
	}
	if faults := validation.IsDNS1123Label(namespace); len(faults) > 0 {
		return "", fmt.Errorf("%q cannot be a namespace: %s", namespace, faults[0])
	}
	return namespace, nil
}

// checkAccess tries each verb in a way that changes nothing, and names all that are refused. The server authorizes a
// request before it looks for the object, so "not found" means that the verb is allowed.
func (s *Store) checkAccess(ctx context.Context) error {
	const group = "dmutex-access-check"
	lease := newLease(group, "never written", 0, nil)
	var refused []string
	var refusal error
	for _, check := range []struct {
		verb    string
		request *rest.Request
	}{
		{"list", s.listRequest(group)},
		{"create", s.leases("POST").Param("dryRun", metav1.DryRunAll).Body(lease)},
		{"patch", s.patchRequest(lease.Name, []byte("{}"))},
		{"delete", s.deleteRequest(lease.Name, 0)},
	} {
		switch err := check.request.Do(ctx).Error(); {
		case apierrors.IsForbidden(err):
			refused, refusal = append(refused, check.verb), err
		case err != nil && !isAbsent(err):
			return s.explain(check.verb, err)
		}
	}
	return s.explain("the account may not "+strings.Join(refused, ", "), refusal)
}
