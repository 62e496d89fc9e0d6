package node

import (
	"context"

	"github.com/rkeboot/rkeboot/internal/report"
	"github.com/rkeboot/rkeboot/internal/uninstall"
)

// Uninstall removes this node, or whatever is left of one.
func Uninstall(ctx context.Context, out *report.Output, options uninstall.Options) (*uninstall.Result, error) {
	r := newRun(out, Options{DryRun: options.DryRun})
	defer r.close()
	if err := r.do(ctx, r.lock, r.readHost); err != nil {
		return nil, err
	}
	return uninstall.Run(ctx, out, r.host, r.units, options)
}
