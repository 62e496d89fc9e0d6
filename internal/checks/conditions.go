package checks

import (
	"cmp"
	"maps"
	"slices"

	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/facts"
)

// Condition says when a check applies, to the program and to the reader.
type Condition struct {
	Text  string
	holds func(*Subject) bool
	// ofJoin marks a step of the join, which is tried again during the wait.
	ofJoin bool
}

var (
	anyHost     = Condition{Text: "any host", holds: func(*Subject) bool { return true }}
	unused      = Condition{Text: "a host that is not a node yet", holds: func(s *Subject) bool { _, inUse := s.Host.Node(); return !inUse }}
	halfRemoved = Condition{Text: "a host on which an uninstall has begun", holds: func(s *Subject) bool { return s.Host.Root.Exists(facts.Removals.Path()) }}
	// Through Rancher, the configuration and the release come later and from there.
	anyNode   = Condition{Text: "any node, unless Rancher joins it", holds: func(s *Subject) bool { return s.File.Rancher == nil }}
	hardened  = anyNode.and("a node with a profile or protect-kernel-defaults", func(s *Subject) bool { return s.Hardened() || s.setting("profile") != "" })
	upgrading = anyNode.and("a joined node that changes version", func(s *Subject) bool { return s.Upgrades })
	starting  = anyNode.and("a node that is about to start", func(s *Subject) bool { return s.Starts() })

	server     = anyNode.and("a server", (*Subject).isServer)
	newServer  = server.and("a server before its first start", func(s *Subject) bool { return !s.Before.Joined() })
	usedServer = server.and("a server that has run", func(s *Subject) bool { return s.Before.HasServed() })
	founder    = newServer.and("a server that would found a cluster", func(s *Subject) bool {
		founding := s.Unit().Running() && !s.Before.Settings.Has("server") // it would find itself
		return !s.joins() && s.setting("datastore-endpoint") == "" && !founding
	})

	joiner       = Condition{Text: "a node with `server`", ofJoin: true, holds: func(s *Subject) bool { return anyNode.holds(s) && s.joins() }}
	serverJoiner = joiner.and("a server with `server`", (*Subject).isServer)
	etcdJoiner   = joiner.and("a server that joins etcd", func(s *Subject) bool { return s.isServer() && s.setting("datastore-endpoint") == "" })
	agentJoiner  = joiner.and("an agent", func(s *Subject) bool { return !s.isServer() })
	rejoiner     = joiner.and("a node that has joined before", func(s *Subject) bool { return s.Before.Joined() })
)

func (c Condition) and(text string, also func(*Subject) bool) Condition {
	return Condition{Text: text, ofJoin: c.ofJoin, holds: func(s *Subject) bool { return c.holds(s) && also(s) }}
}

// What spares a node that is up.

func never(*Subject) bool { return false }

func sameSettings(s *Subject) bool {
	return maps.EqualFunc(s.Before.Settings, s.After.Settings, slices.Equal)
}

func sameFiles(s *Subject) bool { return len(s.Changes) == 0 }

func sameRelease(s *Subject) bool { return s.Release == nil || s.Release.Work.IsZero() }

func sameStart(s *Subject) bool { return !s.Starts() }

func same(keys ...string) func(*Subject) bool {
	return func(s *Subject) bool { return !slices.ContainsFunc(keys, s.changes) }
}

func (s *Subject) changes(key string) bool {
	return !config.Same(key, s.Before.Settings, s.After.Settings)
}

func (s *Subject) isUp() bool {
	node, _ := s.Host.Node()
	return node.Unit().Up() || s.Unit().Up()
}

func (s *Subject) isServer() bool { return s.Layout().Role == distro.Server }

func (s *Subject) joins() bool { return s.setting("server") != "" }

func (s *Subject) setting(key string) string { return s.After.Settings.String(key) }

func (s *Subject) settings(key string) []string { return s.After.Settings.List(key) }

func (s *Subject) enabled(key string) bool { return s.After.Settings.Bool(key) }

func (s *Subject) needs() distro.Needs { return s.Layout().Distro.Needs() }

// cni is the network plugin; "" where the node will learn it from its server or from Rancher.
func (s *Subject) cni() string {
	if !s.isServer() || s.File.Rancher != nil {
		return ""
	}
	plugins := slices.DeleteFunc(s.settings("cni"), func(name string) bool { return name == "multus" })
	if s.setting("flannel-backend") == "none" {
		return "none"
	}
	return cmp.Or(append(plugins, s.Layout().Distro.DefaultCNI)...)
}

// hasEtcd reports whether this node runs a member of the embedded etcd.
func (s *Subject) hasEtcd() bool {
	return s.isServer() && s.setting("datastore-endpoint") == "" && !s.enabled("disable-etcd") &&
		(!s.needs().SQLite || s.joins() || s.enabled("cluster-init"))
}
