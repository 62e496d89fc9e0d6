package checks

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strconv"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/report"
)

const (
	loopback     = "127.0.0.1"
	balancerPort = 6444
	kubeletPort  = 10250
)

// port is one that the node will listen on.
type port struct {
	number  int
	address string // "" for all
	purpose string
	inPod   bool // so it stays taken while the unit is stopped
}

func ports(_ context.Context, s *Subject) report.Finding {
	node, inUse := s.Host.Node()
	if node.Unit().Running() {
		return passf("%s holds them", node.Unit().Name)
	}
	listeners, err := s.Host.Listeners()
	if err != nil {
		return unknown(err)
	}
	for _, p := range s.ports() {
		if i := slices.IndexFunc(listeners, p.takenBy); i >= 0 && (!p.inPod || !inUse) {
			return failf("%s listens on TCP %d, the port of the %s", s.Host.Owner(listeners[i]), p.number, p.purpose).
				Fixf("stop it; if it is left from an earlier node, run `rkeboot uninstall`")
		}
	}
	return passf("all are free")
}

func (p port) takenBy(l facts.Listener) bool {
	own := net.ParseIP(p.address)
	return l.Port == p.number && (own == nil || own.IsUnspecified() || l.IP.IsUnspecified() || l.IP.Equal(own))
}

func (s *Subject) ports() (ports []port) {
	add := func(wanted bool, p port) {
		if wanted {
			ports = append(ports, p)
		}
	}
	pods, bind := s.needs().StaticPods, s.setting("bind-address")
	runs := func(component string) bool { return s.isServer() && !s.enabled("disable-"+component) }
	argument := func(key, flag string, fallback int) int {
		return portOr(s.After.Settings.Argument(key, flag), fallback)
	}
	balancer := portOr(s.setting("lb-server-port"), balancerPort)
	address, _ := s.nodeAddress()

	add(!s.enabled("disable-agent"), port{argument("kubelet-arg", "port", kubeletPort), bind, "kubelet", false})
	add(!s.isServer(), port{balancer, loopback, "agent's balancer", false})
	add(!s.isServer() && pods, port{balancer - 1, loopback, "agent's API balancer", false})
	add(runs("apiserver"), port{s.apiPort(), bind, "Kubernetes API", pods})
	add(s.isServer(), port{s.supervisorPort(), bind, "supervisor", false})
	add(runs("apiserver") && !pods, port{portOr(s.setting("apiserver-port"), s.apiPort()+1), loopback, "API server", false})
	add(runs("controller-manager"), port{argument("kube-controller-manager-arg", "secure-port", 10257), loopback, "controller manager", pods})
	add(runs("scheduler"), port{argument("kube-scheduler-arg", "secure-port", 10259), loopback, "scheduler", pods})
	for _, number := range []int{2379, 2380, 2381} {
		add(s.hasEtcd(), port{number, loopback, "etcd member", pods})
		add(s.hasEtcd() && number != 2381, port{number, address, "etcd member", pods})
	}
	return ports
}

func (s *Subject) apiPort() int { return APIPort(s.After) }

func (s *Subject) supervisorPort() int { return SupervisorPort(s.After) }

// APIPort is where a server offers the Kubernetes API.
func APIPort(setup facts.Setup) int {
	return portOr(setup.Settings.String("https-listen-port"), distro.APIPort)
}

// SupervisorPort is where a server admits nodes.
func SupervisorPort(setup facts.Setup) int {
	return portOr(cmp.Or(setup.Settings.String("supervisor-port"), setup.Settings.String("https-listen-port")), setup.Layout.Distro.SupervisorPort)
}

func portOr(text string, fallback int) int {
	number, _ := strconv.Atoi(text)
	return cmp.Or(number, fallback)
}

func hostPort(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }
