package main

import (
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
)

// startAgent does what every node does, servers too, and returns once its Node is registered.
func (n *node) startAgent(via *supervisorClient) {
	var cni []string
	retry("info", "Waiting to retrieve agent configuration; server is not ready: %v", func() error {
		if err := n.fetchCredentials(via); err != nil {
			return err
		}
		return via.get("standin-cni", &cni)
	})
	n.startContainerd()
	k := &kubelet{node: n, api: n.apiAs("kubelet"), notReady: n.networkFault(cni)}
	k.start()
	retry("info", "Failed to set annotations and labels on node "+n.name+": %v", n.describeNode)
	infof("Annotations and labels have been set successfully on node: %s", n.name)
}

func (n *node) agentPair(name string) keyPair { return keyPair(n.data("agent/" + name)) }

func (n *node) apiAs(user string) *api {
	return newAPI(n.apiURL(), n.agentPair("server-ca"), n.agentPair("client-"+user))
}

func (n *node) fetchCredentials(via *supervisorClient) error {
	var cluster clusterConfig
	if err := via.get("config", &cluster); hasStatus(err, http.StatusUnauthorized) {
		return errors.New("failed to retrieve configuration from server: not authorized")
	} else if err != nil {
		return fmt.Errorf("failed to retrieve configuration from server: %w", err)
	}
	if n.config.get("system-default-registry") == "" {
		n.config["system-default-registry"] = []string{cluster.SystemDefaultRegistry}
	}
	write(n.agentPair("server-ca").crt(), via.ca, 0o600)

	const passwordFile = "/etc/rancher/node/password"
	header := http.Header{}
	header.Set(n.program+"-Node-Name", n.name)
	header.Set(n.program+"-Node-Password", keptRandom(passwordFile, 32))
	for _, name := range []string{"serving-kubelet", "client-kubelet", "client-kube-proxy", "client-" + n.program + "-controller"} {
		pair := n.agentPair(name)
		// The old pair stays usable until the new one is whole.
		next := keyPair(string(pair) + "-next")
		request := must(x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, next.newKey()))
		signed, err := via.call(name+".crt", request, header)
		if hasStatus(err, http.StatusForbidden) {
			return fmt.Errorf("%s: Node password rejected, duplicate hostname or contents of '%s' may not match server "+
				"node-passwd entry, try enabling a unique node name with the --with-node-id flag", pair.crt(), passwordFile)
		} else if err != nil {
			return fmt.Errorf("%s: %w", pair.crt(), err)
		}
		check(os.Rename(next.key(), pair.key()))
		write(pair.crt(), signed, 0o600)
		if user, isClient := strings.CutPrefix(name, "client-"); isClient {
			write(n.data("agent/"+strings.ReplaceAll(user, "-", "")+".kubeconfig"),
				kubeconfig(n.apiURL(), n.agentPair("server-ca"), pair, byPath), 0o600)
		}
	}
	return nil
}

// describeNode sets what the kubelet may not: a server's roles. Labels are applied again, never removed.
func (n *node) describeNode() error {
	labels := n.labels()
	annotations := map[string]string{n.program + ".io/hostname": n.name, n.program + ".io/internal-ip": n.ip}
	if n.role == "server" {
		labels[controlPlaneLabel] = "true"
	}
	if member := text(n.data("server/db/etcd/name")); exists(n.data(etcdLog)) {
		labels[etcdLabel] = "true"
		annotations["etcd."+n.program+".cattle.io/node-name"] = member
		annotations["etcd."+n.program+".cattle.io/node-address"] = n.ip
	}
	return n.apiAs(n.program+"-controller").do(http.MethodPatch, nodesPath+"/"+n.name,
		object{"metadata": object{"labels": labels, "annotations": annotations}}, nil)
}
