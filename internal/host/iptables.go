package host

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
)

// Iptables is one family and backend of the packet filter: the path of its
// programs, without their -save or -restore.
type Iptables string

// FindIptables returns each family and backend for which there are programs on
// PATH or in the extra directories. Pods bring their own iptables, so a host
// can hold rules in the backend that it does not use itself.
func FindIptables(extraDirs ...string) []Iptables {
	find := func(name string) []Iptables {
		for _, dir := range slices.Concat([]string{"", "/usr/sbin/", "/sbin/"}, extraDirs) {
			if save, err := exec.LookPath(path.Join(dir, name+"-save")); err == nil {
				return []Iptables{Iptables(strings.TrimSuffix(save, "-save"))}
			}
		}
		return nil
	}
	var all []Iptables
	for _, family := range []string{"iptables", "ip6tables"} {
		backends := append(find(family+"-nft"), find(family+"-legacy")...)
		if backends == nil {
			backends = find(family)
		}
		all = append(all, backends...)
	}
	return all
}

// Chains returns the names of the chains that match, each once.
func (t Iptables) Chains(ctx context.Context, match func(chain string) bool) ([]string, error) {
	saved, err := t.run(ctx, "", "-save")
	var chains []string
	for line := range strings.Lines(saved) {
		if chain, ok := declaredChain(line); ok && match(chain) {
			chains = append(chains, chain)
		}
	}
	slices.Sort(chains)
	return slices.Compact(chains), err
}

// DeleteChains deletes the chains that match, and the rules whose target or
// comment does. It names just those, so no other rule is lost or rewritten.
func (t Iptables) DeleteChains(ctx context.Context, match func(chain string) bool) error {
	saved, err := t.run(ctx, "", "-save")
	if script := deletionScript(saved, match); err == nil && script != "" {
		_, err = t.run(ctx, script, "-restore", "--noflush", "--wait")
	}
	return err
}

// deletionScript turns the output of iptables-save into input for iptables-restore.
func deletionScript(saved string, match func(chain string) bool) string {
	var script, flushes, jumps, deletions strings.Builder
	var table string
	for line := range strings.Lines(saved) {
		if chain, ok := declaredChain(line); ok && match(chain) {
			flushes.WriteString("-F " + chain + "\n")
			deletions.WriteString("-X " + chain + "\n")
		} else if strings.HasPrefix(line, "-A ") && !match(strings.Fields(line)[1]) && refersTo(line, match) {
			jumps.WriteString("-D" + strings.TrimPrefix(line, "-A"))
		} else if strings.HasPrefix(line, "*") {
			table = line
		} else if line == "COMMIT\n" && jumps.Len()+deletions.Len() > 0 {
			script.WriteString(table + jumps.String() + flushes.String() + deletions.String() + line)
			flushes.Reset()
			jumps.Reset()
			deletions.Reset()
		}
	}
	return script.String()
}

func refersTo(rule string, match func(string) bool) bool {
	words, _ := shellquote.Split(rule) // one that cannot be split refers to nothing
	for i := 1; i < len(words); i++ {
		if slices.Contains([]string{"-j", "-g", "--comment"}, words[i-1]) && match(words[i]) {
			return true
		}
	}
	return false
}

func declaredChain(line string) (string, bool) {
	declaration, ok := strings.CutPrefix(line, ":")
	chain, _, _ := strings.Cut(declaration, " ")
	return chain, ok
}

func (t Iptables) run(ctx context.Context, input, suffix string, args ...string) (string, error) {
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, string(t)+suffix, args...)
	command.Stdin, command.Stderr = strings.NewReader(input), &stderr
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", command.Path, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(output), nil
}
