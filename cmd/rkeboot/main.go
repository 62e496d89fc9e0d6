// Command rkeboot takes a machine from first boot to a running RKE2 or K3s
// node, or says within seconds why it cannot.
package main

import (
	"context"
	"io"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	_ "github.com/rkeboot/rkeboot/internal/heap"
	"github.com/rkeboot/rkeboot/internal/report"
)

func main() {
	// A read or write holds on to its Go processor for a while. With only two,
	// hashing waits behind them, and an install takes a fifth longer.
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), 4))

	// A dropped ssh connection must not leave a node half changed. Catching
	// the signals, unlike ignoring them, is not inherited by child processes.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	os.Exit(int(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)))
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) report.Code {
	a := &app{out: report.NewOutput(stdout, stderr), stdin: stdin}
	root := a.rootCommand()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	command, err := root.ExecuteContextC(ctx)
	if err != nil { // actions keep their errors in a, so this one is cobra's
		return a.out.Finish(nil, report.Failf(report.Invalid, "%s", strings.Join(strings.Fields(err.Error()), " ")).Fixf("see `%s --help`", command.CommandPath()))
	}
	if !a.acted { // help or completion
		return report.OK
	}
	return a.out.Finish(a.result, a.err)
}
