package config

import (
	"fmt"
	"slices"
	"strings"

	yaml11 "go.yaml.in/yaml/v2"

	"github.com/rkeboot/rkeboot/internal/distro"
)

// ParseSettings reads a config.yaml or a drop-in as upstream does, with the
// same YAML 1.1 library. A key+ stays as it is, for [Settings.Overlay].
func ParseSettings(data []byte) (Settings, error) {
	var items yaml11.MapSlice
	if err := yaml11.Unmarshal(data, &items); err != nil {
		return nil, unquoted(err)
	}
	settings := Settings{}
	for _, item := range items {
		key, values := flagValue(item.Key), []string{flagValue(item.Value)}
		if list, ok := item.Value.([]any); ok {
			values = make([]string, len(list))
			for i, value := range list {
				values[i] = flagValue(value)
			}
		}
		if strings.HasSuffix(key, "+") {
			values = slices.Concat(settings[key], values)
		}
		delete(settings, key+"+")
		settings[key] = values
	}
	return settings, nil
}

func flagValue(value any) string {
	if value == nil {
		return ""
	}
	return strings.TrimSpace(fmt.Sprint(value))
}

// SettingsFromArgs reads the flags among a unit's arguments. Lay them over
// the files: a list's flags add to it, so they come back as key+.
func SettingsFromArgs(args []string) Settings {
	settings := Settings{}
	for i := 0; i < len(args); i++ {
		if !strings.HasPrefix(args[i], "-") {
			continue // the program or its command
		}
		name, value, hasValue := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
		if name == "" {
			break
		}
		key := distro.Key{Name: name}
		if at := slices.IndexFunc(distro.Keys, func(k distro.Key) bool { return k.Name == name || k.Short == name }); at >= 0 {
			key = distro.Keys[at]
		}
		switch {
		case hasValue:
		case key.Form == distro.Bool, i+1 == len(args), key.Form == "" && strings.HasPrefix(args[i+1], "-"):
			value = "true"
		default:
			i++
			value = args[i]
		}
		if key.IsList() {
			key.Name += "+"
		}
		settings[key.Name] = append(settings[key.Name], value)
	}
	return settings
}

// SettingsFromEnv reads K3S_URL, RKE2_TOKEN and their kin. Lay the files over
// them: a variable counts only where no flag or key is set.
func SettingsFromEnv(d *distro.Distro, env map[string]string) Settings {
	settings := Settings{}
	for _, key := range distro.Keys {
		value := env[strings.ToUpper(d.Name)+"_"+key.Env]
		if key.Env != "" && value != "" && key.Scope.Has(d, "") {
			settings[key.Name] = []string{value}
		}
	}
	return settings
}
