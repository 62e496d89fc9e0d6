package main

import (
	"context"
	"encoding/json"

	"github.com/spf13/cobra"

	"github.com/rkeboot/rkeboot/internal/config"
)

type schema struct{ *config.JSONSchema }

func (schema) Verbatim() {}

func (s schema) Text() string {
	text, _ := json.MarshalIndent(s, "", "  ") // strings, lists and maps always marshal
	return string(text) + "\n"
}

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "schema",
		Short:   "Print the file's JSON Schema, for completion in editors",
		Example: "  rkeboot schema > rkeboot.schema.json",
		Args:    cobra.NoArgs,
		Run:     act(a, func(context.Context) (schema, error) { return schema{config.Schema()}, nil }),
	}
}
