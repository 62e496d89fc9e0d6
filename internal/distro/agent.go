package distro

// Rancher's system agent, which installs RKE2 or K3s on the machines of a
// custom cluster.
const (
	SystemAgent          = "rancher-system-agent"
	SystemAgentUnit      = SystemAgent + ".service"
	SystemAgentUnitFile  = AdminUnitDir + "/" + SystemAgentUnit
	SystemAgentEnvFile   = AdminUnitDir + "/" + SystemAgent + ".env"
	SystemAgentConfigDir = "/etc/rancher/agent"
	SystemAgentDataDir   = "/var/lib/rancher/agent"

	// SystemAgentID names the machine to Rancher.
	SystemAgentID = SystemAgentConfigDir + "/cattle-id"
	// SystemAgentConnection is Rancher's reply to the registration.
	SystemAgentConnection = SystemAgentDataDir + "/rancher2_connection_info.json"

	// The agent and whoever restarts it tell each other so through these files.
	SystemAgentInterlockDir   = SystemAgentDataDir + "/interlock"
	SystemAgentBusy           = SystemAgentInterlockDir + "/applyinator-active"
	SystemAgentRestartPending = SystemAgentInterlockDir + "/restart-pending"

	// SystemAgentFallbackPrefix replaces [DefaultPrefix] where that will not do.
	SystemAgentFallbackPrefix = "/opt/" + SystemAgent
)

// SystemAgentProgram is the path of the agent under a prefix.
func SystemAgentProgram(prefix string) string { return prefix + "/bin/" + SystemAgent }

// SystemAgentPaths lists every file and directory of the agent, whether
// rkeboot or Rancher's own installer put it there.
func SystemAgentPaths() []string {
	return []string{
		SystemAgentUnitFile,
		SystemAgentEnvFile,
		SystemAgentProgram(DefaultPrefix),
		SystemAgentProgram(DefaultPrefix) + "-uninstall.sh",
		SystemAgentFallbackPrefix,
		SystemAgentConfigDir,
		SystemAgentDataDir,
	}
}
