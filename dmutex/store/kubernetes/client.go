package kubernetes

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

const (
	// maxIdleConnections is small because, when an API server goes silent, each idle connection to it swallows one attempt
	// to renew. A member makes 16 attempts in a lease, and client-go's own transport would keep 25 connections.
	maxIdleConnections = 3

	// These are the same as client-go's.
	dialTimeout      = 30 * time.Second
	handshakeTimeout = 10 * time.Second
	idleTimeout      = 90 * time.Second
)

// newClient makes a client that knows only Leases. The generated one would link every type of the Kubernetes API.
func newClient(config *rest.Config) (*rest.RESTClient, error) {
	scheme := runtime.NewScheme()
	if err := coordinationv1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.APIPath = "/apis"
	config.ContentConfig = rest.ContentConfig{
		GroupVersion:         &coordinationv1.SchemeGroupVersion,
		ContentType:          runtime.ContentTypeProtobuf,
		NegotiatedSerializer: serializer.NewCodecFactory(scheme).WithoutConversion(),
	}
	config.QPS, config.RateLimiter = -1, nil // the members pace their own calls
	config.NextProtos = []string{"http/1.1"} // the package's documentation says why
	transport, err := newTransport(config)
	if err == nil {
		transport, err = rest.HTTPWrappersForConfig(config, transport) // adds the credentials
	}
	if err != nil {
		return nil, err
	}
	return rest.RESTClientForConfigAndClient(config, &http.Client{Transport: wholeReplies{transport}, Timeout: config.Timeout})
}

// wholeReplies reads each reply to its end before client-go sees it. client-go would write to standard error, past the
// node's logger, whenever a call times out or the server dies in the middle of a reply.
type wholeReplies struct{ next http.RoundTripper }

func (w wholeReplies) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := w.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}

func newTransport(config *rest.Config) (http.RoundTripper, error) {
	if config.Transport != nil {
		return config.Transport, nil
	}
	tlsConfig, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		Proxy: config.Proxy, DialContext: config.Dial, TLSClientConfig: tlsConfig, DisableCompression: config.DisableCompression,
		MaxIdleConnsPerHost: maxIdleConnections, TLSHandshakeTimeout: handshakeTimeout, IdleConnTimeout: idleTimeout,
	}
	if transport.DialContext == nil { // a dial outlives the call that began it, so it needs a limit of its own
		transport.DialContext = (&net.Dialer{Timeout: dialTimeout}).DialContext
	}
	if transport.Proxy == nil {
		transport.Proxy = utilnet.NewProxierWithNoProxyCIDR(http.ProxyFromEnvironment)
	}
	return transport, nil
}
