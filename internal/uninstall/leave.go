package uninstall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"time"

	"github.com/rkeboot/rkeboot/internal/cluster"
	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/report"
)

const (
	defaultTimeout = 30 * time.Minute
	// stepTimeout bounds what needs only a working API, and no other node's consent.
	stepTimeout = time.Minute
)

// departure is a node's way out of its cluster.
type departure struct {
	*run
	node       facts.Install
	name       string
	kubeconfig string // "" for a server's own
	allowed    config.Upgrade

	api       *cluster.Client
	etcd      *cluster.Etcd // nil unless this server was a member
	holdsTurn bool
}

func (r *run) planDeparture() {
	node, ok := r.host.Node()
	if !ok || !node.Joined() || r.record.Left {
		return
	}
	d := &departure{run: r, node: node, name: node.ClusterName(r.host.Hostname)}
	if kept, err := config.Parse(r.host.State.Kept); err == nil {
		d.kubeconfig, d.allowed = kept.Kubeconfig, kept.Upgrade
	}
	d.kubeconfig = cmp.Or(r.Kubeconfig, d.kubeconfig)
	d.allowed.Timeout = cmp.Or(r.Timeout, d.allowed.Timeout, defaultTimeout)
	d.allowed.DeleteEmptyDirData = d.allowed.DeleteEmptyDirData || r.DeleteEmptyDirData
	d.allowed.DeleteUnownedPods = d.allowed.DeleteUnownedPods || r.DeleteUnownedPods

	text := "drain and delete the Node " + d.name
	switch {
	case d.isServer() && !d.isMember() && node.Settings.String("datastore-endpoint") == "" && node.Settings.String("server") == "":
		r.record.NameFree = true // on SQLite, the cluster ends with its server
		return
	case r.LocalOnly && d.isMember():
		r.out.Warnf("if the cluster has other servers, this one counts for etcd's quorum until you run `kubectl delete node %s`", d.name)
		return
	case r.LocalOnly, !d.isServer() && d.kubeconfig == "":
		r.out.Warnf("the Node stays in the cluster: run `kubectl delete node %s`", d.name)
		return
	case d.isMember():
		text = "take a turn, " + text + " and leave etcd; without another server, the cluster ends here"
	}
	r.departure = d
	r.result.Steps = append(r.result.Steps, text)
}

func (d *departure) isServer() bool { return d.node.HasServed() }

func (d *departure) isMember() bool {
	return host.Live.Exists(d.node.Layout.EtcdDir()) && !d.node.Settings.Bool("disable-etcd")
}

// depart leaves the node's cordon and turn as they were if it fails.
func (d *departure) depart(ctx context.Context) error {
	err := d.attempt(ctx)
	if err == nil {
		d.record.NameFree = true
		return nil
	}
	d.backOut(ctx)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	failure := report.AsFailure(err)
	if failure.Code == report.Invalid {
		return failure
	}
	failure.Code = report.Blocked
	return failure.Fixf("%s; or remove only this machine's files with --local-only", cmp.Or(failure.Fix, "run again when the cluster is well"))
}

func (d *departure) attempt(ctx context.Context) (err error) {
	if d.isMember() {
		if d.etcd, err = cluster.ConnectEtcd(d.node.Layout); err != nil {
			return err
		}
		if members, err := d.etcd.Members(ctx, cluster.LocalEtcd); err == nil && d.isLast(members) {
			return nil
		}
	}
	if d.api, err = d.connect(ctx); err != nil {
		return err
	}
	if d.isServer() {
		return d.leaveServers(ctx)
	}
	if err := d.drain(ctx); err != nil {
		return err
	}
	if err := d.deleteNode(ctx); err != nil {
		return err
	}
	return d.units.Retire(ctx, d.node.Layout.Unit())
}

// connect returns the first API that is ready. A server's own credential also
// opens the other servers. Once a run has noted those they come first, as this
// server's API ends with its etcd member, and reports ready until it notices.
func (d *departure) connect(ctx context.Context) (*cluster.Client, error) {
	var candidates []*cluster.Client
	if d.kubeconfig != "" {
		given, err := cluster.Connect(d.kubeconfig)
		if err != nil {
			return nil, report.Failf(report.Invalid, "%w", err).Fixf("name an administrator's with --kubeconfig, or leave the Node in the cluster with --local-only")
		}
		candidates = append(candidates, given)
	}
	if own, err := cluster.Connect(d.node.Layout.Distro.AdminKubeconfig()); err == nil && d.isServer() {
		var peers []*cluster.Client
		for _, address := range d.peers() {
			if peer, err := own.At(cluster.Node{Address: address}); err == nil {
				peers = append(peers, peer)
			}
		}
		if len(d.record.Peers) == 0 {
			candidates = slices.Concat(candidates, []*cluster.Client{own}, peers)
		} else {
			candidates = slices.Concat(peers, candidates, []*cluster.Client{own})
		}
	}
	first := errors.New("this server has no credential")
	for i, api := range candidates {
		if err := api.Ready(ctx); err == nil {
			return api, nil
		} else if i == 0 {
			first = fmt.Errorf("%s: %w", api.Address(), err)
		}
	}
	return nil, report.Failf(report.Blocked, "%s cannot leave its cluster, as no API answers: %w", d.name, first).
		Fixf("bring the API back, or name a working one with --kubeconfig")
}

// peers are the other servers' addresses, as far as they are known without the cluster.
func (d *departure) peers() []string {
	peers := slices.Clone(d.record.Peers)
	if joined, err := url.Parse(d.node.Settings.String("server")); err == nil && joined.Host != "" && len(peers) == 0 {
		peers = append(peers, joined.Hostname())
	}
	return peers
}

// drain leaves the pods alone if no kubelet would end them, or no node take them.
func (d *departure) drain(ctx context.Context) error {
	quick, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	node, err := d.api.Node(quick, d.name)
	if cluster.IsAbsent(err) || err == nil && (!node.Ready || !d.node.Unit().Running()) {
		return nil
	} else if err != nil {
		return err
	}
	if sole, err := d.api.IsSole(quick, d.name); err != nil || sole {
		return err
	}
	if err := d.api.CanDrain(quick, d.name, d.allowed); err != nil {
		return err
	}
	d.record.Cordoned = d.record.Cordoned || !node.Cordoned
	if err := d.save(); err != nil {
		return err
	}
	d.out.Stepf("drain %s", d.name)
	if err := d.api.Cordon(quick, d.name, true); err != nil {
		return err
	}
	return d.api.Drain(ctx, d.name, d.allowed, func(held string) { d.out.Stepf("waiting: %s", held) })
}

func (d *departure) deleteNode(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	d.out.Stepf("delete the Node %s", d.name)
	return d.api.DeleteNode(ctx, d.name)
}

// backOut keeps the record only once the Node is gone: this server's own etcd
// may then go at any time, and with it the way to the others.
func (d *departure) backOut(ctx context.Context) {
	if d.api == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stepTimeout/4)
	defer cancel()
	var errs []error
	if d.record.Cordoned {
		errs = append(errs, d.api.Cordon(ctx, d.name, false))
	}
	if d.holdsTurn {
		_, err := d.api.Release(ctx, d.name)
		errs = append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		d.out.Warnf("%s may still be cordoned, or hold its turn: %v", d.name, err)
	} else if _, err := d.api.Node(ctx, d.name); err == nil {
		_ = os.Remove(facts.Removals.Path()) // a stale one only repeats the uncordon
	}
}
