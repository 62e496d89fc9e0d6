//go:build bench && linux

package bench

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"time"
)

// pace holds one connection to a rate. Idle time earns it no burst.
type pace struct {
	perSecond float64
	due       time.Time
}

type pacedWriter struct {
	http.ResponseWriter
	*pace
}

func (w pacedWriter) Write(p []byte) (int, error) {
	const slack = 5 * time.Millisecond // for the coarseness of sleeping
	if earliest := time.Now().Add(-slack); w.due.Before(earliest) {
		w.due = earliest
	}
	w.due = w.due.Add(time.Duration(float64(len(p)) / w.perSecond * float64(time.Second)))
	time.Sleep(time.Until(w.due))
	return w.ResponseWriter.Write(p)
}

// serveMirror serves a release's parent directory; a rate of 0 sets no limit.
func serveMirror(t *testing.T, dir string, perSecond float64) string {
	type key struct{}
	files := http.FileServer(http.Dir(filepath.Dir(dir)))
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if perSecond > 0 {
			w = pacedWriter{w, r.Context().Value(key{}).(*pace)}
		}
		files.ServeHTTP(w, r)
	}))
	server.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
		return context.WithValue(ctx, key{}, &pace{perSecond: perSecond})
	}
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

func TestDownload(t *testing.T) {
	dir := standardWorkload(t)
	for _, c := range []struct {
		name            string
		perSecond, want float64
		runs            int
	}{{"at 50 MB/s per connection", 50 * mb, 3, 1}, {"without a limit", 0, 1, 3}} {
		mirror := serveMirror(t, dir, c.perSecond)
		got := measure(t, c.runs, bake(t, rkeboot(t), artifactFile(t, dir, mirror)), inEmptyDir(t, "curl, then sha256sum", func(to string) sample {
			return process(t, "sh", "-ec", `cd "$1"; curl -fsS --noproxy '*' -O "$2"; sha256sum --quiet -c `+sums, "-", to,
				mirror+"/"+filepath.Base(dir)+"/{"+sums+","+rke2Tar+","+rke2Images+".tar.zst}")
		}))
		wantSpeedup("bake from a mirror "+c.name+", against curl and sha256sum", got[0], got[1], c.want)
		wantMemory("bake from a mirror "+c.name+", peak memory", got[0], 80)
	}
}
