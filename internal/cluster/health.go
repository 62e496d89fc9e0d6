package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"

	"k8s.io/client-go/rest"

	"github.com/rkeboot/rkeboot/internal/distro"
)

// Ready asks the API server whether it can serve, which includes its datastore.
func (c *Client) Ready(ctx context.Context) error {
	return errorOf(c.api.Discovery().RESTClient().Get().AbsPath("/readyz").Timeout(requestTimeout).MaxRetries(0).DoRaw(ctx))
}

// At turns a node's own credential to one server's API.
func (c *Client) At(server Node) (*Client, error) {
	own, err := url.Parse(c.config.Host)
	if err != nil {
		return nil, err
	}
	port := own.Port()
	if c.IsKubelet() { // its own is that of the local balancer
		port = strconv.Itoa(distro.APIPort)
	}
	config := rest.CopyConfig(c.config)
	config.Host = "https://" + net.JoinHostPort(server.Address, port)
	config.ServerName = "localhost" // in every server's certificate, unlike some of its addresses
	config.Proxy = http.ProxyURL(nil)
	return NewClient(config)
}

// Health is what the servers can bear.
type Health struct {
	APIServers int
	Members    int // 0 without etcd
}

// Health fails unless every API server and, if there is etcd, every member is
// well. The credential must be a server's own.
func (c *Client) Health(ctx context.Context, etcd *Etcd) (Health, error) {
	servers, err := c.ControlPlane(ctx)
	if err != nil {
		return Health{}, fmt.Errorf("the API at %s: %w", c.Address(), err)
	}
	var errs []error
	for _, server := range servers {
		api, err := c.At(server)
		if err == nil {
			err = api.Ready(ctx)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("the API server of %s: %w", server.Name, err))
		}
	}
	var members []Member
	if etcd != nil {
		if members, err = etcd.Members(ctx, LocalEtcd); err != nil {
			errs = append(errs, fmt.Errorf("this server's etcd: %w", err))
		}
	}
	for _, member := range members {
		if err := etcd.QuorumRead(ctx, member.URL); err != nil {
			errs = append(errs, fmt.Errorf("the etcd member %s: %w", cmp.Or(member.Name, "that is joining"), err))
		}
	}
	return Health{APIServers: len(servers), Members: len(members)}, errors.Join(errs...)
}
