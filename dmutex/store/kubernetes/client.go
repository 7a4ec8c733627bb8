package kubernetes

import (
	"bytes"
	"io"
	"net/http"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
)

// maxSilence is how long calls may go without any reply before the idle connections are taken for dead. It is less than
// the time between a member's attempts to renew the default lease.
const maxSilence = 250 * time.Millisecond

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
	config.WrapTransport = transport.Wrappers(func(pool http.RoundTripper) http.RoundTripper {
		return wholeReplies{&silenceGuard{pool: pool}}
	}, config.WrapTransport)
	return rest.RESTClientFor(config)
}

// A silenceGuard closes the idle connections when the server stops answering, so that the next call dials again and may
// reach another server. Otherwise each of up to 25 connections would swallow an attempt to renew, and a lease has room for
// only about ten. Keeping fewer connections would cost a burst of calls a TLS handshake each.
type silenceGuard struct {
	pool http.RoundTripper

	mu           sync.Mutex
	waitingSince time.Time // the start of the first call after the last reply, or zero if there has been none
}

func (g *silenceGuard) RoundTrip(request *http.Request) (*http.Response, error) {
	g.mu.Lock()
	if g.waitingSince.IsZero() {
		g.waitingSince = time.Now()
	}
	silent := time.Since(g.waitingSince) > maxSilence
	g.mu.Unlock()
	if silent {
		utilnet.CloseIdleConnectionsFor(g.pool)
	}

	response, err := g.pool.RoundTrip(request)
	if err == nil {
		g.mu.Lock()
		g.waitingSince = time.Time{}
		g.mu.Unlock()
	}
	return response, err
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
