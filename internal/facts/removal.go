package facts

import "github.com/rkeboot/rkeboot/internal/host"

// Removals exists from the first change of an uninstall to its last.
var Removals = host.Record[Removal]{Name: "uninstall.json", Format: 1}

// Removal is what an uninstall must still know once it has deleted the files
// that told it.
type Removal struct {
	// Peers are the addresses of the other servers.
	Peers []string `json:"peers,omitempty"`
	// Cordoned says that the cordon is the uninstall's own.
	Cordoned bool `json:"cordoned,omitempty"`
	// Left says that nothing remains to be done in the cluster.
	Left bool `json:"left,omitempty"`
	// NameFree says that no cluster knows this node's password any more.
	NameFree bool `json:"nameFree,omitempty"`
	// Footprints are by the distribution's name.
	Footprints map[string]Footprint `json:"footprints,omitempty"`
}

// Footprint is where a distribution's files are.
type Footprint struct {
	Prefix      string `json:"prefix"`
	RPM         bool   `json:"rpm,omitempty"`
	Ran         bool   `json:"ran,omitempty"`
	DataDir     string `json:"dataDir"`
	KubeletDir  string `json:"kubeletDir"`
	SnapshotDir string `json:"snapshotDir"`
	// SavedDir gets the snapshots and the token; "" if nothing needs the token.
	SavedDir string `json:"savedDir,omitempty"`
}
