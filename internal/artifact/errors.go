package artifact

import (
	"errors"
	"io/fs"
	"net/http"

	"github.com/rkeboot/rkeboot/internal/fetch"
	"github.com/rkeboot/rkeboot/internal/report"
)

func unverified(format string, args ...any) *report.Failure {
	return report.Failf(report.Unverified, format, args...)
}

// isUnverified reports whether err is a source's fault, so that another source may do better.
func isUnverified(err error) bool {
	return err != nil && report.AsFailure(err).Code == report.Unverified
}

// unreadable is the failure for a file that its source did not deliver.
func unreadable(err error) error {
	failure := unverified("%w", err)
	_, remote := errors.AsType[remoteError](err)
	switch {
	case errors.Is(err, errWebPage):
		return failure.Fixf("check the URL and its credentials, and that no proxy or portal answers in the server's place")
	case errors.Is(err, fetch.ErrChanged):
		return failure.Fixf("run again once the mirror has finished updating")
	case remote:
		return failure.Fixf("%s", fetch.Advice(err))
	case errors.Is(err, fs.ErrNotExist):
		return failure.Fixf("check the path, and that the disk that holds it is mounted; `rkeboot bundle` gathers all that a source needs")
	}
	return failure.Fixf("check that the source is whole and can be read, or copy it again")
}

// unusable is the failure for a file that arrived and is not what it must be.
func unusable(what string, err error) error {
	if errors.Is(err, errWebPage) {
		return unreadable(unverified("%s: %w", what, err))
	}
	return unverified("%s: %w", what, err).Fixf("replace it with the right file for this release and architecture")
}

// remoteError marks an error of a server or the way to it.
type remoteError struct{ error }

func (e remoteError) Unwrap() error { return e.error }

func isMissing(err error) bool {
	// Object stores answer 403 for a missing name where listing is not allowed.
	return errors.Is(err, fs.ErrNotExist) || fetch.Status(err) == http.StatusNotFound || fetch.Status(err) == http.StatusForbidden
}
