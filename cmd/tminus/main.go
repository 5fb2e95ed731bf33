// Command tminus is a RocketMQ-compatible proxy that makes every way of asking for a
// delay work, on any broker.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tminus-mq/tminus/internal/bridge"
)

const (
	exitFailed  = 1
	exitMisused = 2
)

// urlWithSecret finds a Redis URL that a slip has put where errors quote it, as in "--upstream URL".
var urlWithSecret = regexp.MustCompile(`(?i)(edis[a-z+]*://)[^\s"]*(@|password=)[^\s"]*`)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal then ends the process at once
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// failure marks an error that arose after the arguments were accepted.
type failure struct{ error }

// invocation is a command whose arguments have been accepted.
type invocation struct {
	*cobra.Command
	args           []string
	stdout, stderr io.Writer
}

// print writes a line to standard output.
func (cmd invocation) print(line string) error {
	_, err := fmt.Fprintln(cmd.stdout, line)
	return err
}

// work turns a command's errors into failures, except those that say that it was misused.
func work(f func(invocation) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		err := f(invocation{Command: cmd, args: args, stdout: cmd.OutOrStdout(), stderr: cmd.ErrOrStderr()})
		if err == nil || errors.As(err, new(bridge.Misuse)) {
			return err
		}
		return failure{err}
	}
}

// changed returns those of the flags that were given, with their dashes.
func changed(fs *pflag.FlagSet, names ...string) (given []string) {
	for _, name := range names {
		if fs.Changed(name) {
			given = append(given, "--"+name)
		}
	}
	return given
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "tminus",
		Short:         "Delayed messages for RocketMQ and ONS clients, to the millisecond, on any broker",
		Version:       versionLine(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("{{.Version}}\n")
	root.AddCommand(serveCommand(), sendCommand(), consumeCommand(), pendingCommand(), statusCommand(), checkCommand(),
		benchCommand(), bridgeCommand(), versionCommand())
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if bad, ok := errors.AsType[*pflag.InvalidValueError](err); ok && bad.GetFlag().Value.Type() != "int" {
			return fmt.Errorf("--%s: %w", bad.GetFlag().Name, bad.Unwrap())
		}
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	return root
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := rootCommand()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	line := urlWithSecret.ReplaceAllString(strings.Join(strings.Fields(err.Error()), " "), "$1…")
	_, _ = fmt.Fprintln(stderr, "tminus:", printable(line))
	if errors.As(err, &failure{}) {
		return exitFailed
	}
	return exitMisused
}
