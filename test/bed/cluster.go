//go:build linux

package bed

import (
	"os/exec"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/rkeboot/rkeboot/test/standin/wire"
)

// NewCluster makes a network on which each stand-in server runs a real etcd member, kube-apiserver
// and kube-controller-manager, and each node runs the pods that are bound to it.
func NewCluster(t T, defaults ...Option) *Network {
	t.Helper()
	for _, program := range []string{"etcd", "etcdctl", "kube-apiserver", "kube-controller-manager"} {
		defaults = append(defaults, Bind(Tool(t, program), wire.KubernetesDir+"/"+program))
	}
	return NewNetwork(t, defaults...)
}

// Tool returns the path of a program that scripts/setup.sh provides.
func Tool(t T, name string) string {
	t.Helper()
	for _, candidate := range []string{name, cacheDir + "/tools/bin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	t.Fatalf("%s is missing: run `make test`, or scripts/setup.sh", name)
	return ""
}

// AdminConfig returns the admin credential of a server, for reaching that server from the test.
func (m *Machine) AdminConfig() *rest.Config {
	m.t.Helper()
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(m.Shell("cd /etc/rancher; cat rke2/rke2.yaml || cat k3s/k3s.yaml")))
	check(m.t, err)
	config.Host, config.Dial, config.QPS = "https://"+m.IP+":6443", m.network.DialContext, -1
	return config
}

// AuditLog returns what a server's API has been asked, one JSON event a line, with the bodies of writes.
func (m *Machine) AuditLog() string {
	m.t.Helper()
	return m.Shell("cat /var/lib/rancher/*/server/logs/audit.log")
}
