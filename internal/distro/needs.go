package distro

// Size is what a node of some role should have.
type Size struct {
	CPUs   int
	Memory uint64
}

// Needs is what a distribution asks of its host.
type Needs struct {
	Sizes map[Role]Size // upstream's minimum
	// A new node fills Disk with its own images, and has room for work with Roomy.
	Disk, Roomy uint64
	// StaticPods says that the control plane runs in pods, so that its ports
	// stay taken while the unit is stopped, and that agents proxy the API port.
	StaticPods bool
	// SQLite says that a first server has no etcd unless cluster-init is set.
	SQLite bool
	// ServiceLB says that the load balancer runs unless it is disabled.
	ServiceLB bool
}

// Needs returns what d asks of its host.
func (d *Distro) Needs() Needs { return needs[d] }

const gib = 1 << 30

var needs = map[*Distro]Needs{
	RKE2: {Sizes: map[Role]Size{Server: {2, 4 * gib}, Agent: {2, 4 * gib}}, Disk: 8 * gib, Roomy: 10 * gib, StaticPods: true},
	K3s:  {Sizes: map[Role]Size{Server: {2, 2 * gib}, Agent: {1, gib / 2}}, Disk: 2 * gib, Roomy: 4 * gib, SQLite: true, ServiceLB: true},
}

// cloudSetupDropped is the first patch of each minor whose RKE2 unit has no test for nm-cloud-setup.
var cloudSetupDropped = map[int]int{32: 11, 33: 7, 34: 3}

// RefusesCloudSetup reports whether the release brings a unit that fails while nm-cloud-setup is enabled.
func (v Version) RefusesCloudSetup() bool {
	return v.Distro == RKE2 && (v.Minor < 32 || v.Patch < cloudSetupDropped[v.Minor])
}
