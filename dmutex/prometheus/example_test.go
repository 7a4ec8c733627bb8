package prometheus_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/godmutex/go-dmutex/dmutex"
	dmutexprom "github.com/godmutex/go-dmutex/dmutex/prometheus"
)

// Two nodes in one process are told apart by a label.
func ExampleNewCollector() {
	nodes, err := dmutex.Local(2, dmutex.Config{})
	if err != nil {
		log.Fatal(err)
	}
	registry := prometheus.NewRegistry()
	for i, node := range nodes {
		defer node.Close()
		labelled := prometheus.WrapRegistererWith(prometheus.Labels{"node": fmt.Sprint(i)}, registry)
		labelled.MustRegister(dmutexprom.NewCollector(node))
	}
	handler := promhttp.HandlerFor(registry, promhttp.HandlerOpts{}) // serve this at /metrics

	orders := nodes[1].Mutex("orders")
	orders.Lock()
	defer orders.Unlock()

	scrape := httptest.NewRecorder()
	handler.ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(scrape.Body.String()) {
		if strings.HasPrefix(line, "dmutex_held") {
			fmt.Print(line)
		}
	}
	// Output:
	// dmutex_held{node="0"} 0
	// dmutex_held{node="1"} 1
}
