// Command agent stands in for Rancher's system agent: it is as strict about its
// files, and exits if Rancher does not let it read its plan.
package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"log"
	"net/http"
	"os"
	"time"

	"gopkg.in/yaml.v3"
)

func main() {
	if len(os.Args) != 2 || os.Args[1] != "sentinel" {
		log.Fatalf("unknown command %q", os.Args[1:])
	}
	var settings struct {
		Remote     bool   `yaml:"remoteEnabled"`
		Connection string `yaml:"connectionInfoFile"`
	}
	var connection struct {
		Kubeconfig string `yaml:"kubeConfig"`
		Namespace  string
		Secret     string `yaml:"secretName"`
	}
	var kubeconfig struct {
		Clusters []struct{ Cluster map[string]string }
		Users    []struct{ User struct{ Token string } }
	}
	must(yaml.Unmarshal(private(os.Getenv("CATTLE_AGENT_CONFIG")), &settings))
	if !settings.Remote {
		log.Fatal("local and remote watching are both off")
	}
	must(yaml.Unmarshal(private(settings.Connection), &connection))
	must(yaml.Unmarshal([]byte(connection.Kubeconfig), &kubeconfig))

	cluster, token := kubeconfig.Clusters[0].Cluster, kubeconfig.Users[0].User.Token
	ca, err := base64.StdEncoding.DecodeString(cluster["certificate-authority-data"])
	must(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	request, err := http.NewRequest(http.MethodGet, cluster["server"]+"/api/v1/namespaces/"+connection.Namespace+"/secrets/"+connection.Secret, nil)
	must(err)
	request.Header.Set("Authorization", "Bearer "+token)
	reply, err := (&http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}).RoundTrip(request)
	must(err)
	if reply.StatusCode != http.StatusOK {
		log.Fatalf("error while connecting to Kubernetes cluster with %s: %s", token, reply.Status)
	}
	log.Printf("watching the plan; strict=%s proxy=%s", os.Getenv("CATTLE_AGENT_STRICT_VERIFY"), os.Getenv("HTTPS_PROXY"))
	time.Sleep(24 * time.Hour)
}

func private(name string) []byte {
	info, err := os.Stat(name)
	must(err)
	if info.Mode() != 0o600 {
		log.Fatalf("%s has mode %s, not 0600", name, info.Mode())
	}
	data, err := os.ReadFile(name)
	must(err)
	return data
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
