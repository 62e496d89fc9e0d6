//go:build bench && linux

package bench

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rkeboot/rkeboot/test/bed"
	"github.com/rkeboot/rkeboot/test/standin/wire"
)

func TestChecks(t *testing.T) {
	network := bed.NewNetwork(t, withWorkDir(t))
	server, agent, spare := network.Boot("server"), network.Boot("agent"), network.Boot("spare")
	source := bed.Release(t, bed.RKE2)
	file := func(m *bed.Machine, keys string) string {
		m.WriteFile("/root/node.yaml", fmt.Sprintf("version: %s\nartifact: {source: %s}\n%s", bed.RKE2, source, keys), 0o600)
		return "--config=/root/node.yaml"
	}
	joining := func(port int, token string) string {
		return fmt.Sprintf("server: https://%s:%d\ntoken: %s\n", server.IP, port, token)
	}
	timed := func(m *bed.Machine, exit int, command, keys string) func() sample {
		return func() sample { return processIn(t, m, exit, "/bench/rkeboot", command, file(m, keys)) }
	}
	// untilExit runs until exit 5, and returns the time since a line in a unit's journal.
	untilExit := func(run *bed.Process, m *bed.Machine, unit, line string) sample {
		result := run.Wait()
		if result.Exit != 5 {
			t.Fatal(result)
		}
		logged := m.Shell(fmt.Sprintf("journalctl -q -o short-unix _SYSTEMD_INVOCATION_ID=$(systemctl show -P InvocationID %s) | grep -m1 -F '%s'", unit, line))
		return sample{took: unixTime(t, result.Stdout).Sub(unixTime(t, logged))}
	}
	applying := func(m *bed.Machine, keys string) *bed.Process {
		return m.Start("", "sh", "-c", "/bench/rkeboot "+file(m, keys)+"; code=$?; date +%s.%N; exit $code")
	}
	timed(server, 0, "apply", "role: server\ntoken: right\n")()
	timed(agent, 0, "apply", joining(9345, "right"))()

	const runs = 9
	healthy := contender{"check", timed(agent, 0, "check", joining(9345, "right"))}
	quick := measure(t, runs, healthy,
		contender{"wrong token", timed(spare, 3, "apply", joining(9345, "wrong"))},
		contender{"wrong CA hash", timed(spare, 3, "apply", joining(9345, "K10"+strings.Repeat("0", 64)+"::node:right"))},
		contender{"6443 for 9345", timed(spare, 3, "apply", joining(6443, "right"))},
	)
	wantWithin("all checks on a healthy agent", quick[0], 50*time.Millisecond)
	for i, name := range []string{"wrong token", "wrong CA hash", "6443 for 9345"} {
		wantWithin(name+", to exit 3", quick[1+i], time.Second)
	}

	const rejected = "Node password rejected"
	slow := measure(t, 3, contender{"late server", func() sample {
		spare.Script()
		spare.Run("systemctl", "stop", "rke2-agent")
		server.Shell("systemctl stop rke2-server")
		run := applying(spare, joining(9345, "wrong"))
		run.WaitOutput("starting rke2-agent")
		server.Shell("systemctl reset-failed; systemctl start rke2-server")
		return untilExit(run, server, "rke2-server", "Starting rke2")
	}}, contender{"permanent line", func() sample {
		spare.Script(wire.Script{Delay: time.Second, Journal: []string{wire.Line("info", rejected)}, Then: wire.Hang})
		spare.Shell("systemctl stop rke2-agent; systemctl reset-failed")
		return untilExit(applying(spare, joining(9345, "right")), spare, "rke2-agent", rejected)
	}})
	wantWithin("a known permanent log line, to exit 5", slow[1], 2*time.Second)
	wantWithin("a late server that rejects the token, from its start to exit 5", slow[0], 3*time.Second)
	wantWithin("all checks beside "+withMounts(agent)+" mounts", measure(t, runs, healthy)[0], 50*time.Millisecond)
}

// unixTime reads the seconds with which a text begins.
func unixTime(t *testing.T, text string) time.Time {
	seconds, err := strconv.ParseFloat(strings.Fields(text)[0], 64)
	must(t, err)
	return time.UnixMicro(int64(seconds * 1e6))
}
