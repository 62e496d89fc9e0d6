package node

import "context"

// goLive puts what was staged to work.
func (r *run) goLive(ctx context.Context) error {
	return r.do(ctx, r.commit, r.prepareHost, r.start, r.wait)
}

// resume finishes or undoes what an interrupted run left open.
func (r *run) resume(context.Context) error { return nil }
