package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/bridge"
)

func bridgeFinishCommand() *cobra.Command {
	var run runFlags
	var delays delayFlags
	admin := adminapi.Client{Base: "http://127.0.0.1:9880"}
	cmd := &cobra.Command{
		Use:   "finish",
		Short: "Take over the source's delays, copy the rest, and verify",
		Long: `End the move, once producers and groups have left the source, and run has been stopped. It gives
the source's pending delays to the target tminus, copies what is left, and verifies. It succeeds
only if this bridge no longer needs the source. It can be killed, and run again.`,
		PreRunE: func(*cobra.Command, []string) error {
			if admin.Base == delays.opts.Admin.Base {
				return fmt.Errorf("--from-admin and --to-admin are both %s; give each side's own", admin.Base)
			}
			return nil
		},
	}
	return bridgeStep(cmd, func(f *bridgeFlags) {
		addAdminFlags(cmd, "to", &admin, "the admin `address` of the target")
		delays.add(cmd)
		run.add(cmd, f)
		f.addWait(cmd, "how long to wait for a stalled queue, or for delays that are overdue at the source")
	}, func(cmd invocation, f *bridgeFlags) error {
		stop, err := run.watch(cmd, f, cmd.stderr)
		if err != nil {
			return err
		}
		done, err := bridge.Finish(cmd.Context(), f.cfg, bridge.FinishOptions{
			Run: run.opts, Admin: withToken(admin, "to"),
			Verify: bridge.VerifyOptions{DelayOptions: delays.options(), Progress: logShare(f, "comparing")},
		})
		stop()
		if err != nil {
			return err
		}
		notes, failure := judgeFinish(done)
		if f.asJSON {
			return cmp.Or(printJSON(cmd.stdout, done), failure)
		}
		if err := listFindings(cmd.stdout, false, done.Findings); err != nil {
			return err
		}
		_, err = io.WriteString(cmd.stdout, notes)
		return cmp.Or(err, failure)
	})
}

// logShare returns what logs the progress of long work, now and then.
func logShare(f *bridgeFlags, what string) func(done float64) {
	last := time.Now()
	return func(done float64) {
		if time.Since(last) >= statusPeriod {
			last = time.Now()
			f.cfg.Logger.Info(what, "percent", int(100*done))
		}
	}
}

// judgeFinish returns an error unless the bridge is done with the source.
func judgeFinish(done bridge.Finished) (string, error) {
	all, notes := sumFindings(done.Verdict)
	var b strings.Builder
	fmt.Fprintf(&b, "Took over %d delay(s).\n", done.Given)
	if done.Superseded > 0 {
		fmt.Fprintf(&b, "Left out %d named timer(s), whose names have been set or cancelled on the target.\n",
			done.Superseded)
	}
	if done.Cancelled > 0 {
		fmt.Fprintf(&b, "Cancelled %d that were recalled at the source afterwards.\n", done.Cancelled)
	}
	b.WriteString(notes)
	switch err := failureOf(all); {
	case err != nil:
		return b.String(), err
	case done.Delays.Pending > 0:
		return b.String(), fmt.Errorf("%d delay(s) were not taken over, as they are new or overdue at the source; "+
			"keep the source, see that no producer still sends to it, and run finish again", done.Delays.Pending)
	case len(done.Delays.Unlisted) > 0:
		return b.String(), errors.New("the source may have delays that were not counted; keep the source, " +
			"and either put that right, or keep tminus bridge run going for the longest delay in use")
	case done.OtherDelays > 0:
		fmt.Fprintf(&b, "This bridge no longer needs the source. But that has %d delay(s) for other topics; "+
			"see tminus bridge timers.\n", done.OtherDelays)
	default:
		b.WriteString("The source can be switched off, unless it serves other topics.\n")
	}
	return b.String(), nil
}
