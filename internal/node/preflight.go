package node

import "context"

// preflight refuses a doomed run while the host is still untouched.
func (r *run) preflight(context.Context) error {
	for _, warning := range r.plan.Warnings {
		r.out.Warnf("%s", warning)
	}
	r.result.Checks = r.plan.Refusals
	return r.result.Checks.Refusal()
}
