package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tminus-mq/tminus/internal/bridge"
)

func bridgeVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Compare every message with its copy, and fail on loss",
		Long: `Read both sides, and compare every message that the source holds now with its copy. It fails if one
is missing or altered, or expired before it was copied, if a copy expired before a group consumed it,
or if none can be compared any more. Repeats are counted, and are no failure. Nor are the delays
that the source has yet to deliver, which it counts too.`,
	}
	var delays delayFlags
	return bridgeStep(cmd, func(f *bridgeFlags) {
		delays.add(cmd)
		f.addWait(cmd, "how long to wait for a run that is behind and getting no closer")
	}, func(cmd invocation, f *bridgeFlags) error {
		bar := newShareBar(cmd.stderr, "comparing")
		verdict, err := bridge.Verify(cmd.Context(), f.cfg,
			bridge.VerifyOptions{DelayOptions: delays.options(), Progress: bar.setShare})
		bar.close()
		if err != nil {
			return err
		}
		if err := listFindings(cmd.stdout, f.asJSON, verdict.Findings); err != nil {
			return err
		}
		all, notes := sumFindings(verdict)
		failure := failureOf(all)
		if !f.asJSON {
			_, err = io.WriteString(cmd.stdout, notes)
		} else if failure == nil {
			_, err = io.WriteString(cmd.stderr, describeUnlisted(verdict.Delays))
		}
		return cmp.Or(err, failure)
	})
}

func listFindings(w io.Writer, asJSON bool, findings []bridge.Finding) error {
	const heading = "SOURCE QUEUE\tINTACT\tMISSING\tALTERED\tEXPIRED\tREPEATED"
	return listRows(w, asJSON, findings, heading, func(f bridge.Finding) string {
		return fmt.Sprintf("%s\t%d\t%d\t%d\t%d\t%d",
			printable(f.Source.String()), f.Intact, f.Missing, f.Altered, f.Expired, f.Repeated)
	})
}

func failureOf(all bridge.Finding) error {
	switch {
	case all.Lost():
		return fmt.Errorf("messages are lost: %d missing, %d altered, %d expired before they were copied, "+
			"%d refused, %d expired on the target unconsumed; "+
			`keep the source, and see "Copying again" in docs/migration.md`,
			all.Missing, all.Altered, all.Expired, all.Refused, all.Unconsumed)
	case all.Aged > 0 && all.Intact == 0:
		return fmt.Errorf("nothing is verified: none of %d message(s) is still kept by both sides; "+
			"verify more often than either side's retention", all.Aged)
	}
	return nil
}

func sumFindings(v bridge.Verdict) (all bridge.Finding, notes string) {
	var b strings.Builder
	for _, f := range v.Findings {
		all.Intact += f.Intact
		all.Missing += f.Missing
		all.Altered += f.Altered
		all.Expired += f.Expired
		all.Refused += f.Refused
		all.Repeated += f.Repeated
		all.Reordered += f.Reordered
		all.Echoes += f.Echoes
		all.TakenOver += f.TakenOver
		all.Aged += f.Aged
		all.Unconsumed += f.Unconsumed
		all.Unconfirmed += f.Unconfirmed
		for _, example := range f.Examples {
			fmt.Fprintf(&b, "%s: %s\n", printable(f.Source.String()), printable(example))
		}
	}
	for _, note := range []struct {
		n    int64
		what string
	}{
		{all.Reordered, "arrived out of order"},
		{all.Echoes, "came from the target, and need no copy"},
		{all.TakenOver + v.Delays.TakenOver, "were taken over while they were delayed, and need no copy"},
		{all.Aged, "could not be compared, because one side no longer keeps them"},
		{all.Unconfirmed,
			"were stored without being flushed or replicated, so a fail-over of the target may lose them; " +
				"keep the source until its slaves have caught up"},
	} {
		if note.n > 0 {
			fmt.Fprintf(&b, "%d message(s) %s.\n", note.n, note.what)
		}
	}
	if d := v.Delays; d.Pending > 0 {
		fmt.Fprintf(&b, "%d delay(s) are pending at the source, the last until %s.\n",
			d.Pending, describeDue(d.LastDue))
	}
	b.WriteString(describeUnlisted(v.Delays))
	switch {
	case failureOf(all) != nil:
	case all.Aged > 0:
		fmt.Fprintf(&b, "Verified in part: %d message(s) intact, %d repeated, %d not compared.\n", all.Intact,
			all.Repeated, all.Aged)
	case v.Delays.Pending > 0 || len(v.Delays.Unlisted) > 0:
		fmt.Fprintf(&b, "What the source has delivered so far is copied: %d message(s) intact, %d repeated.\n",
			all.Intact, all.Repeated)
	default:
		fmt.Fprintf(&b, "Nothing is lost: %d message(s) intact, %d repeated.\n", all.Intact, all.Repeated)
	}
	return all, b.String()
}
