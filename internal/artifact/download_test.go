package artifact

import (
	"bytes"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/report"
)

// releases serves both RKE2 versions, and a channel server under /channels.
func releases(t *testing.T) http.Handler {
	packed(t, oldRKE2, arch)
	packed(t, newRKE2, arch)
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServer(http.Dir(packedDir)))
	mux.Handle("/channels/stable", http.RedirectHandler("/releases/tag/"+oldRKE2, http.StatusFound))
	mux.Handle("/channels/latest", http.RedirectHandler("/releases/tag/"+strings.Replace(newRKE2, "+", "%2B", 1), http.StatusFound))
	mux.Handle("/channels/login", http.RedirectHandler("/login", http.StatusFound))
	return mux
}

func TestWhichVersionWins(t *testing.T) {
	older, newer := parse(t, oldRKE2), parse(t, newRKE2)
	for name, c := range map[string]struct {
		hold, version, installed distro.Version
		channel                  string
		local                    bool
		want                     distro.Version
		pinned                   bool
	}{
		"stable":                 {want: older},
		"installed over stable":  {installed: newer, want: newer, pinned: true},
		"channel over installed": {installed: older, channel: "latest", want: newer},
		"unanswered channel":     {installed: older, channel: "login", want: older, pinned: true},
		"local over channel":     {local: true, channel: "latest", want: older, pinned: true},
		"file over local":        {local: true, version: newer, want: newer, pinned: true},
		"hold over file":         {hold: older, version: newer, want: older, pinned: true},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, distro.RKE2)
			server := m.mirror(releases(t))
			m.File.Artifact.Source, m.File.Artifact.ChannelURL = []string{server}, server+"/channels/"
			if c.local {
				m.File.Artifact.Source = append(m.File.Artifact.Source, sourceDir(t, oldRKE2))
			}
			m.Hold, m.File.Version, m.Installed, m.File.Channel = c.hold, c.version, c.installed, c.channel
			r, err := Resolve(t.Context(), m.out(), m.Request)
			must(t, err)
			defer r.Close()
			if r.Version != c.want || r.Pinned != c.pinned {
				t.Errorf("got %s from %s, pinned %t", r.Version, r.Origin, r.Pinned)
			}
		})
	}
}

func TestMirrorsNeedAVersionAndPlainHTTPAPin(t *testing.T) {
	m := newMachine(t, distro.RKE2, "http://mirror.invalid")
	_, err := m.resolve()
	wantFailure(t, err, report.Invalid, "no public host")
	m.File.Version = parse(t, oldRKE2)
	_, err = m.resolve()
	wantFailure(t, err, report.Invalid, "plain http")
}

func TestImageSetsFromAMirror(t *testing.T) {
	for name, c := range map[string]struct {
		settings config.Settings
		images   []string
		pulls    bool
		lacks    string
		want     []string
	}{
		"default":                {want: []string{"default"}},
		"no default archive":     {lacks: "images.linux", want: []string{"canal", "core"}},
		"no core archive":        {settings: config.Settings{"cni": {"none"}}, lacks: "images-core", want: []string{"default"}},
		"by configuration":       {settings: config.Settings{"cni": {"multus,cilium"}, "cloud-provider-name": {"harvester"}}, want: []string{"cilium", "core", "harvester", "multus"}},
		"named":                  {images: []string{"core"}, pulls: true, want: []string{"core"}},
		"none":                   {images: []string{}},
		"a registry":             {pulls: true},
		"the system's registry":  {settings: config.Settings{"system-default-registry": {"harbor.invalid"}}},
		"ingress is in the core": {settings: config.Settings{"ingress-controller": {"ingress-nginx"}}, want: []string{"default"}},
	} {
		t.Run(name, func(t *testing.T) {
			m, files := newMachine(t, distro.RKE2), releases(t)
			m.File.Artifact.Source = []string{m.mirror(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if c.lacks != "" && strings.Contains(r.URL.Path, c.lacks) {
					r.URL.Path = "/missing"
				}
				files.ServeHTTP(w, r)
			}))}
			m.File.Version, m.Settings, m.File.Artifact.Images = parse(t, oldRKE2), c.settings, c.images
			if c.pulls {
				m.Registries = &config.Registries{Mirrors: map[string]config.Mirror{"*": {Endpoint: []string{"https://harbor.invalid"}}}}
			}
			r, err := m.resolve()
			must(t, err)
			var got []string
			for _, asset := range r.Work.Install[1:] {
				got = append(got, asset.Set)
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestSecondRunContactsNoMirror(t *testing.T) {
	m := newMachine(t, distro.RKE2)
	m.File.Version, m.File.Artifact.SHA256 = parse(t, oldRKE2), host.Digest(read(t, packed(t, oldRKE2, arch), sumsTxt))
	m.File.Artifact.Source = []string{m.mirror(releases(t))}
	m.install()
	m.wantImages(archiveName("default"))
	m.File.Artifact.Source = []string{"https://mirror.invalid"}
	m.install()
}

func TestBadMirrors(t *testing.T) {
	const login = "<!DOCTYPE html><html><body>Please sign in</body></html>"
	for name, c := range map[string]struct {
		file   string
		handle http.HandlerFunc
		cause  string
	}{
		"login page for the sums":   {sumsTxt, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, login) }, "login"},
		"login page for an archive": {archiveName("default"), func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, login) }, "login"},
		"no program":                {tarball, http.NotFound, "does not hold"},
		"no credentials":            {sumsTxt, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }, "HTTP 401"},
		"replaced during the download": {tarball, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("ETag", `"`+r.Header.Get("Range")+`"`)
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(make([]byte, 8<<20)))
		}, "changed on the server"},
	} {
		t.Run(name, func(t *testing.T) {
			m, files := newMachine(t, distro.RKE2), releases(t)
			m.File.Version = parse(t, oldRKE2)
			m.File.Artifact.Source = []string{m.mirror(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if path.Base(r.URL.Path) == c.file {
					c.handle(w, r)
				} else {
					files.ServeHTTP(w, r)
				}
			}))}
			m.refuse(c.cause)
		})
	}
}

func TestImageList(t *testing.T) {
	m := newMachine(t, distro.RKE2)
	m.Purpose, m.File.Version, m.Settings = Mirror, parse(t, oldRKE2), config.Settings{"cni": {"none"}}
	m.File.Artifact.Source = []string{m.mirror(releases(t))}
	r, err := m.resolve()
	must(t, err)
	list, err := r.ImageList(t.Context(), m.out())
	if must(t, err); !slices.Contains(list, "docker.io/rancher/rke2-runtime:"+r.Version.Tag()) || !r.Work.IsZero() {
		t.Errorf("list %q, work %+v", list, r.Work)
	}
}
