//go:build bench && linux

package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/rkeboot/rkeboot/internal/cluster"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/test/bed"
)

const (
	maxUnavailable = 3
	turnLength     = 100 * time.Millisecond
	// firstTurn, like any real drain and restart, outlasts the rush in which
	// the whole fleet queues. On a small machine that takes every core.
	firstTurn = 8 * time.Second
	// linearSlack allows for retries, which vary from run to run. Growth with
	// the square of the fleet would show as 4.
	linearSlack = 1.25
)

// TestTurns has a fleet of kubelet credentials ask for a turn at the same moment.
func TestTurns(t *testing.T) {
	api := bed.NewAPIServer(t)
	admin, err := cluster.NewClient(api.Admin)
	must(t, err)
	must(t, admin.Grant(t.Context()))

	small, large := rollOut(t, api, 50), rollOut(t, api, 200)
	grows := func(what string, of50, of200 int64) {
		each50, each200 := float64(of50)/50, float64(of200)/200
		judge("turns: "+what+" per node", fmt.Sprintf("%.1f of 50, %.1f of 200", each50, each200), "the same", each200 <= each50*linearSlack)
	}
	grows("requests", small.requests.Load(), large.requests.Load())
	grows("watch events", small.events.Load(), large.events.Load())
}

// rollout is what a fleet did, as seen at its clients.
type rollout struct {
	began            time.Time
	requests, events atomic.Int64

	mu           sync.Mutex
	out, mostOut int
	freed        []time.Time // turns that were given up and are not yet taken again
	handOvers    []time.Duration
}

func rollOut(t *testing.T, api *bed.APIServer, size int) *rollout {
	r, ctx := &rollout{}, t.Context()
	nodes := kubernetes.NewForConfigOrDie(api.Admin).CoreV1().Nodes()
	start := make(chan struct{})
	var fleet errgroup.Group
	for i := range size {
		name := fmt.Sprintf("node-%d-of-%d", i, size)
		_, err := nodes.Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		must(t, err)
		config := api.NodeConfig(name)
		config.ContentType = "application/json" // in which an event is a line
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return counted{next, r} })
		client, err := cluster.NewClient(config)
		must(t, err)
		node, err := client.Node(ctx, name)
		must(t, err)
		fleet.Go(func() error {
			<-start
			serversFirst := func(ctx context.Context) (string, error) {
				_, err := client.ControlPlane(ctx)
				return "", err
			}
			if err := client.Take(ctx, cluster.Request{Holder: node, Role: distro.Agent, Limit: maxUnavailable, Patience: time.Minute, Gate: serversFirst}); err != nil {
				return err
			}
			reported := r.serve(func() error { return client.Report(ctx, name, "going live") })
			_, err := client.Release(ctx, name)
			return errors.Join(reported, err)
		})
	}
	r.began = time.Now()
	close(start)
	must(t, fleet.Wait())

	if r.mostOut > maxUnavailable {
		t.Errorf("%d nodes were out at once", r.mostOut)
	}
	slices.Sort(r.handOvers)
	median, longest := r.handOvers[len(r.handOvers)/2], slices.Max(r.handOvers)
	what := fmt.Sprintf("turns: %d nodes, ", size)
	judge(what+"most out at once", fmt.Sprint(r.mostOut), fmt.Sprint(maxUnavailable), r.mostOut <= maxUnavailable)
	judge(what+"hand-over", fmt.Sprintf("%s, at most %s", short(median), short(longest)), "1s", longest < time.Second)
	return r
}

func (r *rollout) serve(work func() error) error {
	r.mu.Lock()
	r.out++
	r.mostOut = max(r.mostOut, r.out)
	if len(r.freed) > 0 {
		r.handOvers, r.freed = append(r.handOvers, time.Since(r.freed[0])), r.freed[1:]
	}
	r.mu.Unlock()
	err := work()
	time.Sleep(max(turnLength, firstTurn-time.Since(r.began)))
	r.mu.Lock()
	r.out--
	r.freed = append(r.freed, time.Now())
	r.mu.Unlock()
	return err
}

type counted struct {
	next http.RoundTripper
	*rollout
}

func (c counted) RoundTrip(request *http.Request) (*http.Response, error) {
	c.requests.Add(1)
	response, err := c.next.RoundTrip(request)
	if err == nil && request.URL.Query().Has("watch") {
		response.Body = countedLines{response.Body, &c.events}
	}
	return response, err
}

type countedLines struct {
	io.ReadCloser
	lines *atomic.Int64
}

func (c countedLines) Read(p []byte) (int, error) {
	n, err := c.ReadCloser.Read(p)
	c.lines.Add(int64(bytes.Count(p[:n], []byte("\n"))))
	return n, err
}
