package rancher

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rkeboot/rkeboot/internal/artifact"
	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/fetch"
	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/report"
)

// ErrUnknownToken is the cause when Rancher does not take the token.
var ErrUnknownToken = errors.New("Rancher knows no cluster with this registration token")

// Registrar is the Rancher of a file's `rancher` key, verified.
type Registrar struct {
	file    *config.File
	base    string
	fetcher *fetch.Client
	out     *report.Output
}

// Reach waits until the file's Rancher answers. With a ca-checksum, nothing
// but the CA of that digest is trusted from then on.
func Reach(ctx context.Context, file *config.File, out *report.Output) (*Registrar, error) {
	fetcher, err := artifact.NewClient(file)
	if err != nil {
		return nil, err
	}
	r := &Registrar{file: file, base: strings.TrimRight(file.Rancher.URL, "/"), fetcher: fetcher, out: out}
	fix := "set rancher.ca-checksum to the --ca-checksum of the cluster's registration command"
	if file.Rancher.CAChecksum != "" {
		ca, err := r.pinnedCA(ctx)
		if err != nil {
			return nil, err
		}
		fetcher.Transport.TLSClientConfig.RootCAs = poolOf(ca)
		fix = "Rancher's certificate must come from its cacerts and name this URL's host: see `rkeboot rancher check`, and this machine's clock"
	}
	_, err = r.await(ctx, &client{base: r.base, transport: fetcher.Transport}, "/healthz")
	if untrusted(err) {
		return nil, report.Failf(report.Refused, "%w", err).Fixf("%s", fix)
	}
	return r, err
}

// pinnedCA fetches the CA over a connection that cannot be verified without
// it. The call carries no secret, and the digest vouches for the reply.
func (r *Registrar) pinnedCA(ctx context.Context) ([]byte, error) {
	unverified := r.fetcher.Transport.Clone()
	unverified.TLSClientConfig = &tls.Config{InsecureSkipVerify: true}
	defer unverified.CloseIdleConnections()
	ca, err := r.await(ctx, &client{base: r.base, transport: unverified}, "/cacerts")
	switch digest := host.Digest(ca); {
	case err != nil:
		return nil, err
	case isHTML(ca):
		return nil, report.Failf(report.Refused, "%s/cacerts is an HTML page, not a CA", r.base).Fixf(fixURL)
	case len(bytes.TrimSpace(ca)) == 0:
		return nil, report.Failf(report.Refused, "rancher.ca-checksum is set, but Rancher has no CA of its own").
			Fixf("remove rancher.ca-checksum if Rancher's certificate is publicly trusted")
	case !strings.EqualFold(digest, r.file.Rancher.CAChecksum):
		return nil, report.Failf(report.Refused, "rancher.ca-checksum does not match the CA that %s serves, whose digest is %s", r.base, digest).
			Fixf("copy --ca-checksum from the registration command in Rancher; if it is the same there, something intercepts this connection")
	}
	return ca, nil
}

const fixURL = "set rancher.url to Rancher's server-url, with no path"

// await gets a path once Rancher is up, which may be after this machine.
func (r *Registrar) await(ctx context.Context, c *client, path string) ([]byte, error) {
	body, err := poll(ctx, r.out, func() ([]byte, error) { return c.send(ctx, http.MethodGet, path, nil) })
	return body, refusal(err)
}

// refusal is for errors that leave the host as it was.
func refusal(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return report.Failf(report.Refused, "%w", err).Fixf("check rancher.url, DNS, the route and the proxy, or raise wait.timeout")
	} else if statusOf(err) != 0 {
		return report.Failf(report.Refused, "%w", err).Fixf(fixURL)
	}
	return err
}

