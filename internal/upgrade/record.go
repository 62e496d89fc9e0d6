// Package upgrade takes a joined node out of service and back, in one
// transaction that survives a crash at any point.
package upgrade

import (
	"context"
	"fmt"
	"os"

	"github.com/rkeboot/rkeboot/internal/cluster"
	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/plan"
)

// Records is where the open transaction is kept.
var Records = host.Record[Record]{Name: "transaction.json", Format: 1}

// Phase is how far a transaction has come, and so what a later run must do.
type Phase string

// The phases. A record without one means that no transaction is open.
const (
	Preparing   Phase = "preparing"    // no file has changed: undo
	Swapping    Phase = "swapping"     // files are being renamed: finish
	Restarting  Phase = "restarting"   // the new files are in place: finish
	RollingBack Phase = "rolling back" // finish that
	Stranded    Phase = "stranded"     // the node did not come back: let the user mend it
)

// Record is a transaction as it is stored. Each change to it is stored before
// the action that it tells of.
type Record struct {
	Phase Phase           `json:"phase"`
	File  config.Document `json:"file"`
	// From equals To in a restart for changed configuration.
	From distro.Version `json:"from"`
	To   distro.Version `json:"to"`

	// The node before the transaction.
	Node       string `json:"node"`
	HasKubelet bool   `json:"hasKubelet,omitempty"` // and its Node could be read
	WasReady   bool   `json:"wasReady,omitempty"`
	WasHealthy bool   `json:"wasHealthy,omitempty"` // on the very files that the swap replaces
	Invocation string `json:"invocation,omitempty"`

	Kubeconfig string   `json:"kubeconfig,omitempty"`
	Servers    []string `json:"servers,omitempty"` // addresses, for when this node's way to the API is down

	// What the transaction has done, or is about to.
	Turn     bool      `json:"turn,omitempty"`
	Cordon   bool      `json:"cordon,omitempty"`
	Snapshot string    `json:"snapshot,omitempty"` // the rollout's first
	Previous Previous  `json:"previous,omitempty"`
	Redo     host.Redo `json:"redo,omitempty"`
	Failure  string    `json:"failure,omitempty"` // why it rolls back
}

// ChangesVersion tells an upgrade from a restart.
func (r Record) ChangesVersion() bool { return r.From != r.To }

func (r Record) purpose() string {
	if r.ChangesVersion() {
		return "upgrade to " + r.To.String()
	}
	return "restart"
}

func forget(root host.Root) error {
	return host.IgnoreAbsent(os.Remove(root.Path(Records.Path())))
}

// Status says what of an upgrade still bears on this node: an open
// transaction, a cordon, a turn. It is empty if nothing does.
func Status(ctx context.Context, p *plan.Plan) ([]string, error) {
	record, err := Records.Load(p.Host.Root)
	if err != nil {
		return nil, err
	}
	var lines []string
	if record.Phase != "" {
		lines = append(lines, fmt.Sprintf("the %s is open (%s); the next run finishes or undoes it", record.purpose(), record.Phase))
	}
	if record.Cordon {
		lines = append(lines, "rkeboot cordoned "+record.Node+" and will uncordon it")
	}
	turn, err := ownTurn(ctx, p, record.Kubeconfig)
	switch {
	case turn != nil && turn.Failure != "":
		lines = append(lines, fmt.Sprintf("%s keeps the turn of its failed %s (%s), which stops the others; `rkeboot upgrade --release %[1]s` frees it", turn.Node, turn.Purpose, turn.Failure))
	case turn != nil:
		lines = append(lines, fmt.Sprintf("%s holds a turn for its %s", turn.Node, turn.Purpose))
	case err != nil && record.Turn:
		lines = append(lines, record.Node+" may hold a turn; the cluster could not be asked")
	}
	return lines, nil
}

func ownTurn(ctx context.Context, p *plan.Plan, kubeconfig string) (*cluster.Turn, error) {
	ctx, cancel := context.WithTimeout(ctx, briefly)
	defer cancel()
	api, err := Connect(p.Before.Layout, kubeconfig, nil)
	if err != nil {
		return nil, err
	}
	return api.TurnOf(ctx, p.Before.ClusterName(p.Host.Hostname))
}
