package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"
)

// balancer forwards an agent's loopback ports to the first server that answers.
type balancer struct {
	file  string
	mutex sync.Mutex
	state balancerState
}

type balancerState struct {
	ServerURL       string
	ServerAddresses []string // of the API servers
}

func (n *node) startBalancer(server string) *balancer {
	b := &balancer{file: n.data("agent/etc/" + n.program + "-agent-load-balancer.json")}
	if saved, err := os.ReadFile(b.file); err != nil || json.Unmarshal(saved, &b.state) != nil || b.state.ServerURL != server {
		b.state = balancerState{ServerURL: server}
	}
	configured := must(url.Parse(server))
	if configured.Scheme != "https" {
		fatalf("only https:// URLs are supported, invalid scheme: %s", server)
	}
	port := must(strconv.Atoi(cmp.Or(n.config.get("lb-server-port"), "6444")))
	infof("Running load balancer %s-agent-load-balancer 127.0.0.1:%d -> [] [default: %s]", n.program, port, configured.Host)
	go b.forward(listen(fmt.Sprint("127.0.0.1:", port)), configured.Hostname(), cmp.Or(configured.Port(), "443"))
	if n.isRKE2() {
		go b.forward(listen(fmt.Sprint("127.0.0.1:", port-1)), configured.Hostname(), "6443")
	}
	return b
}

// apiURL is where this node's kubelet finds the API.
func (n *node) apiURL() string {
	if n.role == "server" {
		return "https://127.0.0.1:6443"
	}
	port := must(strconv.Atoi(cmp.Or(n.config.get("lb-server-port"), "6444")))
	if n.isRKE2() {
		port--
	}
	return fmt.Sprint("https://127.0.0.1:", port)
}

// follow keeps the list of servers current.
func (b *balancer) follow(via *supervisorClient) {
	for ; ; time.Sleep(2 * time.Second) {
		var addresses []string
		if via.get("apiservers", &addresses) != nil {
			continue
		}
		b.mutex.Lock()
		if !slices.Equal(addresses, b.state.ServerAddresses) {
			b.state.ServerAddresses = addresses
			write(b.file, must(json.Marshal(b.state)), 0o644)
		}
		b.mutex.Unlock()
	}
}

func (b *balancer) forward(listener net.Listener, configuredHost, port string) {
	for {
		client := must(listener.Accept())
		go func() {
			defer client.Close()
			for _, host := range b.hosts(configuredHost) {
				if server, err := net.DialTimeout("tcp", net.JoinHostPort(host, port), 2*time.Second); err == nil {
					go func() {
						_, _ = io.Copy(server, client)
						_ = server.Close()
					}()
					_, _ = io.Copy(client, server)
					return
				}
			}
		}()
	}
}

func (b *balancer) hosts(configured string) (hosts []string) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for _, address := range b.state.ServerAddresses {
		host, _, _ := net.SplitHostPort(address)
		hosts = append(hosts, host)
	}
	return append(hosts, configured)
}
