// Command man prints rkeboot's manual page, from the help of the rkeboot that it
// is given. The page thus cannot drift, and costs the shipped program nothing.
package main

import (
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: man RKEBOOT >rkeboot.1")
	}
	p := page{os.Stdout, os.Args[1]}
	fmt.Fprintf(p, header, strings.Fields(p.run("version"))[1])
	p.describe(nil)
	fmt.Fprintln(p, ".SH COMMANDS")
	p.describeBelow(nil)
	fmt.Fprint(p, footer)
}

const header = `.TH RKEBOOT 1 "" "rkeboot %s" "User Commands"
.SH NAME
rkeboot \- boot an RKE2 or K3s node from one YAML file
.SH DESCRIPTION
`

const footer = `.SH FILES
.TP
.I /etc/rkeboot/config.yaml
The file, if neither \-\-config nor user-data brings it.
.TP
.I /run/rkeboot/result.json
The result of the latest run.
.TP
.I /var/lib/rkeboot
The file that was applied last, and what rkeboot installed.
`

type page struct {
	io.Writer
	program string
}

func (p page) run(args ...string) string {
	output, err := exec.Command(p.program, args...).Output()
	if err != nil {
		log.Fatalf("%s %s: %v", p.program, strings.Join(args, " "), err)
	}
	return string(output)
}

// describeBelow finds subcommands as a shell's completion does.
func (p page) describeBelow(parent []string) {
	for line := range strings.Lines(p.run(slices.Concat([]string{"__complete"}, parent, []string{""})...)) {
		name, _, described := strings.Cut(line, "\t")
		if described && name != "help" && !strings.HasPrefix(name, "-") {
			command := append(slices.Clone(parent), name)
			fmt.Fprintf(p, ".SS %s\n", escape("rkeboot "+strings.Join(command, " ")))
			p.describe(command)
			p.describeBelow(command)
		}
	}
}

var (
	// Each is said once, at the top, or by the headings.
	redundant = regexp.MustCompile(`^(Global Flags:|Available Commands:|Use ")`)
	flagLine  = regexp.MustCompile(`(?m)^ +(-.+?)   +(.*)$`)
)

func (p page) describe(command []string) {
	for paragraph := range strings.SplitSeq(strings.TrimSpace(p.run(append(command, "--help")...)), "\n\n") {
		flags, isFlags := strings.CutPrefix(paragraph, "Flags:")
		switch {
		case redundant.MatchString(paragraph):
		case isFlags:
			for _, flag := range flagLine.FindAllStringSubmatch(flags, -1) {
				if command == nil || flag[1] != "-h, --help" {
					fmt.Fprintf(p, ".TP\n\\fB%s\\fR\n%s\n", escape(flag[1]), escape(flag[2]))
				}
			}
		case strings.Contains(paragraph, "  "): // laid out by hand
			fmt.Fprintf(p, ".PP\n.EX\n%s\n.EE\n", escape(paragraph))
		default:
			fmt.Fprintf(p, ".PP\n%s\n", escape(paragraph))
		}
	}
}

// escape keeps text from being taken for markup, and commands fit for copying.
func escape(text string) string {
	return `\&` + strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "\n", "\n\\&").Replace(text)
}