// FetchAgent writes the system agent's program to a staged file, and verifies it.
func (r *Registrar) FetchAgent(ctx context.Context, to *os.File) error {
	address := r.base + "/assets/" + distro.SystemAgent + "-" + runtime.GOARCH
	unverified := func(format string, args ...any) *report.Failure {
		return report.Failf(report.Unverified, format, args...).Fixf("check that this Rancher ships an agent for %s, and that no proxy answers in its place", runtime.GOARCH)
	}
	download, err := r.fetcher.Open(ctx, address)
	if err != nil {
		return unverified("%w", err)
	}
	defer download.Close()
	body, hash := bufio.NewReader(download), sha256.New()
	if start, _ := body.Peek(512); isHTML(start) { // how Rancher says that it has no such asset
		return unverified("%s is an HTML page, not the system agent", address)
	}
	if _, err := io.Copy(io.MultiWriter(to, hash), body); err != nil {
		return unverified("%w", err)
	}
	digest, want := hex.EncodeToString(hash.Sum(nil)), r.file.Rancher.AgentSHA256
	if want != "" && !strings.EqualFold(digest, want) {
		return unverified("%s has sha256 %s, and rancher.agent-sha256 is %s", address, digest, want).
			Fixf("an upgrade of Rancher changes its agent: take the digest from the release that its setting system-agent-version names")
	}
	if artifact.ArchOf(to.Name()) != runtime.GOARCH {
		return unverified("%s is not a Linux program for %s", address, runtime.GOARCH)
	}
	return nil
}

// Register makes the machine with that ID a member of the token's cluster, and
// returns the agent's connection file. Rancher takes a repeat for the same machine.
func (r *Registrar) Register(ctx context.Context, id string, token report.Secret) ([]byte, error) {
	settings := r.file.Settings
	role := func(names ...string) string {
		return strconv.FormatBool(slices.ContainsFunc(r.file.Rancher.Roles, func(role string) bool { return slices.Contains(names, role) }))
	}
	header := http.Header{}
	for name, value := range map[string]string{
		"Id":                 id,
		"Role-Etcd":          role("etcd"),
		"Role-Control-Plane": role("controlplane", "control-plane"),
		"Role-Worker":        role("worker"),
		"Node-Name":          settings.String("node-name"),
		"Address":            settings.String("node-external-ip"),
		"Internal-Address":   settings.String("node-ip"),
		"Labels":             strings.Join(append([]string{"cattle.io/os=linux"}, settings.List("node-label")...), ","),
		"Taints":             strings.Join(settings.List("node-taint"), ","),
	} {
		header.Set("X-Cattle-"+name, value)
	}
	connection, err := r.connect(ctx, &client{base: r.base, transport: r.fetcher.Transport, token: token, header: header})
	if err == nil && TokenIn(connection) == "" {
		err = fmt.Errorf("%s answered the registration with no credential for the agent", r.base)
	}
	r.out.Learn(TokenIn(connection))
	return connection, err
}

// tokenGrace is how long Rancher may call a token unknown. It says the same of
// a good one until it has set up a new cluster.
const tokenGrace = 20 * time.Second

func (r *Registrar) connect(ctx context.Context, c *client) ([]byte, error) {
	var unknownSince time.Time
	connection, err := poll(ctx, r.out, func() ([]byte, error) {
		body, err := c.send(ctx, http.MethodGet, "/v3/connect/agent", nil)
		switch status := statusOf(err); {
		case status == http.StatusInternalServerError && strings.Contains(err.Error(), "machine not found"):
			if unknownSince = cmp.Or(unknownSince, time.Now()); time.Since(unknownSince) > tokenGrace {
				return nil, ErrUnknownToken
			}
			return nil, notYet(ErrUnknownToken.Error())
		case status == http.StatusUnauthorized: // until its caches are filled
			err = notYet(err.Error())
		}
		if ctx.Err() == nil {
			unknownSince = time.Time{}
		}
		return body, err
	})
	if err != nil && !unknownSince.IsZero() && !errors.Is(err, context.Canceled) {
		return nil, report.Failf(report.Refused, "%w", ErrUnknownToken).
			Fixf("copy --token from the cluster's registration command in Rancher's UI, which may have rotated it; if the cluster is new, run again")
	}
	return connection, refusal(err)
}

// TokenIn returns the agent's own credential from its connection file; "" if it holds none.
func TokenIn(connection []byte) report.Secret {
	var file struct{ KubeConfig string }
	_ = json.Unmarshal(connection, &file)
	return tokenOf(file.KubeConfig)
}
