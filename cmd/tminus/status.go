package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
)

const (
	// tooOverdue is longer than a burst or a change of leader explains.
	tooOverdue = 30 * time.Second
	// Refusals are shown for recentRefusals. No list is longer than mostShown, so that all fits on a screen.
	recentRefusals = 10 * time.Minute
	mostShown      = 5
)

// status is an overview, and what it means.
type status struct {
	Healthy  bool              `json:"healthy"`
	Problems []string          `json:"problems"`
	Notes    []string          `json:"notes"` // worth knowing, but no fault of tminus or the cluster
	Overview adminapi.Overview `json:"overview"`
}

func statusCommand() *cobra.Command {
	p := &pending{}
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Say whether a running tminus is healthy, what it holds, and what is wrong",
		Long: `Say whether a running tminus is healthy, what it holds, and what is wrong. Counts are the whole
schedule's, and the rest is of the replica that answers. The exit status is 1 if something is wrong.`,
		Args: cobra.NoArgs,
		RunE: work(func(cmd invocation) error {
			o, err := p.api.Overview(cmd.Context())
			if err != nil {
				return err
			}
			s := status{Problems: problemsOf(&o), Notes: notesOf(&o), Overview: o}
			s.Healthy = len(s.Problems) == 0
			if !s.Healthy {
				err = fmt.Errorf("not healthy: %s", plural(int64(len(s.Problems)), "problem"))
			}
			if p.asJSON {
				return cmp.Or(printJSON(cmd.stdout, s), err)
			}
			return cmp.Or(s.print(cmd.stdout), err)
		}),
	}
	p.connect(cmd)
	return cmd
}

func problemsOf(o *adminapi.Overview) []string {
	problems := []string{}
	add := func(format string, args ...any) { problems = append(problems, fmt.Sprintf(format, args...)) }
	if o.Store.Trouble != "" {
		add("delayed sends cannot be stored: %s", o.Store.Trouble)
	}
	if o.NotServing != "" {
		add("this replica is not ready: %s", o.NotServing)
	}
	for _, peer := range o.Upstream {
		switch {
		case peer.Trouble == "":
		case peer.Broker == "":
			add("name server %s is not available: %s", peer.Addr, peer.Trouble)
		case peer.Held == 0:
			add("broker %s is not available: %s", peer.Broker, peer.Trouble)
		default:
			add("broker %s is not available, and has %s: %s; if it is gone for good, use tminus pending move",
				peer.Broker, plural(peer.Held, "held message"), peer.Trouble)
		}
	}
	if overdue := time.Duration(o.OverdueMs) * time.Millisecond; overdue >= tooOverdue {
		add("the oldest due message has waited for %s; see tminus pending list --due-before now",
			delay.FormatDuration(overdue.Truncate(time.Second)))
	}
	if o.Parked > 0 {
		add("%s; see tminus pending list --state parked, and then tminus pending retry --all",
			plural(o.Parked, "parked message"))
	}
	return problems
}

func notesOf(o *adminapi.Overview) []string {
	notes := []string{}
	if len(o.PausedTopics) > 0 {
		notes = append(notes, "paused: "+someOf(o.PausedTopics))
	}
	if o.Unconfirmed > 0 {
		notes = append(notes, plural(o.Unconfirmed, "delivered message")+" not yet flushed or replicated by a broker")
	}
	for _, r := range o.Refusals[:min(len(o.Refusals), mostShown)] {
		if o.Now.Time().Sub(r.At.Time()) < recentRefusals {
			notes = append(notes, fmt.Sprintf("refused %s for topic %s (the last %s): %s",
				plural(r.Times, "send"), r.Topic, relative(r.At, o.Now), clip(r.Remark, 200)))
		}
	}
	return notes
}

func someOf(names []string) string {
	if len(names) <= mostShown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:mostShown], ", "), len(names)-mostShown)
}

func (s *status) print(w io.Writer) error {
	o := &s.Overview
	t := table{out: w}
	if s.Healthy {
		t.add("Health", "healthy")
	} else {
		t.add("Health", "NOT healthy")
	}
	for _, problem := range s.Problems {
		t.add("Problem", problem)
	}
	t.add("Held", describeHeld(o))
	t.add("Last minute", describeMinute(o))
	store := o.Store.Kind
	if store == "redis" {
		store += fmt.Sprintf("; this replica releases %d of its %d shards", o.Store.Leading, o.Store.Shards)
	}
	t.add("Store", store)
	var brokers, nameServers []string
	for _, peer := range o.Upstream {
		if peer.Broker == "" {
			nameServers = append(nameServers, peer.Addr)
		} else {
			brokers = append(brokers, fmt.Sprintf("%s (%s held)", peer.Broker, humanize.Comma(peer.Held)))
		}
	}
	t.add("Brokers", cmp.Or(someOf(brokers), "none known"))
	t.add("Name servers", someOf(nameServers))
	t.add("Clients", plural(int64(o.Connections), "connection"))
	for _, note := range s.Notes {
		t.add("Note", note)
	}
	return t.flush()
}

func describeHeld(o *adminapi.Overview) string {
	switch {
	case !o.Store.Readable:
		return "unknown, as the store cannot be read"
	case o.Held == 0:
		return "nothing waits"
	}
	return plural(o.Held, "message") + "; the next is due " + fullTime(o.NextDue, o.Now)
}

func describeMinute(o *adminapi.Overview) string {
	var accepted, refused int64
	for _, second := range o.Seconds {
		accepted += second.Accepted
		refused += second.Refused
	}
	text := fmt.Sprintf("accepted %s, refused %s, delivered %s",
		humanize.Comma(accepted), humanize.Comma(refused), humanize.Comma(o.Lateness.Released))
	if o.Lateness.Released > 0 {
		text += fmt.Sprintf("; 99%% at most %s ms late", humanize.CommafWithDigits(o.Lateness.P99Ms, 1))
	}
	return text
}
