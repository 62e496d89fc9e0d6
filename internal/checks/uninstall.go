package checks

import (
	"context"

	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/report"
)

var halfRemoved = Condition{Text: "a host on which an uninstall has begun", holds: func(s *Subject) bool { return s.Host.Root.Exists(facts.Removals.Path()) }}

// unfinishedUninstall keeps a node from starting on half its data, and a later
// uninstall from believing that the node has left its cluster already.
func unfinishedUninstall(_ context.Context, s *Subject) report.Finding {
	const fix = "run `rkeboot uninstall` again to finish it"
	removal, err := facts.Removals.Load(s.Host.Root)
	if err != nil {
		return unknown(err)
	} else if removal.Left {
		return failf("an uninstall has deleted part of this node").Fixf(fix)
	}
	return warnf("an uninstall stopped while leaving the cluster, so the Node may be cordoned or deleted").Fixf(fix)
}
