package cluster

import (
	"bytes"
	"crypto/x509"
	"errors"

	"k8s.io/client-go/util/cert"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/host"
)

// ErrNoCA is the cause when what should be a cluster's CA is something else.
var ErrNoCA = errors.New("it holds no PEM certificate")

// CABundle is a cluster's server CA, and the authorities above it if it has any.
type CABundle struct {
	Certificates []*x509.Certificate
	// Hash is what a full token holds.
	Hash string
}

// ParseCABundle hashes as upstream does: a chain by its root, so that the
// cluster's CA can be renewed under it, and anything else byte for byte.
func ParseCABundle(pem []byte) (CABundle, error) {
	certificates, err := cert.ParseCertsPEM(pem)
	if err != nil {
		return CABundle{}, ErrNoCA
	}
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	for _, c := range certificates[1:] {
		if len(c.AuthorityKeyId) == 0 || bytes.Equal(c.AuthorityKeyId, c.SubjectKeyId) {
			options.Roots.AddCert(c)
		} else {
			options.Intermediates.AddCert(c)
		}
	}
	hashed := pem
	if chains, err := certificates[0].Verify(options); err == nil {
		hashed = chains[0][len(chains[0])-1].Raw
	}
	return CABundle{certificates, host.Digest(hashed)}, nil
}

// Fits reports whether the token was made for this CA, or for any.
func (b CABundle) Fits(token distro.Token) bool { return token.CAHash == "" || token.CAHash == b.Hash }

func certPool(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, c := range certificates {
		pool.AddCert(c)
	}
	return pool
}
