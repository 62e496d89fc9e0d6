package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	yaml "go.yaml.in/yaml/v2" // YAML 1.1, as upstream reads it
)

// settings are the values of each flag, in the order given.
type settings map[string][]string

func (s settings) get(key string) string {
	if len(s[key]) == 0 {
		return ""
	}
	return s[key][len(s[key])-1]
}

func (s settings) is(key string) bool {
	on, _ := strconv.ParseBool(s.get(key))
	return on
}

// list also splits at commas.
func (s settings) list(key string, fallback ...string) []string {
	if s.get(key) == "" {
		return fallback
	}
	return strings.Split(strings.Join(s[key], ","), ",")
}

// loadSettings puts flags over files, and both over the environment.
func (n *node) loadSettings(args []string) {
	flags := parseFlags(args)
	prefix := strings.ToUpper(n.program) + "_"
	n.config = readConfig(cmp.Or(flags.get("config"), os.Getenv(prefix+"CONFIG_FILE"), n.etc("config.yaml")))
	if n.role != "etcd-snapshot" {
		n.rejectUnknown(flags)
	}
	for key, values := range flags {
		n.config[key] = append(n.config[key], values...)
	}
	for variable, key := range map[string]string{
		"URL": "server", "TOKEN": "token", "TOKEN_FILE": "token-file", "AGENT_TOKEN": "agent-token",
		"AGENT_TOKEN_FILE": "agent-token-file", "NODE_NAME": "node-name", "DATA_DIR": "data-dir",
		"KUBECONFIG_MODE": "write-kubeconfig-mode", "KUBECONFIG_OUTPUT": "write-kubeconfig",
		"CLUSTER_INIT": "cluster-init", "DATASTORE_ENDPOINT": "datastore-endpoint",
	} {
		if value := os.Getenv(prefix + variable); value != "" && n.config[key] == nil {
			n.config[key] = []string{value}
		}
	}
}

func parseFlags(args []string) settings {
	short := map[string]string{"c": "config", "d": "data-dir", "s": "server", "t": "token", "i": "node-ip", "o": "write-kubeconfig"}
	flags := settings{}
	for i := 0; i < len(args); i++ {
		key, value, joined := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
		if !joined {
			value = "true"
			if i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
				i++
				value = args[i]
			}
		}
		key = cmp.Or(short[key], key)
		flags[key] = append(flags[key], value)
	}
	return flags
}

func readConfig(path string) settings {
	config := settings{}
	dropIns := slices.Concat(must(filepath.Glob(path+".d/*.yaml")), must(filepath.Glob(path+".d/*.yml")))
	slices.Sort(dropIns)
	for _, file := range append([]string{path}, dropIns...) {
		if !exists(file) {
			continue
		}
		var items yaml.MapSlice
		check(yaml.Unmarshal(must(os.ReadFile(file)), &items))
		for _, item := range items {
			key, appends := strings.CutSuffix(fmt.Sprint(item.Key), "+")
			if !appends {
				delete(config, key)
			}
			values, isList := item.Value.([]any)
			if !isList && item.Value != nil {
				values = []any{item.Value}
			}
			for _, value := range values {
				config[key] = append(config[key], fmt.Sprint(value))
			}
		}
	}
	return config
}

func (n *node) rejectUnknown(flags settings) {
	known := regexp.MustCompile(`^(` + strings.Join(strings.Fields(
		knownKeys["node"]+knownKeys[n.role]+knownKeys[n.program]+knownKeys[n.program+" "+n.role]), "|") + `)$`)
	undefined := func(key string) {
		fmt.Fprintf(os.Stderr, "Incorrect Usage: flag provided but not defined: -%s\n", key)
		fatalf("flag provided but not defined: -%s", key)
	}
	for key := range flags {
		if !known.MatchString(key) {
			undefined(key)
		}
	}
	for key := range n.config {
		switch {
		case known.MatchString(key):
		case !n.isRKE2() && n.role == "agent":
			undefined(key)
		default:
			warnf("Unknown flag --%s found in config.yaml, skipping\n", key)
			delete(n.config, key)
		}
	}
}

// knownKeys are upstream's flags, as patterns, by who has them.
var knownKeys = map[string]string{
	"node": `
		config debug v vmodule log alsologtostderr data-dir server token token-file bind-address with-node-id
		node-(name|label|taint|ip|external-ip|internal-dns|external-dns) image-credential-provider-(bin-dir|config)
		container-runtime-endpoint default-runtime snapshotter private-registry disable-default-registry-endpoint
		nonroot-devices airgap-extra-registry resolv-conf (kubelet|kube-proxy)-arg protect-kernel-defaults selinux
		lb-server-port enable-pprof`,
	"server": `
		advertise-address tls-san(-security)? cluster-(cidr|dns|domain|reset|reset-restore-path)
		service-(cidr|node-port-range) agent-token(-file)? write-kubeconfig(-mode|-group|-name)?
		(kube-apiserver|etcd|kube-scheduler|kube-controller-manager|kube-cloud-controller-manager|helm-controller)-arg
		datastore-(endpoint|cafile|certfile|keyfile) etcd-(disable-snapshots|expose-metrics|s3)
		disable(-agent|-scheduler|-cloud-controller|-kube-proxy|-apiserver|-controller-manager|-etcd)?
		etcd-snapshot-(schedule-cron|reconcile-interval|retention|dir|name|compress)
		etcd-s3-(access-key|secret-key|session-token|bucket|bucket-lookup-type|config-secret|endpoint|endpoint-ca)
		etcd-s3-(folder|insecure|proxy|region|skip-ssl-verify|timeout|retention)
		embedded-registry supervisor-metrics system-default-registry egress-selector-mode secrets-encryption(-provider)?
		helm-job-image servicelb-namespace`,
	"rke2": `
		(kube-apiserver|kube-controller-manager|cloud-controller-manager|kube-proxy|kube-scheduler|etcd)-(image|extra-mount|extra-env)
		(pause|runtime)-image kubelet-path cloud-provider-(name|config) node-name-from-cloud-provider-metadata profile
		audit-policy-file pod-security-admission-config-file control-plane-(resource-requests|resource-limits|probe-configuration)`,
	"rke2 server": ` cni ingress-controller enable-servicelb prime`,
	"rke2 agent":  ` system-default-registry`,
	"k3s":         ` docker image-service-endpoint pause-image flannel-(iface|conf|cni-conf) vpn-auth(-file)? rootless prefer-bundled-bin`,
	"k3s server": `
		cluster-init (https-listen|supervisor|apiserver|advertise)-port apiserver-bind-address kine-tls
		flannel-(backend|ipv6-masq|external-ip) (kube-controller|kube-cloud-controller)-arg default-local-storage-path
		disable-(network-policy|helm-controller)`,
	"k3s agent": ` disable-apiserver-lb`,
}
