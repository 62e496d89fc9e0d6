package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rkeboot/rkeboot/internal/checks"
	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/report"
)

// validFile is how a file was understood.
type validFile struct {
	Origin       string          `json:"origin"`
	Distribution string          `json:"distribution"`
	Role         string          `json:"role,omitempty"`
	Version      string          `json:"version,omitempty"`
	Settings     config.Settings `json:"settings"`

	purpose string
}

func (v validFile) Text() string { return fmt.Sprintf("%s is valid: %s\n", v.Origin, v.purpose) }

func (a *app) validateCommand() *cobra.Command {
	var path string
	command := &cobra.Command{
		Use:   "validate",
		Short: "Check a file, on any machine and as any user",
		Long: `Check a file, or user-data that carries one, and list every error with its
line and column. The file is judged as all that a new machine gets: if it
names no distribution, as RKE2. Without --config, this machine's own is read.`,
		Example: `  rkeboot validate --config user-data.yaml
  terraform output -raw user_data | rkeboot validate --config -`,
		Args: cobra.NoArgs,
		Run:  act(a, func(ctx context.Context) (validFile, error) { return a.validate(ctx, path) }),
	}
	configFlag(command, &path)
	return command
}

func (a *app) validate(ctx context.Context, path string) (validFile, error) {
	document, err := a.givenDocument(ctx, path)
	if err != nil {
		return validFile{}, err
	}
	file, err := config.Validate(document, checks.IDs()...)
	if err != nil {
		return validFile{}, err
	}
	a.out.Learn(file.Secrets()...)
	return validFile{document.Origin, file.Distro.Name, string(file.Role), file.Version.String(), file.Settings.Shown(), file.Purpose()}, nil
}

func (a *app) givenDocument(ctx context.Context, path string) (config.Document, error) {
	if path != "" {
		return config.Read(ctx, a.out, path, a.stdin)
	}
	for document, err := range config.Discover(host.Live) {
		return document, err
	}
	return config.Document{}, report.Failf(report.Invalid, "this machine has no rkeboot file in %s, its user-data or a config drive", config.DefaultPath).
		Fixf("name one with --config")
}
