package distro

import (
	"slices"
	"strings"
)

// Image sets that have a meaning of their own. The others are named after
// their component.
const (
	// DefaultImages is the archive without a set in its name: RKE2's core and
	// canal, and all that K3s has.
	DefaultImages = "default"
	CoreImages    = "core"
	NginxImages   = "ingress-nginx"
)

// traefikMinor is where Traefik took ingress-nginx's place, as RKE2's default
// and in its core set.
const traefikMinor = 36

// imageNames holds templates in which SET is empty or a dash and the set.
var imageNames = map[*Distro]struct{ archive, list, runtime string }{
	RKE2: {"rke2-imagesSET.linux-ARCH", "rke2-imagesSET.linux-ARCH.txt", "rancher/rke2-runtime"},
	K3s:  {"k3s-airgap-images-ARCH", "k3s-images.txt", ""},
}

var providerImages = map[string]string{"harvester": "harvester", "rancher-vsphere": "vsphere"}

func spellImages(template, set, arch string) string {
	if set = "-" + set; set == "-"+DefaultImages {
		set = ""
	}
	return strings.NewReplacer("SET", set, "ARCH", arch).Replace(template)
}

// ImageArchive names a set's archive, without .tar and what follows.
func (d *Distro) ImageArchive(set, arch string) string {
	return spellImages(imageNames[d].archive, set, arch)
}

// ImageList names the release file that lists a set's images.
func (d *Distro) ImageList(set, arch string) string {
	return spellImages(imageNames[d].list, set, arch)
}

// ImageSetOf is the reverse of [Distro.ImageArchive]; "" for any other name.
func (d *Distro) ImageSetOf(stem, arch string) string {
	if stem == d.ImageArchive(DefaultImages, arch) {
		return DefaultImages
	}
	before, after, hasSets := strings.Cut(d.ImageArchive("\x00", arch), "\x00")
	set, starts := strings.CutPrefix(stem, before)
	set, ends := strings.CutSuffix(set, after)
	if hasSets && starts && ends {
		return set
	}
	return ""
}

// RuntimeRepository is the image that is tagged with the release's version and
// holds its containerd and kubelet; "" if the program holds those.
func (d *Distro) RuntimeRepository() string { return imageNames[d].runtime }

// HasImageSets reports whether the release's images come in more than one archive.
func (d *Distro) HasImageSets() bool { return strings.Contains(imageNames[d].archive, "SET") }

// ImagesCover reports whether the held sets have the images of the needed one.
func (d *Distro) ImagesCover(held []string, needed string) bool {
	has := func(set string) bool { return slices.Contains(held, set) }
	switch needed {
	case DefaultImages:
		return has(needed) || has(CoreImages) && has(d.DefaultCNI)
	case CoreImages, d.DefaultCNI:
		return has(needed) || has(DefaultImages)
	}
	return has(needed)
}

// ImageSets returns the sets that a cluster of this version needs. The function
// list returns the values of one of upstream's keys.
func (v Version) ImageSets(list func(key string) []string) []string {
	if !v.Distro.HasImageSets() {
		return []string{DefaultImages}
	}
	cni := list("cni")
	if len(cni) == 0 {
		cni = []string{v.Distro.DefaultCNI}
	}
	sets := slices.Concat([]string{CoreImages}, cni, list("ingress-controller"))
	for _, provider := range list("cloud-provider-name") {
		sets = append(sets, providerImages[provider])
	}
	return slices.DeleteFunc(sets, func(set string) bool {
		return set == "" || set == "none" || set == v.CoreIngress() || slices.Contains(list("disable"), v.Distro.Name+"-"+set)
	})
}

// CoreIngress is the default ingress controller, whose images the core set holds.
func (v Version) CoreIngress() string {
	if v.Minor >= traefikMinor {
		return "traefik"
	}
	return NginxImages
}
