package uninstall

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/rkeboot/rkeboot/internal/cluster"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/report"
)

// leaveServers takes the servers' turn, and gives it up through another server
// once this one is out of etcd and stopped.
func (d *departure) leaveServers(ctx context.Context) error {
	if err := d.takeTurn(ctx); err != nil {
		return err
	}
	others, last, err := d.survey(ctx)
	if err != nil || last {
		return err
	}
	if err := d.guardQuorum(ctx, others); err != nil {
		return err
	}
	peer, err := d.connect(ctx)
	if err != nil {
		return err
	}
	d.api = peer
	if err := d.drain(ctx); err != nil {
		return err
	}
	if err := d.save(); err != nil {
		return err
	}
	if err := d.deleteNode(ctx); err != nil {
		return err
	}
	if err := d.awaitRemoval(ctx, others); err != nil {
		return err
	}
	if d.etcd != nil { // at once: a server that starts after its member was removed joins again
		if err := d.units.Retire(ctx, d.node.Layout.Unit()); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	if _, err := d.api.Release(ctx, d.name); err != nil {
		d.out.Warnf("the turn is still held; run `rkeboot upgrade --release %s` on another server: %v", d.name, err)
	}
	return nil
}

func (d *departure) takeTurn(ctx context.Context) error {
	if err := d.api.OpenNamespace(ctx); err != nil {
		return err
	}
	// Without the Node's UID the turn outlasts the Node, until etcd has caught up.
	err := d.api.Take(ctx, cluster.Request{
		Holder: cluster.Node{Name: d.name}, Role: distro.Server, Purpose: "uninstall", Patience: d.allowed.Timeout,
		Waiting: func(whom string) { d.out.Stepf("waiting for %s", whom) },
	})
	d.holdsTurn = err == nil
	return err
}

// survey notes the other servers' addresses, and returns the other members of etcd.
func (d *departure) survey(ctx context.Context) (others []cluster.Member, last bool, err error) {
	servers, err := d.api.ControlPlane(ctx)
	if err != nil {
		return nil, false, err
	}
	d.record.Peers = nil
	var urls []string
	for _, server := range servers {
		if server.Name != d.name {
			d.record.Peers = append(d.record.Peers, server.Address)
			urls = append(urls, "https://"+net.JoinHostPort(server.Address, "2379"))
		}
	}
	if d.etcd == nil {
		return nil, false, nil // the datastore outlasts even its last server
	}
	for _, url := range append(urls, cluster.LocalEtcd) {
		var members []cluster.Member
		if members, err = d.etcd.Members(ctx, url); err == nil {
			last = d.isLast(members)
			return slices.DeleteFunc(members, d.isOwn), last, nil
		}
	}
	return nil, false, fmt.Errorf("no member of etcd answers: %w", err)
}

func (d *departure) isOwn(member cluster.Member) bool {
	name, _ := host.Live.ReadFile(d.node.Layout.Data("server/db/etcd/name"))
	return member.Node() == d.name || member.Name != "" && member.Name == strings.TrimSpace(string(name))
}

func (d *departure) isLast(members []cluster.Member) bool {
	return len(members) == 1 && d.isOwn(members[0])
}

// guardQuorum refuses if the members that stay could not go on by themselves.
func (d *departure) guardQuorum(ctx context.Context, others []cluster.Member) error {
	var down []string
	for _, member := range others {
		if d.etcd.QuorumRead(ctx, member.URL) != nil {
			down = append(down, cmp.Or(member.Node(), "one that is joining"))
		}
	}
	if len(down) > 0 && len(others)-len(down) <= len(others)/2 {
		return report.Failf(report.Blocked, "etcd would lose its quorum without %s, as %s does not answer", d.name, strings.Join(down, " and ")).
			Fixf("bring that back, or delete its Node")
	}
	return nil
}

// awaitRemoval waits until a member that has a quorum no longer lists this one.
func (d *departure) awaitRemoval(ctx context.Context, others []cluster.Member) error {
	if d.etcd == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, min(d.allowed.Timeout, 2*stepTimeout))
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		for _, witness := range others {
			members, err := d.etcd.Members(ctx, witness.URL)
			if err == nil && !slices.ContainsFunc(members, d.isOwn) && d.etcd.QuorumRead(ctx, witness.URL) == nil {
				d.out.Stepf("%s confirms that %s has left etcd", witness.Node(), d.name)
				return nil
			}
		}
	}
	return report.Failf(report.Blocked, "the Node %s is deleted, but no other server confirms that it has left etcd", d.name).
		Fixf("see the other servers' journals, and run again")
}
