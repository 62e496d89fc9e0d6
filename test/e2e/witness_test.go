//go:build e2e

package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rkeboot/rkeboot/test/bed"
)

// watchFromOutside fails the test if, until stop is called, two servers are
// down together, no server answers a quorum read, or the app falls short.
// stop returns the outages since it began.
func watchFromOutside(t *testing.T, network *bed.Network, servers []*bed.Machine, app string, atLeast int) (stop func() []outage) {
	ctx, cancel := context.WithCancel(t.Context())
	var apis []kubectl
	for _, server := range servers {
		apis = append(apis, kubectlOn(server))
	}
	earlier := latestOutages(t, servers)
	var watchers sync.WaitGroup
	every := func(look func()) {
		watchers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
				look()
			}
		})
	}
	every(func() {
		var down []string
		for _, server := range servers {
			if conn, err := network.DialContext(ctx, "tcp", server.IP+":2379"); err == nil {
				conn.Close()
			} else if ctx.Err() == nil {
				down = append(down, server.Name)
			}
		}
		if len(down) > 1 {
			t.Errorf("etcd is down on %v together", down)
		}
	})
	every(func() {
		var err error
		for _, api := range slices.Concat(apis, apis) { // twice, since an election fails a read
			var count int
			if count, err = api.serving(ctx, app); err == nil || ctx.Err() != nil {
				if err == nil && count < atLeast {
					t.Errorf("%s has %d pods, and its budget asks for %d", app, count, atLeast)
				}
				return
			}
		}
		t.Errorf("no server answers: %v", err)
	})
	t.Cleanup(watchers.Wait)
	return func() []outage {
		cancel()
		watchers.Wait()
		outages := slices.DeleteFunc(latestOutages(t, servers), func(o outage) bool { return slices.Contains(earlier, o) })
		for i := 1; i < len(outages); i++ {
			if outages[i].from < outages[i-1].until {
				t.Errorf("%+v began during %+v", outages[i], outages[i-1])
			}
		}
		return outages
	}
}

// outage is a time in which a server's unit was not active, in microseconds of
// the clock that all machines share.
type outage struct {
	server      string
	from, until int64
}

// latestOutages returns one for each server, in order. They come from systemd,
// since a restart can be over in a tenth of a second, between any two probes.
func latestOutages(t *testing.T, servers []*bed.Machine) (outages []outage) {
	t.Helper()
	for _, server := range servers {
		moment := func(property string) int64 {
			return given(strconv.ParseInt(server.With(t).UnitProperty(rke2.serverUnit, property), 10, 64))(t)
		}
		outages = append(outages, outage{server.Name, moment("ActiveExitTimestampMonotonic"), moment("ActiveEnterTimestampMonotonic")})
	}
	slices.SortFunc(outages, func(a, b outage) int { return cmp.Compare(a.from, b.from) })
	return outages
}

type auditEvent struct {
	Verb, UserAgent          string
	User                     struct{ Username string }
	ObjectRef                struct{ Resource, Subresource, Name string }
	ResponseStatus           struct{ Code int }
	RequestObject            json.RawMessage
	RequestReceivedTimestamp time.Time
}

// doneByRkeboot returns its writes that succeeded, over all servers, in order.
func doneByRkeboot(t *testing.T, servers []*bed.Machine) (events []auditEvent) {
	t.Helper()
	for _, server := range servers {
		for line := range strings.Lines(server.AuditLog()) {
			var e auditEvent
			isWrite := json.Unmarshal([]byte(line), &e) == nil && !slices.Contains([]string{"get", "list", "watch"}, e.Verb)
			if isWrite && e.UserAgent == "rkeboot" && e.ResponseStatus.Code/100 == 2 {
				events = append(events, e)
			}
		}
	}
	slices.SortFunc(events, func(a, b auditEvent) int { return a.RequestReceivedTimestamp.Compare(b.RequestReceivedTimestamp) })
	return events
}

var holder = regexp.MustCompile(`"holderIdentity":"([^"]+)"`)

// wantOrderlyRollout reads the audit log: servers first, one node at a time,
// cordons and evictions only within a turn, and no pod deleted past its budget.
func wantOrderlyRollout(t *testing.T, events []auditEvent) {
	t.Helper()
	var (
		order     []string
		out       string
		evictions int
	)
	for _, e := range events {
		isTurn := e.ObjectRef.Resource == "leases" && (e.ObjectRef.Name == "server-0" || e.ObjectRef.Name == "agent-0")
		switch {
		case isTurn && e.Verb == "create":
			next := string(holder.FindSubmatch(e.RequestObject)[1])
			if out != "" {
				t.Errorf("%s took a turn during that of %s", next, out)
			}
			if strings.HasPrefix(next, "agent") && e.User.Username != "system:node:"+next {
				t.Errorf("%s acted as %s", next, e.User.Username)
			}
			out, order = next, append(order, strings.TrimRight(next, "-123"))
		case isTurn && e.Verb == "delete":
			out = ""
		case e.ObjectRef.Resource == "nodes" && e.ObjectRef.Name != out:
			t.Errorf("%s was changed during the turn of %q", e.ObjectRef.Name, out)
		case e.ObjectRef.Resource == "pods":
			if evictions++; e.ObjectRef.Subresource != "eviction" || out == "" {
				t.Errorf("%s of pod %s during the turn of %q", e.Verb, e.ObjectRef.Name, out)
			}
		}
	}
	if got := strings.Join(order, " "); got != "server server server agent agent" || evictions < 5 {
		t.Errorf("turns: %s; %d evictions", got, evictions)
	}
}
