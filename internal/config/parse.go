package config

import (
	"cmp"
	"fmt"
	"slices"

	"gopkg.in/yaml.v3"

	"github.com/rkeboot/rkeboot/internal/distro"
)

// Parse decodes and judges a document, and returns all its errors as one
// [report.Failure]. Given the ids of the checks, it judges preflight.skip too.
func Parse(document Document, checkIDs ...string) (*File, error) {
	r, err := read(document, checkIDs)
	if err != nil {
		return nil, err
	}
	if len(r.problems) == 0 {
		return r.File, nil
	}
	// No caller will get to Check, so go by what the file itself says.
	r.reviewFor(r.Distro, r.impliedRole(), r.Version)
	return nil, r.verdict()
}

// Check judges what depends on the settled distribution, role and version.
// The role is empty for an image or a bundle, and the version zero if unknown.
func (f *File) Check(d *distro.Distro, role distro.Role, v distro.Version) error {
	r := &review{File: f}
	r.reviewFor(d, role, v)
	return r.verdict()
}

// Validate judges a document as the whole configuration of a new machine. The
// file that it returns has the distribution and role that such a machine would take.
func Validate(document Document, checkIDs ...string) (*File, error) {
	r, err := read(document, checkIDs)
	if err != nil {
		return nil, err
	}
	if r.Distro == nil && !r.has("distribution") && !r.has("version") {
		r.Distro = distro.RKE2
	}
	r.Role = r.impliedRole()
	r.reviewFor(r.Distro, r.Role, r.Version)
	r.reviewCompleteness()
	if err := r.verdict(); err != nil {
		return nil, err
	}
	return r.File, nil
}

// read does all that needs nothing but the document.
func read(document Document, checkIDs []string) (*review, error) {
	root, err := document.root()
	if err != nil {
		return nil, document.failure(err)
	}
	r := &review{File: &File{Document: document, Settings: Settings{}, entries: map[string]entry{}}}
	r.decodeFile(root)
	r.Distro = cmp.Or(r.Distro, r.Version.Distro)
	r.settleImages()
	r.reviewOwnKeys(checkIDs)
	r.reviewSettings()
	r.reviewRegistration()
	r.reviewArguments()
	r.reviewRanges()
	r.reviewRegistries()
	r.reviewManifests()
	r.reviewFiles()
	r.reviewRancher()
	return r, nil
}

func (d Document) root() (*yaml.Node, *placedError) {
	if d.tree != nil {
		return d.tree, nil
	}
	return parseOne(d.Text)
}

func (f *File) impliedRole() distro.Role {
	if f.has("server") && !f.has("role") {
		return distro.Agent
	}
	return f.Role
}

// settleImages turns the words auto and none into nil and empty.
func (r *review) settleImages() {
	sets := r.Artifact.Images
	switch {
	case slices.Equal(sets, []string{"auto"}):
		r.Artifact.Images = nil
	case slices.Equal(sets, []string{"none"}):
		r.Artifact.Images = []string{}
	case slices.Contains(sets, "auto"), slices.Contains(sets, "none"):
		r.faultf("artifact.images", "auto and none stand alone, not among image sets")
	}
}

// WithVersion returns the same document at another version, and from another
// source and under another pin if those are given. The channel goes.
func (f *File) WithVersion(v distro.Version, source, sha256 string) Document {
	root, _ := f.Document.root() // it parsed before
	artifact := cmp.Or(lookup(root, "artifact").value, &yaml.Node{})
	if source != "" {
		artifact = with(artifact, "source", textNode(source))
	}
	if sha256 != "" {
		artifact = with(artifact, "sha256", textNode(sha256))
	}
	if len(artifact.Content) == 0 {
		artifact = nil
	}
	root = with(with(with(root, "channel", nil), "version", textNode(v.String())), "artifact", artifact)
	return Document{Origin: f.Document.Origin, Text: string(Encode(root))}
}

// with returns a copy of a mapping in which key has that value, or is absent for nil.
func with(mapping *yaml.Node, key string, value *yaml.Node) *yaml.Node {
	result := &yaml.Node{Kind: yaml.MappingNode}
	for _, e := range entriesOf(mapping) {
		if e.key.Value != key {
			result.Content = append(result.Content, e.key, e.value)
		}
	}
	if value != nil {
		result.Content = append(result.Content, textNode(key), value)
	}
	return result
}

// Purpose says in a few words what a file from [Validate] makes of a machine.
func (f *File) Purpose() string {
	switch {
	case f.Rancher != nil:
		return "a machine that registers with Rancher"
	case f.Role == "":
		return fmt.Sprintf("%s with no role, so for bake and bundle but not for a first boot", f.Distro)
	case f.has("server"):
		return fmt.Sprintf("%s %s that joins %s", f.Distro, f.Role, f.Settings.String("server"))
	case f.has("datastore-endpoint"):
		return fmt.Sprintf("%s server on an external datastore", f.Distro)
	}
	return fmt.Sprintf("%s server that founds a cluster", f.Distro)
}
