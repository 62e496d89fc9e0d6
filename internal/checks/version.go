package checks

import (
	"cmp"
	"context"
	"fmt"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/report"
)

// kubeletSkew is how many minors Kubernetes lets a kubelet trail the API server.
const kubeletSkew = 3

func versionSkew(_ context.Context, s *Subject) report.Finding {
	return skew{
		Versions: s.Versions, target: s.Release.Version, role: s.Layout().Role,
		joined: s.Before.Joined(), inPlace: s.File.Upgrade.InPlace, checking: s.mode == Checking,
	}.judge()
}

// skew is all that the rules on versions look at.
type skew struct {
	facts.Versions
	target                    distro.Version
	role                      distro.Role
	joined, inPlace, checking bool
}

// judge returns the first rule's objection, if any has one.
func (s skew) judge() report.Finding {
	inCluster := s.asAgent
	if s.role == distro.Server {
		inCluster = s.asServer
	}
	fits := passf("%s", s.target)
	if servers := s.ControlPlane(); !servers.IsZero() {
		fits = passf("%s fits a control plane at %s", s.target, servers)
	} else if s.Unread != nil {
		fits = unknown(fmt.Errorf("cannot read the cluster's versions: %w", s.Unread))
	}
	return cmp.Or(s.asStep(), inCluster(), fits)
}

func (s skew) asStep() report.Finding {
	servers := s.ControlPlane()
	comesBack := s.role == distro.Agent && !servers.IsZero() && s.Current.Minor > servers.Minor && s.target.Minor == servers.Minor
	var refusal report.Finding
	switch {
	case s.Current.IsZero(), comesBack:
	case s.target.Compare(s.Current) < 0:
		refusal = failf("%s would be a downgrade from %s", s.target, s.Current).Fixf("set version to %s or later, or set hold-running", s.Current)
	case s.target.Major != s.Current.Major || s.target.Minor > s.Current.Minor+1:
		refusal = failf("%s would skip a minor from %s", s.target, s.Current).Fixf("go to v%d.%d first", s.Current.Major, s.Current.Minor+1)
	}
	if refusal.Fix != "" && !s.joined {
		refusal.Fix += "; as this host has joined no cluster, it is also safe to put version-skew in preflight.skip"
	}
	return refusal
}

func (s skew) asAgent() report.Finding {
	lowest, highest := s.Span(distro.Server)
	switch waits := s.joined && !s.inPlace && s.target != s.Current; {
	case lowest.Version.IsZero():
	case highest.Version.Minor-s.target.Minor > kubeletSkew:
		return warnf("%s trails %s (%s) by more than %d minors", s.target, highest.Name, highest.Version, kubeletSkew).Fixf("upgrade this agent, a minor at a time")
	case s.target.Minor <= lowest.Version.Minor:
	case !waits:
		return failf("an agent at %s would be a minor ahead of %s (%s)", s.target, lowest.Name, lowest.Version).
			Fixf("upgrade the servers first, or set version to %s without hold-running", lowest.Version)
	case s.checking:
		return warnf("the upgrade to %s would wait for %s (%s)", s.target, lowest.Name, lowest.Version).Fixf("upgrade the servers first, or at the same time")
	default:
		return passf("the upgrade to %s waits for the servers", s.target)
	}
	return report.Finding{}
}

// asServer lets a member stay as it is, however the cluster around it stands.
func (s skew) asServer() report.Finding {
	if s.joined && s.target.Minor == s.Current.Minor {
		return report.Finding{}
	}
	for _, node := range s.Nodes {
		ahead := s.target.Minor - node.Version.Minor
		switch {
		case node.Version.IsZero():
		case node.Role == distro.Server && (ahead > 1 || ahead < -1):
			return failf("a server at %s would be more than one minor from the server %s (%s)", s.target, node.Name, node.Version).
				Fixf("bring all servers to one minor first")
		case node.Role == distro.Agent && ahead > kubeletSkew:
			return failf("a server at %s would be more than %d minors ahead of %s (%s)", s.target, kubeletSkew, node.Name, node.Version).
				Fixf("upgrade that agent first")
		case node.Role == distro.Agent && ahead < 0 && !s.joined:
			return failf("a server at %s would be a minor behind the agent %s (%s)", s.target, node.Name, node.Version).
				Fixf("set version to %s or later", node.Version)
		}
	}
	return report.Finding{}
}
