package main

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
)

// token is K10HASH::USER:PASSWORD or a bare password. Nothing is trimmed, as upstream trims nothing.
type token struct{ caHash, password string }

var bootstrapToken = regexp.MustCompile(`^[a-z0-9]{6}\.[a-z0-9]{16}$`)

func parseToken(value string) (token, error) {
	rest, isFull := strings.CutPrefix(value, "K10")
	if !isFull {
		return token{password: value}, nil
	}
	hash, credentials, found := strings.Cut(rest, "::")
	if !found {
		hash, credentials = "", rest
	}
	if hash != "" && len(hash) != 2*sha256.Size {
		return token{}, errors.New("invalid token CA hash length")
	}
	if bootstrapToken.MatchString(credentials) {
		return token{hash, credentials}, nil
	}
	if _, password, _ := strings.Cut(credentials, ":"); password != "" {
		return token{hash, password}, nil
	}
	return token{}, errors.New("invalid token format")
}

// secret returns the value of token or agent-token; its file wins, and is awaited.
func (n *node) secret(key string) string {
	path := n.config.get(key + "-file")
	if path == "" {
		return n.config.get(key)
	}
	retry("info", "Waiting for file to be created: %v", func() error {
		_, err := os.Stat(path)
		return err
	})
	return text(path)
}

func caHash(certificates []byte) string { return fmt.Sprintf("%x", sha256.Sum256(certificates)) }

// supervisorClient talks to a server's join port.
type supervisorClient struct {
	url, prefix    string
	user, password string
	ca             []byte
	client         *http.Client
}

// validate learns the server's CA and holds it against the token.
func (n *node) validate(url, user, value string) (*supervisorClient, error) {
	t, err := parseToken(value)
	if err != nil {
		return nil, err
	}
	if !strings.HasPrefix(url, "https://") {
		return nil, fmt.Errorf("only https:// URLs are supported, invalid scheme: %s", url)
	}
	url = strings.TrimSuffix(url, "/")
	request, err := http.NewRequest(http.MethodGet, url+"/cacerts", nil)
	if err != nil {
		return nil, err
	}
	ca, err := exchange(newClient(&tls.Config{InsecureSkipVerify: true}), request)
	if err != nil {
		return nil, fmt.Errorf("failed to get CA certs: %w", err)
	}
	client := newClient(&tls.Config{RootCAs: poolOf(ca)})
	if _, err := exchange(client, request); err != nil {
		return nil, fmt.Errorf("CA cert validation failed: %w", err)
	}
	if t.caHash == "" {
		warnf("Cluster CA certificate is not trusted by the host CA bundle, but the token does not include a CA hash. " +
			"Use the full token from the server's node-token file to enable Cluster CA validation.")
	} else if t.caHash != caHash(ca) {
		return nil, fmt.Errorf("token CA hash does not match the Cluster CA certificate hash: %s != %s", t.caHash, caHash(ca))
	}
	return &supervisorClient{url, "/v1-" + n.program + "/", user, t.password, ca, client}, nil
}

// call GETs a path, or POSTs the body to it. A relative path is under /v1-PROGRAM.
func (c *supervisorClient) call(path string, body []byte, header http.Header) ([]byte, error) {
	if !strings.HasPrefix(path, "/") {
		path = c.prefix + path
	}
	request := must(http.NewRequest(http.MethodGet, c.url+path, bytes.NewReader(body)))
	if body != nil {
		request.Method = http.MethodPost
	}
	if header != nil {
		request.Header = header
	}
	request.SetBasicAuth(c.user, c.password)
	return exchange(c.client, request)
}

func (c *supervisorClient) get(path string, into any) error {
	body, err := c.call(path, nil, nil)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}

// connectAgent returns once a server has answered through the agent's balancer.
func (n *node) connectAgent() (via *supervisorClient) {
	server, value := n.config.get("server"), n.secret("token")
	if value == "" && !exists(n.data("agent/client-kubelet.crt")) {
		fatalf("--token is required")
	}
	if server == "" {
		fatalf("--server is required")
	}
	balancer := n.startBalancer(server)
	retry("error", "Failed to validate connection to cluster at "+strings.ReplaceAll(server, "%", "%%")+": %v", func() (err error) {
		via, err = n.validate("https://127.0.0.1:"+cmp.Or(n.config.get("lb-server-port"), "6444"), "node", value)
		return err
	})
	go balancer.follow(via)
	return via
}
