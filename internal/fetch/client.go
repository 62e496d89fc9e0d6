// Package fetch is rkeboot's HTTP client. It retries what may pass, gives up
// at once on what will not, and keeps credentials out of its errors.
package fetch

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/net/http/httpproxy"
)

// Options configure a [Client]. The zero value is ready for use.
type Options struct {
	// CA holds PEM certificates to trust beside the system's.
	CA []byte
	// Proxy follows the environment if it names no proxy.
	Proxy httpproxy.Config
	// Stall is how long a server may send nothing; 20 s if zero.
	Stall time.Duration
	// Backoff is the first pause between tries, which then doubles; 250 ms if zero.
	Backoff time.Duration
	// Patience is how long a server may say that it is busy; 10 min if zero.
	Patience time.Duration
}

// Client fetches URLs. It is safe for concurrent use.
type Client struct {
	// Transport has the client's roots and proxy, for libraries that speak HTTP themselves.
	Transport *http.Transport

	stall, backoff, patience time.Duration
}

// New returns a client, or an error if the CA holds no certificate.
func New(options Options) (*Client, error) {
	c := &Client{
		stall:    cmp.Or(options.Stall, 20*time.Second),
		backoff:  cmp.Or(options.Backoff, 250*time.Millisecond),
		patience: cmp.Or(options.Patience, 10*time.Minute),
	}
	roots, err := rootsWith(options.CA)
	if err != nil {
		return nil, err
	}
	// With its own dialer the transport speaks HTTP/1.1, so parallel ranges
	// get connections of their own.
	c.Transport = &http.Transport{
		Proxy:                  proxyFor(options.Proxy),
		OnProxyConnectResponse: checkTunnel,
		DialContext:            (&net.Dialer{Timeout: c.stall / 2}).DialContext,
		TLSClientConfig:        &tls.Config{RootCAs: roots},
		TLSHandshakeTimeout:    c.stall,
		DisableCompression:     true, // a digest is of the stored bytes
		MaxIdleConnsPerHost:    2 * connections,
		IdleConnTimeout:        30 * time.Second,
		MaxResponseHeaderBytes: 1 << 20,
	}
	return c, nil
}

// rootsWith returns nil, the system's roots read on first use, if there is no CA.
func rootsWith(ca []byte) (*x509.CertPool, error) {
	if len(ca) == 0 {
		return nil, nil
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	if !roots.AppendCertsFromPEM(ca) {
		return nil, errors.New("the CA holds no PEM certificate")
	}
	return roots, nil
}

func proxyFor(config httpproxy.Config) func(*http.Request) (*url.URL, error) {
	if config.HTTPProxy == "" && config.HTTPSProxy == "" {
		exempt := config.NoProxy
		config = *httpproxy.FromEnvironment()
		config.NoProxy += "," + exempt
	}
	proxy := config.ProxyFunc()
	return func(request *http.Request) (*url.URL, error) { return proxy(request.URL) }
}

func checkTunnel(_ context.Context, proxy *url.URL, _ *http.Request, response *http.Response) error {
	if response.StatusCode == http.StatusOK {
		return nil
	}
	return fmt.Errorf("proxy %s: %w", proxy.Host, statusError(response))
}

// Get returns a reply of at most limit bytes.
func (c *Client) Get(ctx context.Context, address string, limit int64) ([]byte, error) {
	var data []byte
	err := c.retry(ctx, func() error {
		response, err := c.send(ctx, request{address: address})
		if err != nil {
			return err
		}
		defer response.Body.Close()
		data, err = io.ReadAll(io.LimitReader(response.Body, limit+1))
		if int64(len(data)) > limit {
			return permanent{fmt.Errorf("the reply is larger than %s", humanize.IBytes(uint64(limit)))}
		}
		return err
	})
	if err != nil {
		return nil, about(address, err)
	}
	return data, nil
}

// Location returns where address redirects to, without going there.
func (c *Client) Location(ctx context.Context, address string) (*url.URL, error) {
	var location *url.URL
	err := c.retry(ctx, func() error {
		response, err := c.send(ctx, request{address: address, stay: true})
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if location, err = response.Location(); err != nil {
			return permanent{errors.New("the reply is not a redirect")}
		}
		return nil
	})
	return location, about(address, err)
}

// Size returns the length of the file at address, or -1 if the server does not say.
func (c *Client) Size(ctx context.Context, address string) (int64, error) {
	var size int64
	err := c.retry(ctx, func() error {
		// Signed URLs, to which mirrors redirect, often refuse HEAD.
		response, err := c.send(ctx, request{address: address, ranges: "bytes=0-0"})
		if err != nil {
			return err
		}
		defer response.Body.Close()
		_, size, err = extent(response)
		return err
	})
	return size, about(address, err)
}

// Display returns address without its credentials and query.
func Display(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return "an invalid URL"
	}
	return u.Scheme + "://" + u.Host + u.Path
}

func about(address string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", Display(address), err)
}
