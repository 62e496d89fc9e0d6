package cluster

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"net"
	"net/http"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/client-go/transport"

	"github.com/rkeboot/rkeboot/internal/distro"
)

// LocalEtcd is where every server reaches etcd, also one that is no member.
// It listens on the loopback address of the cluster's first IP family.
const LocalEtcd = "https://localhost:2379"

const (
	etcdTimeout  = 5 * time.Second
	maxEtcdReply = 1 << 20
	grpcHeader   = 5 // a flag and a length
)

// Etcd is a server's client of the cluster's etcd. Upstream serves only gRPC
// on the client port; two calls do not justify linking all of gRPC.
type Etcd struct{ http *http.Client }

// Member is one server's etcd.
type Member struct {
	Name string // the node's name and a random suffix
	URL  string // empty until it has started
}

// Node is the name of the member's Node.
func (m Member) Node() string { return m.Name[:max(strings.LastIndex(m.Name, "-"), 0)] }

// ConnectEtcd reads a server's etcd credential. It sends no request.
func ConnectEtcd(layout distro.Layout) (*Etcd, error) {
	dir := layout.Data("server/tls/etcd")
	config, err := transport.TLSConfigFor(&transport.Config{TLS: transport.TLSConfig{
		CAFile: dir + "/server-ca.crt", CertFile: dir + "/client.crt", KeyFile: dir + "/client.key",
	}})
	if err != nil {
		return nil, fmt.Errorf("read etcd's client certificate: %w", err)
	}
	direct := &http.Transport{TLSClientConfig: config, DialContext: dialEtcd, ForceAttemptHTTP2: true, DisableKeepAlives: true}
	return &Etcd{&http.Client{Transport: direct, Timeout: etcdTimeout}}, nil
}

// dialEtcd tries both loopback addresses, whatever /etc/hosts says.
func dialEtcd(ctx context.Context, network, address string) (net.Conn, error) {
	var dialer net.Dialer
	port, isLocal := strings.CutPrefix(address, "localhost:")
	if !isLocal {
		return dialer.DialContext(ctx, network, address)
	}
	conn, err := dialer.DialContext(ctx, network, "127.0.0.1:"+port)
	if err != nil {
		if conn, err := dialer.DialContext(ctx, network, "[::1]:"+port); err == nil {
			return conn, nil
		}
	}
	return conn, err
}

// Members lists the cluster as the member at url knows it.
func (e *Etcd) Members(ctx context.Context, url string) ([]Member, error) {
	const membersField, nameField, clientURLsField = 2, 2, 4
	reply, err := e.call(ctx, url+"/etcdserverpb.Cluster/MemberList", nil)
	var members []Member
	for message := range fieldsOf(reply, membersField) {
		var member Member
		for name := range fieldsOf(message, nameField) {
			member.Name = string(name)
		}
		for url := range fieldsOf(message, clientURLsField) {
			member.URL = string(url)
		}
		members = append(members, member)
	}
	return members, err
}

// QuorumRead succeeds only if the member at url is in touch with a majority.
func (e *Etcd) QuorumRead(ctx context.Context, url string) error {
	const keyField = 1
	request := protowire.AppendString(protowire.AppendTag(nil, keyField, protowire.BytesType), "health")
	return errorOf(e.call(ctx, url+"/etcdserverpb.KV/Range", request))
}

func (e *Etcd) call(ctx context.Context, method string, message []byte) ([]byte, error) {
	frame := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, method, bytes.NewReader(frame))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}}
	response, err := e.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(response.Body, maxEtcdReply))
	if err != nil {
		return nil, err
	}
	if response.Trailer.Get("Grpc-Status") != "0" || len(reply) < grpcHeader {
		return nil, errors.New("etcd refused: " + response.Header.Get("Grpc-Message") + response.Trailer.Get("Grpc-Message"))
	}
	return reply[grpcHeader:], nil
}

// fieldsOf yields each value of a protobuf message's string or message field.
func fieldsOf(message []byte, want protowire.Number) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for len(message) > 0 {
			number, kind, length := protowire.ConsumeField(message)
			if length < 0 {
				return
			}
			if number == want && kind == protowire.BytesType {
				value, _ := protowire.ConsumeBytes(message[protowire.SizeTag(number):])
				if !yield(value) {
					return
				}
			}
			message = message[length:]
		}
	}
}
