package checks

import (
	"errors"
	"strings"
	"testing"

	"github.com/rkeboot/rkeboot/internal/cluster"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/report"
)

func TestVersionSkew(t *testing.T) {
	release := func(short string) distro.Version {
		if !strings.Contains(short, "+") {
			short += "+rke2r1"
		}
		version, _ := distro.ParseVersion(short) // zero for ""
		return version
	}
	agent, server := skew{role: distro.Agent, joined: true}, skew{role: distro.Server, joined: true}
	newAgent, newServer := skew{role: distro.Agent}, skew{role: distro.Server}
	inPlace, checking, blind := agent, agent, agent
	inPlace.inPlace, checking.checking, blind.Unread = true, true, errors.New("connection refused")

	for _, c := range []struct {
		name            string
		node            skew
		current, target string
		servers, agents string
		want            report.Status
		text            string
	}{
		{"first install", newServer, "", "1.34.3", "", "", report.Pass, ""},
		{"patch", server, "1.33.4", "1.33.5", "1.33.4", "", report.Pass, ""},
		{"later revision", server, "1.33.4", "1.33.4+rke2r2", "", "", report.Pass, ""},
		{"earlier revision", server, "1.33.4+rke2r2", "1.33.4", "", "", report.Fail, "downgrade"},
		{"earlier patch", agent, "1.33.5", "1.33.4", "1.33.5", "", report.Fail, "downgrade"},
		{"downgrade of an image", newAgent, "1.34.3", "1.33.4", "", "", report.Fail, "preflight.skip"},
		{"two minors", server, "1.32.9", "1.34.3", "", "", report.Fail, "go to v1.33 first"},
		{"joining agent a patch ahead", newAgent, "", "1.33.5", "1.33.4", "", report.Pass, ""},
		{"joining agent ahead of the lowest server", newAgent, "", "1.34.3", "1.34.3 1.33.4", "", report.Fail, "v1.33.4"},
		{"held agent a minor ahead", agent, "1.34.3", "1.34.3", "1.33.4", "", report.Fail, "hold-running"},
		{"that agent comes back", inPlace, "1.34.3", "1.33.4", "1.33.4", "", report.Pass, ""},
		{"but no further", inPlace, "1.34.3", "1.32.9", "1.33.4", "", report.Fail, "downgrade"},
		{"upgrading agent waits", agent, "1.33.4", "1.34.3", "1.33.4", "", report.Pass, "waits"},
		{"check says that it would", checking, "1.33.4", "1.34.3", "1.33.4", "", report.Warn, "would wait"},
		{"in place it cannot", inPlace, "1.33.4", "1.34.3", "1.33.4", "", report.Fail, "servers first"},
		{"agent far behind", agent, "1.30.1", "1.30.1", "1.34.3", "", report.Warn, "trails"},
		{"unreadable cluster", blind, "1.33.4", "1.33.5", "", "", report.Unknown, "connection refused"},
		{"server leaves a server behind", server, "1.33.4", "1.34.3", "1.33.4 1.32.9", "", report.Fail, "v1.32.9"},
		{"joining server far behind", newServer, "", "1.32.9", "1.34.3", "", report.Fail, "one minor"},
		{"server at the edge of the skew", server, "1.33.4", "1.34.3", "1.33.4", "1.31.1", report.Pass, ""},
		{"server leaves an agent behind", server, "1.33.4", "1.34.3", "1.33.4", "1.30.1", report.Fail, "v1.30.1"},
		{"joining server behind an agent", newServer, "", "1.33.4", "1.34.3", "1.34.3", report.Fail, "behind the agent"},
		{"a patch in a skewed cluster", server, "1.34.3", "1.34.4", "1.34.3", "1.30.1", report.Pass, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := c.node
			s.Current, s.target = release(c.current), release(c.target)
			for role, versions := range map[distro.Role]string{distro.Server: c.servers, distro.Agent: c.agents} {
				for version := range strings.FieldsSeq(versions) {
					s.Nodes = append(s.Nodes, cluster.Node{Name: "other", Role: role, Version: release(version)})
				}
			}
			if got := s.judge(); got.Status != c.want || !strings.Contains(got.Observed+got.Fix, c.text) {
				t.Errorf("got %+v, want %s with %q", got, c.want, c.text)
			}
		})
	}
}
