package main

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"time"
)

// keyPair is the path of a certificate and its key, without .crt and .key.
type keyPair string

func (p keyPair) crt() string { return string(p) + ".crt" }
func (p keyPair) key() string { return string(p) + ".key" }

func (p keyPair) load() tls.Certificate { return must(tls.LoadX509KeyPair(p.crt(), p.key())) }

func (p keyPair) pem() []byte { return must(os.ReadFile(p.crt())) }

func (p keyPair) pool() *x509.CertPool { return poolOf(p.pem()) }

func poolOf(certificates []byte) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(certificates)
	return pool
}

// newKey writes the pair's key.
func (p keyPair) newKey() crypto.Signer {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	write(p.key(), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: must(x509.MarshalECPrivateKey(key))}), 0o600)
	return key
}

// ensureCA makes the pair a certificate authority, unless it exists.
func (p keyPair) ensureCA(name string) {
	if exists(p.crt()) {
		return
	}
	key, ca := p.newKey(), certificate(name)
	ca.IsCA, ca.BasicConstraintsValid, ca.KeyUsage = true, true, x509.KeyUsageCertSign|x509.KeyUsageDigitalSignature
	write(p.crt(), certificatePEM(must(x509.CreateCertificate(rand.Reader, ca, ca, key.Public(), key))), 0o644)
}

// sign returns a certificate of this authority for the key.
func (p keyPair) sign(leaf *x509.Certificate, key crypto.PublicKey) []byte {
	ca := p.load()
	return certificatePEM(must(x509.CreateCertificate(rand.Reader, leaf, ca.Leaf, key, ca.PrivateKey)))
}

// issue writes a new pair under this authority.
func (p keyPair) issue(pair keyPair, leaf *x509.Certificate) keyPair {
	write(pair.crt(), p.sign(leaf, pair.newKey().Public()), 0o644)
	return pair
}

// certificate describes a client, or with withHosts a server too.
func certificate(name string, groups ...string) *x509.Certificate {
	return &x509.Certificate{
		Subject:     pkix.Name{CommonName: name, Organization: groups},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().AddDate(1, 0, 0),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
	}
}

func withHosts(leaf *x509.Certificate, hosts ...string) *x509.Certificate {
	for _, host := range append(hosts, "localhost", "127.0.0.1", "::1") {
		if ip := net.ParseIP(host); ip != nil {
			leaf.IPAddresses = append(leaf.IPAddresses, ip)
		} else {
			leaf.DNSNames = append(leaf.DNSNames, host)
		}
	}
	return leaf
}

func certificatePEM(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func clientTLS(ca, client keyPair) *tls.Config {
	return &tls.Config{RootCAs: ca.pool(), Certificates: []tls.Certificate{client.load()}}
}
