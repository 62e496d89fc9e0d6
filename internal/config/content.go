package config

import (
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rkeboot/rkeboot/internal/distro"
)

// checkManifestName refuses a name that upstream's deploy controller would
// pass over, or could not make an AddOn of.
func checkManifestName(name string) error {
	if !slices.Contains([]string{".yaml", ".yml", ".json", ".skip"}, path.Ext(name)) || !isFilePath("/"+name) || strings.Contains(name, "/") {
		return errors.New("must be a file name that ends in .yaml, .yml or .json, with no directory")
	}
	addOn, _, _ := strings.Cut(name, ".")
	return objections("names an AddOn up to its first dot", validation.IsDNS1123Subdomain(addOn))
}

func (r *review) reviewManifests() {
	for name, text := range r.Manifests {
		if path.Ext(name) != ".skip" {
			r.reviewText(join("manifests", name), text, checkObject)
		}
	}
}

// reviewText judges each YAML document in the text of the key at path.
func (r *review) reviewText(path, text string, check func(*yaml.Node) *placedError) {
	if err := checkDocuments(text, check); err != nil {
		r.add(&placedError{r.entries[path].within(err.position), path + ": " + err.message})
	}
}

func checkDocuments(text string, check func(*yaml.Node) *placedError) *placedError {
	roots, err := parseAll(text)
	for i := 0; i < len(roots) && err == nil && check != nil; i++ {
		err = check(roots[i])
	}
	return err
}

func checkObject(object *yaml.Node) *placedError {
	if lookup(object, "<<").value != nil {
		return nil // its keys stand elsewhere
	}
	kind := lookup(object, "kind").text()
	if kind == "" || lookup(object, "apiVersion").text() == "" {
		return errorAt(object, "a Kubernetes object needs apiVersion and kind")
	}
	if !strings.HasSuffix(kind, "List") && lookup(object, "metadata").value == nil {
		return errorAt(object, "a Kubernetes object needs metadata with its name")
	}
	values := lookup(object, "spec", "valuesContent")
	if values.value == nil || !strings.HasPrefix(kind, "HelmChart") {
		return nil
	}
	if values.value.Kind == yaml.MappingNode {
		return errorAt(values.key, "valuesContent must be text: begin it with |")
	}
	err := checkDocuments(values.text(), func(root *yaml.Node) *placedError {
		if root.Kind != yaml.MappingNode {
			return errorAt(root, "must hold lines of key: value")
		}
		return nil
	})
	if err != nil {
		return &placedError{values.within(err.position), "valuesContent: " + err.message}
	}
	return nil
}

func (r *review) reviewPackaged(d *distro.Distro) {
	for _, component := range d.Packaged() {
		if name := component + ".yaml"; r.has(join("manifests", name)) {
			r.faultf(join("manifests", name), "%s writes a manifest of that name at every start; call yours %s-config.yaml", d, component)
		}
		bare := strings.TrimPrefix(component, d.Name+"-")
		_, own := r.Manifests[bare+".yaml"]
		if i := slices.Index(r.Settings["disable"], bare); i >= 0 && bare != component && !own {
			r.faultf(indexed("disable", i), "%s has no %s and would disable nothing; did you mean %s?", d, bare, component)
		}
	}
}

func (r *review) reviewFiles() {
	for name, text := range r.Files {
		for i := range name {
			if name[i] != '/' {
				continue
			}
			if _, isFile := r.Files[name[:i]]; isFile {
				r.faultf(join("files", name), "lies under %s, which is a file too", name[:i])
				break
			}
		}
		if name == DefaultPath {
			r.faultf(join("files", name), "is rkeboot's own file")
		}
		if ext := path.Ext(name); strings.HasPrefix(name, "/etc/rancher/") && (ext == ".yaml" || ext == ".yml") {
			r.reviewText(join("files", name), text, nil)
		}
	}
}

var isRegistriesName = matches(`(?i)registr(y|ies)\.ya?ml`)

// reviewFilesOf keeps files off upstream's own two, and off the misspellings that it ignores.
func (r *review) reviewFilesOf(d *distro.Distro) {
	for name := range r.Files {
		switch base := path.Base(name); {
		case path.Dir(name) != d.ConfigDir():
		case base == "config.yaml", base == "config.yml":
			r.faultf(join("files", name), "put its keys at the top level of this file instead")
		case isRegistriesName(base) && (name != r.Settings.String("private-registry") || r.Registries != nil):
			r.faultf(join("files", name), "put its content under the key registries instead")
		}
	}
}

func (r *review) reviewRegistries() {
	if r.Registries == nil {
		return
	}
	configs := r.Registries.Configs
	for host, config := range configs {
		at := join("registries.configs", host)
		if (config.TLS.CertFile == "") != (config.TLS.KeyFile == "") {
			r.faultf(at+".tls", "cert_file and key_file go together; a CA goes in ca_file")
		}
		if r.has(at+".auth.username") != r.has(at+".auth.password") && config.Auth.IdentityToken == "" && config.Auth.Auth == "" {
			r.faultf(at+".auth", "username and password go together")
		}
	}
	if _, all := configs["*"]; all {
		return
	}
	endpoints := map[string]bool{}
	for _, mirror := range r.Registries.Mirrors {
		for _, endpoint := range mirror.Endpoint {
			if u, err := parseURL(withScheme("https")(endpoint), "https", "http"); err == nil {
				endpoints[u.Host] = true
			}
		}
	}
	for _, source := range slices.Sorted(maps.Keys(r.Registries.Mirrors)) {
		for _, endpoint := range r.Registries.Mirrors[source].Endpoint {
			r.reviewEndpoint(source, endpoint, endpoints)
		}
	}
}

// reviewEndpoint finds TLS settings that were meant for an endpoint but keyed
// by the registry that it mirrors, or by its name without the port.
func (r *review) reviewEndpoint(source, endpoint string, endpoints map[string]bool) {
	u, err := parseURL(withScheme("https")(endpoint), "https")
	if err != nil {
		return
	}
	configs := r.Registries.Configs
	if _, configured := configs[u.Host]; configured {
		return
	}
	for _, host := range []string{source, u.Hostname()} {
		if configs[host].TLS != (RegistryTLS{}) && !endpoints[host] {
			r.faultf(join("registries.configs", host), "does not apply to the mirror %[1]s: configs is keyed by the endpoint's host and port. Key it by %[1]s, or add %[1]q: {} if the mirror needs nothing", u.Host)
			return
		}
	}
}
