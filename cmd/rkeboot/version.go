package main

import (
	"context"
	"fmt"
	"runtime"

	"github.com/spf13/cobra"
)

// version is set by the linker.
var version = "devel"

type buildInfo struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func (b buildInfo) Text() string {
	return fmt.Sprintf("rkeboot %s (%s, %s)\n", b.Version, b.Go, b.Platform)
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print rkeboot's own version",
		Args:  cobra.NoArgs,
		Run: act(a, func(context.Context) (buildInfo, error) {
			return buildInfo{version, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}, nil
		}),
	}
}
