package facts

import (
	"time"

	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/host"
)

// States is where rkeboot keeps what it knows of this node.
var States = host.Record[State]{Name: "state.json", Format: 1}

// State is what earlier runs left for this one.
type State struct {
	// Kept is the file that was applied last.
	Kept config.Document `json:"kept"`
	// Seen has the digest that each discoverable source had when it last
	// counted, so that old user-data never undoes later work.
	Seen map[string]string `json:"seen,omitempty"`

	// Unit is the one that rkeboot enabled.
	Unit string `json:"unit"`
	// Identity has the settings that cannot change once the node has run.
	Identity config.Settings `json:"identity,omitempty"`
	// DataMount is the mount point that held the data directory, if not /.
	DataMount string `json:"dataMount,omitempty"`

	// Owned has the digest of all that rkeboot wrote: a file under its path,
	// a setting or variable under PATH#NAME.
	Owned map[string]string `json:"owned,omitempty"`
	// Replaced has what was owned before, until the new files are all in place.
	Replaced map[string]string `json:"replaced,omitempty"`

	// Start is what the unit was started with.
	Start Start `json:"start"`
}

// Owns reports whether rkeboot wrote this very content.
func (s State) Owns(name, digest string) bool {
	return s.Owned[name] == digest || s.Replaced[name] == digest
}

// Start is everything that a unit reads only when it starts.
type Start struct {
	Invocation string `json:"invocation,omitempty"`
	// Settings is the digest of the effective settings, whichever files hold them.
	Settings string `json:"settings,omitempty"`
	// Join is the digest of the server and the token.
	Join   string           `json:"join,omitempty"`
	Inputs map[string]Input `json:"inputs,omitempty"`
}

// Input is one file of a start. An empty digest means that the start saw
// other content, which nobody recorded.
type Input struct {
	host.Fingerprint
	Changed time.Time `json:"changed"`
	// OnlySettings marks a file that matters only through [Start.Settings].
	OnlySettings bool `json:"onlySettings,omitempty"`
}
