// Package cluster talks to a running cluster: its supervisor, its Kubernetes
// API and its etcd.
package cluster

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
)

// NodeUserPrefix begins the user name of every kubelet.
const NodeUserPrefix = "system:node:"

// Client is one credential's view of the Kubernetes API.
type Client struct {
	api    kubernetes.Interface
	leases coordination.LeaseInterface
	config *rest.Config
}

// silenceKlog keeps client-go from printing past the redactor.
var silenceKlog = sync.OnceFunc(func() { klog.SetLogger(logr.Discard()) })

// Connect reads a kubeconfig file. It sends no request.
func Connect(kubeconfig string) (*Client, error) {
	rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: kubeconfig}
	file, err := rules.Load()
	if err != nil {
		return nil, fmt.Errorf("read kubeconfig: %w", err)
	}
	config, err := clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("read kubeconfig %s: %w", kubeconfig, err)
	}
	return NewClient(config)
}

// ConnectPlanned is [Connect] with files, by path, that count as written already.
func ConnectPlanned(kubeconfig string, files map[string]string) (*Client, error) {
	text, planned := files[kubeconfig]
	if !planned {
		return Connect(kubeconfig)
	}
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(text))
	if err != nil {
		return nil, fmt.Errorf("read kubeconfig %s: %w", kubeconfig, err)
	}
	return NewClient(config)
}

// NewClient is [Connect] for a configuration in memory.
func NewClient(config *rest.Config) (*Client, error) {
	silenceKlog()
	config = rest.CopyConfig(config)
	config.UserAgent = "rkeboot"
	config.WarningHandler = rest.NoWarnings{}
	config.QPS, config.Burst = 50, 300 // a drain evicts a whole node's pods at once
	api, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("read kubeconfig: %w", err)
	}
	c := &Client{api: api, config: config}
	c.leases, err = c.connectLeases()
	return c, err
}

// Address is the API's URL.
func (c *Client) Address() string { return c.config.Host }

// OwnName returns the node that a kubelet's credential belongs to. Unlike the
// host name, it is right whatever the node was told to call itself.
func (c *Client) OwnName() (string, error) {
	config := rest.CopyConfig(c.config)
	if err := rest.LoadTLSFiles(config); err != nil {
		return "", err
	}
	pair, err := tls.X509KeyPair(config.CertData, config.KeyData)
	if err != nil {
		return "", fmt.Errorf("read the kubelet's certificate: %w", err)
	}
	name, ok := strings.CutPrefix(pair.Leaf.Subject.CommonName, NodeUserPrefix)
	if !ok {
		return "", errors.New("the credential is not a kubelet's")
	}
	return name, nil
}

// IsAbsent reports whether the API said that there is no such object.
func IsAbsent(err error) bool { return apierrors.IsNotFound(err) }

func unlessAbsent(err error) error {
	if IsAbsent(err) {
		return nil
	}
	return err
}

// IsForbidden reports whether the credential lacks a right.
func IsForbidden(err error) bool { return apierrors.IsForbidden(err) }
