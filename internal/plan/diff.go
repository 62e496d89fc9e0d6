package plan

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/report"
	"github.com/rkeboot/rkeboot/internal/svc"
)

// diff is a unified diff without its two lines of file names.
func diff(old, updated string) string {
	return strings.TrimPrefix(udiff.Unified("", "", old, updated), "--- \n+++ \n")
}

// settingsDiff goes key by key, so that a changed secret shows as changed.
func settingsDiff(old, updated config.Settings) string {
	var b strings.Builder
	sides := []config.Settings{old.Shown(), updated.Shown()}
	for _, key := range differingKeys(old, updated) {
		for i, settings := range sides {
			if !settings.Has(key) {
				continue
			}
			for line := range bytes.Lines(spelling(settings, key)) {
				fmt.Fprintf(&b, "%c%s", "-+"[i], line)
			}
		}
	}
	return b.String()
}

func environmentDiff(old, updated svc.Environment) string {
	var b strings.Builder
	for i, env := range []svc.Environment{old, updated} {
		for _, name := range keysOf(env) {
			if old[name] != updated[name] {
				fmt.Fprintf(&b, "%c%s=%s\n", "-+"[i], name, env[name])
			}
		}
	}
	return b.String()
}

func registriesDiff(old, updated *config.Registries) string {
	known := old.Secrets()
	if shown := diff(maskedRegistries(old, known), maskedRegistries(updated, known)); shown != "" {
		return shown
	}
	return "(only credentials change)\n"
}

// maskedRegistries masks credentials before YAML can escape them beyond the
// redactor's recognition.
func maskedRegistries(registries *config.Registries, known []report.Secret) string {
	if registries == nil {
		return ""
	}
	mask := func(auth config.RegistryAuth) config.RegistryAuth {
		for _, secret := range []*report.Secret{&auth.Password, &auth.Auth, &auth.IdentityToken} {
			if *secret != "" && slices.Contains(known, *secret) {
				*secret = report.Mask
			} else if *secret != "" {
				*secret = report.Mask + " (new)"
			}
		}
		return auth
	}
	masked := config.Registries{Mirrors: registries.Mirrors, Configs: maps.Clone(registries.Configs), Auths: maps.Clone(registries.Auths)}
	for name, c := range masked.Configs {
		masked.Configs[name] = config.RegistryConfig{Auth: mask(c.Auth), TLS: c.TLS}
	}
	for name, auth := range masked.Auths {
		masked.Auths[name] = mask(auth)
	}
	return string(masked.YAML())
}
