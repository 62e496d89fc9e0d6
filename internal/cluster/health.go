package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"

	"k8s.io/apimachinery/pkg/util/version"
	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"

	"github.com/rkeboot/rkeboot/internal/distro"
)

// Ready asks the API server whether it can serve, which includes its datastore.
func (c *Client) Ready(ctx context.Context) error { return errorOf(c.getPath(ctx, "/readyz")) }

func (c *Client) getPath(ctx context.Context, path string) ([]byte, error) {
	return c.api.Discovery().RESTClient().Get().AbsPath(path).Timeout(requestTimeout).MaxRetries(0).DoRaw(ctx)
}

// APIVersion returns the version of the API server that answers, as a release
// of d. Any credential may ask.
func (c *Client) APIVersion(ctx context.Context, d *distro.Distro) (distro.Version, error) {
	reply, err := c.getPath(ctx, "/version")
	if err != nil {
		return distro.Version{}, err
	}
	var info apiversion.Info
	if err := json.Unmarshal(reply, &info); err != nil {
		return distro.Version{}, err
	}
	if release, err := distro.ParseVersion(info.GitVersion); err == nil {
		return release, nil
	}
	plain, err := version.ParseGeneric(info.GitVersion) // kube-apiserver-image can name any build
	if err != nil {
		return distro.Version{}, err
	}
	return distro.Version{Distro: d, Major: int(plain.Major()), Minor: int(plain.Minor()), Patch: int(plain.Patch()), Revision: 1}, nil
}

// At turns a server's own credential to another server's API.
func (c *Client) At(server Node) (*Client, error) {
	own, err := url.Parse(c.config.Host)
	if err != nil {
		return nil, err
	}
	config := rest.CopyConfig(c.config)
	config.Host = "https://" + net.JoinHostPort(server.Address, own.Port())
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
