package servers

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
)

// Kubernetes is one kube-apiserver that enforces RBAC, on an etcd of its own. No controller, scheduler or kubelet runs,
// so objects are checked and kept, and nothing acts on them. The Cluster's only node is the API server.
type Kubernetes struct {
	*Cluster
	AdminToken string // may do anything

	etcd *Cluster
}

// StartKubernetes starts an API server. ctx bounds the call only.
func StartKubernetes(ctx context.Context) (*Kubernetes, error) {
	binary, err := exec.LookPath("kube-apiserver")
	if err != nil {
		return nil, fmt.Errorf("%w: it needs kube-apiserver on the PATH, from conda-forge's kubernetes-server", ErrNotInstalled)
	}
	k := &Kubernetes{AdminToken: rand.Text()}
	if k.etcd, err = StartEtcd(ctx, 1); err != nil {
		return nil, err
	}
	_, err = start(ctx, "kubernetes", 1, func(c *Cluster) error {
		k.Cluster, c.probe = c, k.probeReadiness
		return k.configure(binary)
	})
	if err != nil {
		return nil, errors.Join(err, k.etcd.Close())
	}
	return k, nil
}

func (k *Kubernetes) configure(binary string) error {
	ports, err := k.freePorts(1)
	if err != nil {
		return err
	}
	tokens, signingKey := k.path("tokens.csv"), k.path("accounts.key")
	k.nodes = []*node{{addr: address(ports[0]), command: []string{
		binary, "--etcd-servers", "http://" + k.etcd.Addrs()[0],
		"--bind-address", host, "--advertise-address", host, "--secure-port", strconv.Itoa(ports[0]),
		"--endpoint-reconciler-type", "none", // the others refuse a loopback address
		"--service-cluster-ip-range", "10.0.0.0/24", "--cert-dir", k.DataDir(0),
		"--authorization-mode", "RBAC", "--token-auth-file", tokens, "--service-account-issuer", "https://" + address(ports[0]),
		"--service-account-key-file", signingKey, "--service-account-signing-key-file", signingKey,
	}}}
	return errors.Join(os.WriteFile(tokens, []byte(k.AdminToken+",admin,admin,system:masters\n"), 0o600), writeKey(signingKey))
}

func writeKey(path string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	encoded, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return err
	}
	return os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: encoded}), 0o600)
}

func (k *Kubernetes) probeReadiness(ctx context.Context, _ string) role {
	if _, err := k.Call(ctx, http.MethodGet, "/readyz", ""); err != nil {
		return unavailable
	}
	return leader
}

// URL returns the API server's address.
func (k *Kubernetes) URL() string { return "https://" + k.Addrs()[0] }

// CAFile returns the file with the certificate that the API server made for itself.
func (k *Kubernetes) CAFile() string { return k.DataDir(0) + "/apiserver.crt" }

// Close ends the API server and its etcd, and removes their data.
func (k *Kubernetes) Close() error { return errors.Join(k.Cluster.Close(), k.etcd.Close()) }

// Call makes a request as the administrator, with a body in YAML or JSON, and returns the reply's. A PATCH is a
// server-side apply. A warning is an error, so an unknown field or a deprecated version is one.
func (k *Kubernetes) Call(ctx context.Context, method, path, body string) ([]byte, error) {
	certificates, err := os.ReadFile(k.CAFile())
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificates) // if the server is still writing the file, the handshake fails
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}

	request, err := http.NewRequestWithContext(ctx, method, k.URL()+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+k.AdminToken)
	request.Header.Set("Content-Type", "application/yaml")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/apply-patch+yaml")
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if warning := response.Header.Get("Warning"); err == nil && (response.StatusCode >= 300 || warning != "") {
		err = fmt.Errorf("%s %s: %s %s: %s", method, path, response.Status, warning, reply)
	}
	return reply, err
}

// Token returns a token of a service account, such as its pods get.
func (k *Kubernetes) Token(ctx context.Context, namespace, account string) (string, error) {
	reply, err := k.Call(ctx, http.MethodPost, "/api/v1/namespaces/"+namespace+"/serviceaccounts/"+account+"/token", "spec: {}")
	if err != nil {
		return "", err
	}
	var request struct{ Status struct{ Token string } }
	err = json.Unmarshal(reply, &request)
	return request.Status.Token, err
}
