package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/bridge"
)

func bridgePlanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Check access, create the target's topics, and show what there is to copy",
		Long: `Check access to both sides, create the topics that the target lacks, and show what there is
to copy. It copies nothing and writes no checkpoint. Beside a run, it shows how far that has got.`,
	}
	return bridgeStep(cmd, func(f *bridgeFlags) { f.addQueues(cmd) }, func(cmd invocation, f *bridgeFlags) error {
		plans, err := bridge.Plan(cmd.Context(), f.cfg)
		if err != nil {
			return err
		}
		err = listRows(cmd.stdout, f.asJSON, plans, "FROM\tTO\tQUEUES\tTO COPY\tUNCONSUMED", describePlan)
		if err == nil && !f.asJSON {
			_, err = io.WriteString(cmd.stdout, adviseOn(plans))
		}
		return err
	})
}

func describePlan(p bridge.TopicPlan) string {
	to, groups := printable(p.To), make([]string, len(p.Groups))
	if p.Created {
		to += " (created)"
	}
	for i, g := range p.Groups {
		groups[i] = fmt.Sprintf("%s %d", printable(g.Group), g.Unconsumed)
	}
	return fmt.Sprintf("%s\t%s\t%d to %d\t%d\t%s",
		printable(p.From), to, p.SourceQueues, p.TargetQueues, p.Lag, strings.Join(groups, ", "))
}

func adviseOn(plans []bridge.TopicPlan) string {
	var b strings.Builder
	for _, p := range plans {
		from := printable(p.From)
		switch retry := strings.HasPrefix(p.From, compat.RetryPrefix); {
		case retry && p.SourceQueues == 0:
			fmt.Fprintf(&b, "The source has no %s, so no remoting consumer has run there; check its name.\n", from)
		case !retry && len(p.Groups) == 0:
			fmt.Fprintf(&b, "No --group is named, so %s is copied from its start, and no consumer can be cut over.\n",
				from)
		case !retry && p.TargetQueues < p.SourceQueues:
			fmt.Fprintf(&b,
				"Queues of %s will share target queues, so a group that is behind at its cutover gets some "+
					"messages again.\n", from)
		}
		if len(p.LeftOut) > 0 {
			fmt.Fprintf(&b, "%s is also consumed by %s. Name each with --group, or it cannot be cut over.\n",
				from, printable(strings.Join(p.LeftOut, ", ")))
		}
		if p.Expired > 0 {
			fmt.Fprintf(&b, "%d message(s) of %s expired before they were copied.\n", p.Expired, from)
		}
		for _, g := range p.Groups {
			if g.DeadLetters > 0 {
				fmt.Fprintf(&b, "Group %s has %d dead letter(s), which are not copied.\n", printable(g.Group),
					g.DeadLetters)
			}
		}
	}
	return b.String()
}
