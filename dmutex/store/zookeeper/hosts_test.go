package zookeeper

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// providerOver resolves names from a map, which the test may change after synctest.Wait. A name that it lacks fails, and
// one that it maps to nil gets no answer.
func providerOver(names map[string][]string) *HostProvider {
	return &HostProvider{lookupHost: func(ctx context.Context, name string) ([]string, error) {
		ips, found := names[name]
		if !found {
			return nil, errors.New("no such host " + name)
		} else if ips == nil {
			<-ctx.Done()
		}
		return ips, ctx.Err()
	}}
}

func mustInit(t *testing.T, p *HostProvider, servers ...string) {
	t.Helper()
	if err := p.Init(servers); err != nil {
		t.Fatal(err)
	}
}

// wantDials checks the next addresses. A leading "pause " stands for retryStart.
func wantDials(t *testing.T, p *HostProvider, want ...string) {
	t.Helper()
	if got := dial(p, len(want)); !slices.Equal(got, want) {
		t.Errorf("dialled %q, want %q", got, want)
	}
}

func dial(p *HostProvider, times int) (addresses []string) {
	for range times {
		address, retryStart := p.Next()
		if retryStart {
			address = "pause " + address
		}
		addresses = append(addresses, address)
		synctest.Wait()
	}
	return addresses
}

func TestHostProviderTriesEveryAddressBeforeItPauses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := providerOver(map[string][]string{"a": {"127.0.0.1", "::1"}, "b": {"127.0.0.2"}})
		mustInit(t, p, "a:1", " b:2 ")
		order := dial(p, 3)
		if want := []string{"127.0.0.1:1", "127.0.0.2:2", "[::1]:1"}; !slices.Equal(slices.Sorted(slices.Values(order)), want) {
			t.Fatalf("dialled %q, want %q in any order", order, want)
		}
		wantDials(t, p, "pause "+order[0], order[1])
		p.Connected()
		wantDials(t, p, order[2], order[0], "pause "+order[1])
	})
}

func TestHostProviderFollowsNames(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		names := map[string][]string{"a": {"127.0.0.1"}}
		p := providerOver(names)
		mustInit(t, p, "a:1", "late:1")

		names["a"] = []string{"127.0.0.2"}
		wantDials(t, p, "127.0.0.1:1", "127.0.0.2:1")
		names["late"] = []string{"127.0.0.3"}
		wantDials(t, p, "pause 127.0.0.2:1", "127.0.0.3:1")
	})
}

func TestHostProviderKeepsItsAddressesWhileLookUpsFailOrHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		names := map[string][]string{"a": {"127.0.0.1"}}
		p := providerOver(names)
		mustInit(t, p, "a:1")

		delete(names, "a")
		wantDials(t, p, "127.0.0.1:1", "pause 127.0.0.1:1")
		names["a"] = nil
		start := time.Now()
		wantDials(t, p, "pause 127.0.0.1:1", "pause 127.0.0.1:1")
		if waited := time.Since(start); waited != 0 {
			t.Errorf("Next waited %v for a look-up", waited)
		}
		time.Sleep(lookupTimeout)
		synctest.Wait()
	})
}

func TestHostProviderNamesABadServer(t *testing.T) {
	for server, want := range map[string]string{"absent:1": "no such host absent", "a:1:2": "too many colons"} {
		if err := providerOver(nil).Init([]string{server}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", server, err, want)
		}
	}
}
