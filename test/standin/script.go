package main

import (
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/rkeboot/rkeboot/test/standin/wire"
)

// scripts returns what the test has scripted for this version.
func (n *node) scripts() (own []wire.Script) {
	var all []wire.Script
	if exists(wire.ScriptFile) {
		check(json.Unmarshal(must(os.ReadFile(wire.ScriptFile)), &all))
	}
	for _, script := range all {
		if script.Version == "" || script.Version == string(n.version) {
			own = append(own, script)
		}
	}
	return own
}

// nextScript counts this start and returns its script.
func (n *node) nextScript() wire.Script {
	scripts := n.scripts()
	if len(scripts) == 0 {
		return wire.Script{}
	}
	appendLines(wire.StartsFile, "")
	start := int(must(os.Stat(wire.StartsFile)).Size())
	for _, script := range scripts {
		if script.Starts == 0 || start <= script.Starts {
			return script
		}
	}
	return wire.Script{}
}

func (n *node) play(script wire.Script) {
	time.Sleep(script.Delay)
	say := func() {
		appendLines(n.data(kubeletLogFile), script.KubeletLog...)
		appendLines(n.data(containerdLogFile), script.ContainerdLog...)
		for _, line := range script.Journal {
			fmt.Fprintln(os.Stderr, line)
		}
	}
	if script.Then == wire.Hang {
		stuck(say)
	}
	say()
	switch script.Then {
	case wire.Crash:
		os.Exit(1)
	case wire.Quit:
		os.Exit(0)
	}
}
