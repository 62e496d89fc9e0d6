package config

import (
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/report"
	"github.com/rkeboot/rkeboot/test/unit"
)

// awkward draws texts that YAML would take for something else.
var awkward = rapid.OneOf(
	rapid.SampledFrom([]string{"no", "on", "null", "~", "0644", "1.30", "1e3", "0x1f", "1:30", "2001-01-01", "<<", "- a", "a: b", "a #b", "*a", "\"", "\\"}),
	rapid.StringOf(rapid.RuneFrom([]rune(" \t\n\r:#-|>'\"\\{}[],&*!%@aé0\u0085\u2028\ufeff"))),
	rapid.String(),
)

func TestUpstreamReadsWhatWasMeant(t *testing.T) {
	unit.Property(t, func(t *rapid.T) {
		key := rapid.SampledFrom(distro.Keys).Draw(t, "key").Name
		want := Settings{key: rapid.SliceOfN(rapid.Map(awkward, strings.TrimSpace), 1, 3).Draw(t, "values")}
		if got, err := ParseSettings(want.YAML()); err != nil || !cmp.Equal(got, want) {
			t.Fatalf("%s was read as %q, %v", want.YAML(), got, err)
		}
		password := report.Secret(strings.Join(strings.Fields(awkward.Draw(t, "password")), " ")) // the file allows no line break
		registries := &Registries{Configs: map[string]RegistryConfig{"a": {Auth: RegistryAuth{Username: "u", Password: password}}}}
		if got, err := ParseRegistries(registries.YAML()); err != nil || !cmp.Equal(got, registries) {
			t.Fatalf("%s was read as another password, %v", registries.YAML(), err)
		}
	})
}

func TestLayersChangeNothing(t *testing.T) {
	inMIME := func(text string) string {
		return multipartOf("text/x-shellscript", "#!/bin/sh", "text/plain\r\nContent-Transfer-Encoding: base64", encoded(text))
	}
	unit.Property(t, func(t *rapid.T) {
		content := awkward.Draw(t, "content")
		text := script + "files: {/a: " + strconv.QuoteToASCII(content) + "}\n"
		for _, wrap := range rapid.SliceOfN(rapid.SampledFrom([]func(string) string{zipped, encoded, inMIME}), 0, 3).Draw(t, "layers") {
			text = wrap(text)
		}
		file, err := parseText(text)
		if err != nil || file.Files["/a"] != content {
			t.Fatalf("got %+v, %v", file, err)
		}
		keepsItsMeaning(t, file)
	})
}

// keepsItsMeaning fails unless a file that upgrade rewrites says what it said before.
func keepsItsMeaning(t rapid.TB, file *File) {
	if file.Rancher != nil {
		return // it takes no version
	}
	want := *file
	if want.Distro == nil {
		want.Distro = distro.RKE2
	}
	want.Version, want.Channel, want.Artifact.SHA256 = distro.Version{Distro: want.Distro, Major: 1, Minor: 34}, "", digest
	rewritten := file.WithVersion(want.Version, "", digest)
	got, err := Parse(rewritten)
	if err != nil {
		t.Fatalf("%s\n=> %v", rewritten.Text, err)
	}
	if diff := cmp.Diff(&want, got, meaning); diff != "" {
		t.Fatalf("%s\n=> %s", rewritten.Text, diff)
	}
}

func FuzzFile(f *testing.F) {
	for _, seed := range []string{
		nodeFile, largeFile(1),
		"<<: &a {server: 'https://a:1'}\nnode-label: a=b,c=d\nnode-taint: ['a:NoExecute']\nkubelet-arg: [feature-gates=A=true]",
		"artifact: {source: [/a], images: none, extra-images: [{source: /b, sha256: " + digest + "}]}\nfiles:\n  /a: >+\n    b\n\nextra-config: {a: [1]}",
		"rancher: {url: 'https://a', token: b, roles: 'etcd,worker'}\nwait: {for: none}",
		"cluster-cidr: 10.1.0.0/16,fd00::/56\nservice-cidr: 10.2.0.0/16\ncni: [multus, cilium]",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		document := Document{Origin: "fuzz", Text: text}
		if _, err := Validate(document); err != nil && report.AsFailure(err).Code != report.Invalid {
			t.Fatal(err)
		}
		if file, err := Parse(document); err == nil {
			keepsItsMeaning(t, file)
		}
	})
}

func FuzzUserData(f *testing.F) {
	for _, seed := range []string{
		script, zipped(script), encoded(script), multipartOf("text/cloud-config", writeFiles(DefaultPath, nodeFile)),
		"#cloud-config\nrkeboot: {role: server}", "#cloud-config-archive\n- '#!/bin/rkeboot'", "\xff\xfea\x00:\x00",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data string) {
		if _, err := parseText(data); err != nil && report.AsFailure(err).Code != report.Invalid {
			t.Fatal(err)
		}
	})
}

func TestTokensComeApart(t *testing.T) {
	unit.Property(t, func(t *rapid.T) {
		want := distro.Token{
			CAHash:   rapid.StringMatching(`([0-9a-f]{64})?`).Draw(t, "hash"),
			User:     rapid.SampledFrom([]string{"node", "server"}).Draw(t, "user"),
			Password: report.Secret(rapid.StringN(1, -1, -1).Draw(t, "password")),
		}
		if got, err := distro.ParseToken(report.Secret("K10"+want.CAHash+"::"+want.User+":") + want.Password); err != nil || got != want {
			t.Fatalf("got %+v, %v", got, err)
		}
	})
}

func FuzzToken(f *testing.F) {
	for _, seed := range []string{"short", "K10" + digest + "::node:password", "K10::abcdef.0123456789abcdef"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		token, err := distro.ParseToken(report.Secret(text))
		if err == nil && (token.Password == "" || !strings.HasSuffix(text, string(token.Password))) {
			t.Fatalf("the password of %q is %q", text, string(token.Password))
		}
	})
}

func TestVersionsSurviveBothSpellings(t *testing.T) {
	unit.Property(t, func(t *rapid.T) {
		number := func(name string) int { return rapid.IntRange(0, 99).Draw(t, name) }
		want := distro.Version{
			Distro: rapid.SampledFrom(distro.All).Draw(t, "distribution"),
			Major:  1, Minor: number("minor"), Patch: number("patch"), RC: number("rc"), Revision: number("revision"),
		}
		for _, text := range []string{want.String(), want.Tag()} {
			if got, err := distro.ParseVersion(text); err != nil || got != want {
				t.Fatalf("%s was read as %s, %v", text, got, err)
			}
		}
	})
}

func FuzzVersion(f *testing.F) {
	for _, seed := range []string{"v1.34.3+rke2r1", "1.35.0-rc1-k3s2"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		v, err := distro.ParseVersion(text)
		if err == nil && v.Tag() != "v"+strings.TrimPrefix(strings.ReplaceAll(text, "+", "-"), "v") {
			t.Fatalf("%q was read as %s", text, v)
		}
	})
}
