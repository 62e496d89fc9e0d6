package checks

// Table holds every check. A new one needs its function and its row here.
var Table = []Check{
	{ID: "cilium-leftovers", Summary: "No BPF program, pin, device or mount of an earlier Cilium remains", Stage: BeforeNetwork, When: unused, judge: ciliumLeftovers},
	{ID: "unfinished-uninstall", Summary: "No uninstall was left half done", When: halfRemoved, spares: never, judge: unfinishedUninstall},

	// The host.
	{ID: "systemd", Summary: "systemd runs the host", When: anyHost, judge: systemd},
	{ID: "size", Summary: "CPUs and memory reach upstream's minimum", When: anyHost, judge: size},
	{ID: "swap", Summary: "Swap is off, or the kubelet tolerates it", When: anyHost, spares: same("kubelet-arg"), judge: swap},
	{ID: "clock", Summary: "The clock is set, and something keeps it right", When: anyHost, judge: clock},
	{ID: "node-name", Summary: "The name is valid, and not an image's default", When: anyHost, judge: nodeName},
	{ID: "kernel-modules", Summary: "The kernel has or can load what the runtime and the network plugin need", When: anyHost, judge: kernelModules},
	{ID: "sysctls", Summary: "Forwarding and inotify limits are set, or prepare-host will set them", When: anyHost, judge: sysctls},
	{ID: "profile", Summary: "The etcd user and the kubelet's sysctls are there, or prepare-host can add them", When: hardened, spares: same("profile", "protect-kernel-defaults"), judge: profile},
	{ID: "mounts", Summary: "Programs and data go to mounted, writable file systems that can run programs", When: anyHost, judge: mounts},
	{ID: "selinux", Summary: "An enforcing host has upstream's policy", When: anyHost, judge: selinux},
	{ID: "apparmor", Summary: "A host with AppArmor has apparmor_parser", When: anyHost, judge: apparmor},
	{ID: "fapolicyd", Summary: "fapolicyd allows the programs in the data directory", When: anyHost, judge: fapolicyd},

	// Its network.
	{ID: "default-route", Summary: "There is a default route, with an address to take from it", When: anyHost, spares: sameSettings, judge: defaultRoute},
	{ID: "node-ip", Summary: "The addresses and the interface that the file names exist", When: anyHost, spares: same("node-ip", "bind-address", "flannel-iface"), judge: nodeIP},
	{ID: "cidr", Summary: "Pod and service ranges stay clear of the host's addresses, routes and name servers", When: newServer, judge: ownRanges},
	{ID: "ports", Summary: "No other program holds a port of this role", When: anyHost, judge: ports},
	{ID: "dns", Summary: "The host has a name server that pods can use", When: anyHost, judge: nameServers},
	{ID: "mtu", Summary: "The overlay's packets fit the interface", When: anyHost, judge: mtu},
	{ID: "proxy", Summary: "The unit reaches its server and its peers without the proxy", When: anyNode, spares: sameFiles, judge: proxy},
	{ID: "network-manager", Summary: "NetworkManager leaves the network plugin's interfaces alone", When: anyHost, judge: networkManager},
	{ID: "firewall", Summary: "Neither firewalld nor ufw filters pod traffic", When: anyHost, judge: firewall},
	{ID: "iptables", Summary: "The host's iptables is not one that piles up rules", When: anyHost, judge: iptables},

	// The configuration, with all that the host adds to the file.
	{ID: "token", Summary: "A node that joins has a server, and a token of the right form for its role", When: anyNode, spares: sameFiles, judge: tokenForm},
	{ID: "files", Summary: "The files that settings and registries name exist", When: anyNode, spares: sameFiles, judge: namedFiles},
	{ID: "registries-file", Summary: "A registries.yaml on the host can be read, and has that name", When: anyNode, spares: sameFiles, judge: registriesFile},
	{ID: "never-ready", Summary: "Whatever the settings switch off has a replacement in the manifests", When: server, spares: sameSettings, judge: neverReady},
	{ID: "stale-state", Summary: "The datastore on this host belongs to this token", When: usedServer, spares: sameFiles, judge: staleState},
	{ID: "etcd-address", Summary: "The server has the address under which etcd knows it", When: usedServer, spares: sameSettings, judge: etcdAddress},
	{ID: "split-cluster", Summary: "The token is not that of a cluster that exists, at a tls-san address or by its CA hash", When: founder, judge: splitCluster},

	// The join, step by step.
	{ID: "join-dns", Summary: "The server's name resolves", When: joiner, judge: joinDNS},
	{ID: "join-tcp", Summary: "Its port accepts a connection", When: joiner, After: "join-dns", judge: joinTCP},
	{ID: "join-tls", Summary: "A supervisor answers there, not the Kubernetes API or a web server", When: joiner, After: "join-tcp", judge: joinTLS},
	{ID: "join-ca", Summary: "Its CA is the one that the token names", When: joiner, After: "join-tls", judge: joinCA},
	{ID: "join-cluster", Summary: "Its cluster is the one that this node belongs to", When: rejoiner, After: "join-ca", judge: joinCluster},
	{ID: "join-clock", Summary: "The two clocks agree, and the certificates are valid by both", When: joiner, After: "join-ca", judge: joinClock},
	{ID: "join-certificate", Summary: "Its certificate comes from that CA and covers the address", When: joiner, After: "join-clock", judge: joinCertificate},
	{ID: "join-token", Summary: "It accepts the token", When: joiner, After: "join-certificate", judge: joinToken},
	{ID: "join-api", Summary: "The Kubernetes API's port accepts a connection", When: joiner, After: "join-token", judge: joinAPI},
	{ID: "join-settings", Summary: "The settings that all servers must share are the cluster's", When: serverJoiner, After: "join-token", judge: joinSettings},
	{ID: "join-etcd", Summary: "The cluster has etcd, its ports are open, and no member has this name", When: etcdJoiner, After: "join-token", judge: joinEtcd},
	{ID: "join-cidr", Summary: "The cluster's ranges stay clear of this host's network", When: agentJoiner, After: "join-token", judge: clusterRanges},
	{ID: "agent-token", Summary: "The token is not the servers' own", When: agentJoiner, After: "join-token", judge: agentToken},

	// What depends on the release.
	{ID: "version-skew", Summary: "The release is no downgrade, skips no minor, and fits the cluster's versions", Stage: WithRelease, When: anyNode, spares: never, judge: versionSkew},
	{ID: "default-registry", Summary: "system-default-registry does not change together with the version", Stage: WithRelease, When: upgrading, spares: never, judge: defaultRegistry},
	{ID: "rollback-space", Summary: "The disks hold the old release beside the new one", Stage: WithRelease, When: upgrading, spares: never, judge: rollbackSpace},
	{ID: "cgroup", Summary: "The cgroup version and controllers suit this Kubernetes", Stage: WithRelease, When: anyHost, spares: sameStart, judge: cgroup},
	{ID: "nm-cloud-setup", Summary: "nm-cloud-setup is not enabled", Stage: WithRelease, When: anyHost, judge: cloudSetup},
	{ID: "disk", Summary: "The data directory's file system has room", Stage: WithRelease, When: anyHost, spares: sameRelease, judge: diskSpace},
	{ID: "fsync", Summary: "That disk is fast enough for the datastore", Stage: WithRelease, When: newServer, judge: syncSpeed},
	{ID: "image-archives", Summary: "Archives that no checksum covers can be imported, and fit this release and CPU", Stage: WithRelease, When: starting, spares: sameRelease, judge: imageArchives},
	{ID: "image-sets", Summary: "Each selected component has its images, or a registry to pull from", Stage: WithRelease, When: starting, spares: sameStart, judge: imageSets},
	{ID: "registry", Summary: "The registry that containerd will ask has this release's images", Stage: WithRelease, When: pullingServer, spares: never, judge: registryImages},
	{ID: "agent-registry", Summary: "So does an agent's, under its server's system-default-registry", Stage: WithRelease, When: pullingAgent, After: "join-token", spares: never, judge: registryImages},
}
