package main

import (
	"archive/tar"
	"cmp"
	"compress/bzip2"
	"compress/gzip"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	yaml "go.yaml.in/yaml/v2"
)

var archiveName = regexp.MustCompile(`\.(tar|tar\.lz4|tar\.bz2|tbz|tar\.gz|tgz|tar\.zst|tzst)$`)

// importImages returns the tags in the images directory that run on this machine.
func (n *node) importImages() map[string]bool {
	n.registries() // a broken file is fatal even if nothing is pulled
	images := map[string]bool{}
	check(filepath.WalkDir(n.data("agent/images"), func(path string, _ fs.DirEntry, _ error) error {
		if archiveName.MatchString(path) {
			infof("Importing images from %s", path)
			if err := readArchive(path, images); err != nil {
				errorf("Error encountered while importing %s: %v", path, err)
			}
		}
		return nil
	}))
	return images
}

func readArchive(path string, images map[string]bool) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	plain, err := decompress(file)
	if err != nil {
		return err
	}
	documents := map[string][]byte{}
	for archive := tar.NewReader(plain); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if header.Size < 64<<10 {
			documents[header.Name], _ = io.ReadAll(archive) // an error comes again with Next
		}
	}
	var manifest []struct {
		Config   string
		RepoTags []string
	}
	if err := json.Unmarshal(documents["manifest.json"], &manifest); err != nil {
		return errors.New("unrecognized image format")
	}
	for _, image := range manifest {
		var config struct{ Architecture string }
		if json.Unmarshal(documents[image.Config], &config) == nil && config.Architecture == runtime.GOARCH {
			for _, tag := range image.RepoTags {
				images[strings.TrimPrefix(tag, "docker.io/")] = true
			}
		}
	}
	return nil
}

// decompress goes by the name alone, as upstream does.
func decompress(file *os.File) (io.Reader, error) {
	switch filepath.Ext(file.Name()) {
	case ".gz", ".tgz":
		return gzip.NewReader(file)
	case ".zst", ".tzst":
		return zstd.NewReader(file, zstd.WithDecoderMaxMemory(1<<25), zstd.WithDecoderConcurrency(1))
	case ".bz2", ".tbz":
		return bzip2.NewReader(file), nil
	case ".lz4":
		return lz4.NewReader(file), nil
	}
	return file, nil
}

// requireRuntimeImage stops an RKE2 that has nowhere to take containerd and the kubelet from.
func (n *node) requireRuntimeImage() {
	image := n.version.RuntimeImage()
	if !n.images[image] {
		warnf("Failed to load runtime image index.docker.io/%s from tarball: no local image available for index.docker.io/%[1]s: "+
			"not found in any file in %s: image not found", image, n.data("agent/images"))
		infof("Pulling runtime image index.docker.io/%s", image)
	}
	if err := n.obtain(image); err != nil {
		fatalf("failed to get runtime image index.docker.io/%s: %v", image, err)
	}
}

type registries struct {
	Mirrors map[string]struct {
		Endpoint []string
		Rewrite  map[string]string
	}
	Configs map[string]struct {
		Auth struct{ Username, Password string }
		TLS  struct {
			CAFile   string `yaml:"ca_file"`
			Insecure bool   `yaml:"insecure_skip_verify"`
		}
	}
}

func (n *node) registries() (r registries) {
	check(yaml.Unmarshal([]byte(text(cmp.Or(n.config.get("private-registry"), n.etc("registries.yaml")))), &r))
	return r
}

// obtain succeeds if an archive held the image or a private registry has its manifest.
// Docker Hub is never asked: the stand-in is always offline.
func (n *node) obtain(image string) error {
	if n.images[image] {
		return nil
	}
	r, origin := n.registries(), cmp.Or(n.config.get("system-default-registry"), "docker.io")
	repository, tag, _ := strings.Cut(image, ":")
	mirror, found := r.Mirrors[origin]
	if !found {
		mirror = r.Mirrors["*"]
	}
	rewritten := repository
	for pattern, replacement := range mirror.Rewrite {
		rewritten = must(regexp.Compile(pattern)).ReplaceAllString(rewritten, replacement)
	}
	var failures []error
	for _, endpoint := range mirror.Endpoint {
		failures = append(failures, r.askFor(endpoint, rewritten, tag))
	}
	if origin == "docker.io" {
		failures = append(failures, errors.New(`Get "https://index.docker.io/v2/": dial tcp: lookup index.docker.io: no such host`))
	} else {
		failures = append(failures, r.askFor(origin, repository, tag))
	}
	if slices.Contains(failures, nil) {
		return nil
	}
	return errors.Join(failures...)
}

func (r registries) askFor(endpoint, repository, tag string) error {
	if !strings.Contains(endpoint, "://") {
		endpoint = "https://" + endpoint
	}
	base := must(url.Parse(endpoint))
	if strings.Trim(base.Path, "/") == "" {
		base.Path = "/v2"
	}
	config := r.Configs[base.Host]
	roots := must(x509.SystemCertPool())
	roots.AppendCertsFromPEM([]byte(text(config.TLS.CAFile)))
	request := must(http.NewRequest(http.MethodGet, base.JoinPath(repository, "manifests", tag).String(), nil))
	request.Header.Set("Accept", "application/vnd.docker.distribution.manifest.v2+json, application/vnd.oci.image.manifest.v1+json, "+
		"application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.oci.image.index.v1+json")
	if config.Auth.Username != "" {
		request.SetBasicAuth(config.Auth.Username, config.Auth.Password)
	}
	if _, err := exchange(newClient(&tls.Config{RootCAs: roots, InsecureSkipVerify: config.TLS.Insecure}), request); err != nil {
		return fmt.Errorf("failed to resolve reference %q: %w", repository+":"+tag, err)
	}
	return nil
}
